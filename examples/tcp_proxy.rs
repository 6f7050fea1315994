//! Forwards each connection to another server, and its answer back.
//!
//! ```text
//! cargo run --release --example tcp_proxy ADDR UPSTREAM
//! ```
//!
//! Back-pressure needs no code: while a write waits, its direction reads nothing more.

mod common;

use std::env;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Duration;

use coloop::net::socket2::SockRef;
use coloop::net::{TcpListener, TcpStream};

fn main() -> ExitCode {
    common::exit_code(|| {
        common::raise_descriptor_limit()?;
        let [_, address, upstream] = &env::args().collect::<Vec<_>>()[..] else {
            return Err("usage: tcp_proxy ADDR UPSTREAM".into());
        };
        let listener = TcpListener::bind(address)
            .map_err(|error| format!("cannot listen on {address}: {error}"))?;
        println!("listening on {}", listener.local_addr()?);

        let upstream: Rc<str> = upstream.as_str().into();
        let start = |client: TcpStream| {
            let upstream = Rc::clone(&upstream);
            coloop::Builder::new().spawn(move || {
                if let Err(error) = forward(&client, &upstream) {
                    reset_on_close(&client);
                    eprintln!("cannot reach {upstream}: {error}");
                }
            })
        };
        Ok(coloop::run(|| common::accept_each(&listener, start))?)
    })
}

fn forward(client: &TcpStream, upstream: &str) -> io::Result<()> {
    let server = coloop::timeout(Duration::from_secs(10), || TcpStream::connect(upstream))??;
    coloop::scope(|scope| {
        let direction = |from, to| {
            if pump(from, to).is_err() {
                // A clean end would pass off what was cut short as complete.
                [from, to].into_iter().for_each(reset_on_close);
                scope.cancel();
            }
        };
        let server = &server;
        coloop::Builder::new().spawn_scoped(scope, move || direction(client, server))?;
        direction(server, client);
        Ok(())
    })
}

/// Copies until `from` ends, and passes that end on. It fails if either side has been reset.
fn pump(mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = vec![0; 64 << 10];
    loop {
        let len = from.read(&mut buffer)?;
        if len == 0 {
            // If `to` is gone, the other direction finds out.
            return to.shutdown(Shutdown::Write).or(Ok(()));
        }
        match to.write_all(&buffer[..len]) {
            // It has closed in good order, and what it sent before is still to be delivered.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
            written => written?,
        }
    }
}

fn reset_on_close(stream: &TcpStream) {
    _ = SockRef::from(stream).set_linger(Some(Duration::ZERO));
}
