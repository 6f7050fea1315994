//! Thousands of coroutines on one thread, talking to each other over real TCP sockets.
//!
//! ```text
//! cargo run --release --example demo
//! ```

mod common;

use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Instant;

use coloop::net::{TcpListener, TcpStream};

const MOST_CLIENTS: u64 = 4000;
const REQUESTS: usize = 25;

fn main() -> ExitCode {
    common::exit_code(|| {
        // Both ends of each connection are in this process.
        let clients = MOST_CLIENTS.min(common::raise_descriptor_limit()?.saturating_sub(16) / 2);
        Ok(coloop::run(|| demo(clients))?)
    })
}

fn demo(clients: u64) -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;

    let mut streams = Vec::new();
    for _ in 0..clients {
        streams.push(TcpStream::connect(address)?);
        let (stream, _) = listener.accept()?;
        coloop::spawn(move || io::copy(&mut &stream, &mut &stream));
    }
    println!("{} coroutines on one thread: {clients} clients, each with a server", 2 * clients);

    let start = Instant::now();
    let tasks: Vec<_> = streams.into_iter().map(|stream| coloop::spawn(|| chat(stream))).collect();
    let mut echoes = 0;
    for task in tasks {
        echoes += task.join()??;
    }
    println!("{echoes} echoes through {address}, all checked, in {:.2?}", start.elapsed());
    Ok(())
}

/// Plain blocking code: each read suspends this coroutine and no other.
fn chat(mut stream: TcpStream) -> io::Result<usize> {
    let me: SocketAddr = stream.local_addr()?;
    for request in 0..REQUESTS {
        let message = format!("request {request} from {me}");
        stream.write_all(message.as_bytes())?;
        let mut echo = vec![0; message.len()];
        stream.read_exact(&mut echo)?;
        if echo != message.as_bytes() {
            return Err(io::Error::other(format!("{me} got another client's echo")));
        }
    }
    Ok(REQUESTS)
}
