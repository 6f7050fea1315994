//! One request asks several servers at once, under one deadline, and keeps what arrives in time.
//!
//! ```text
//! cargo run --example fan_out
//! ```

use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use coloop::Cancelled;
use coloop::net::{TcpListener, TcpStream};

const DEADLINE: Duration = Duration::from_secs(1);

fn main() -> io::Result<()> {
    coloop::run(|| {
        let servers = [
            ("cache", start_server(Duration::from_millis(1))?),
            ("database", start_server(Duration::from_millis(20))?),
            ("archive", start_server(Duration::from_secs(3600))?),
        ];

        // `ask` knows nothing of the deadline, which still covers its connect and all its reads.
        let (mut answers, start) = (servers.map(|_| None), Instant::now());
        let outcome = coloop::timeout(DEADLINE, || {
            coloop::scope(|scope| {
                for (answer, (_, address)) in answers.iter_mut().zip(servers) {
                    scope.spawn(move || *answer = Some(ask(address)));
                }
            });
        });

        for ((name, _), answer) in servers.iter().zip(answers.into_iter().flatten()) {
            match answer {
                Ok(text) => println!("{name}: {text}"),
                Err(error) if Cancelled::is_cause_of(&error) => println!("{name}: too late"),
                Err(error) => println!("{name}: {error}"),
            }
        }
        println!("{outcome:?} after {:.0?}", start.elapsed());
        Ok(())
        // The servers are cancelled here.
    })
}

fn ask(address: SocketAddr) -> io::Result<String> {
    let mut answer = String::new();
    TcpStream::connect(address)?.read_to_string(&mut answer)?;
    Ok(answer)
}

/// A server that answers one connection after `delay`.
fn start_server(delay: Duration) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    coloop::spawn(move || {
        let (mut stream, _) = listener.accept()?;
        coloop::sleep(delay)?;
        write!(stream, "answered after {delay:?}")
    });
    Ok(address)
}
