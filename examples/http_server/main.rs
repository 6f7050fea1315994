//! An HTTP/1.1 server on every core. `GET /` answers 200, and SIGTERM or Ctrl-C drains it.
//!
//! ```text
//! cargo run --release --example http_server [ADDR [SECONDS]]
//! ```
//!
//! A client has SECONDS, 10 by default, to send each request and take its answer.

#[path = "../common/mod.rs"]
mod common;
mod http;

use std::env;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::process::ExitCode;
use std::time::Duration;

use coloop::net::{SharedPort, TcpListener, TcpStream};
use coloop::remote::{self, Cores};
use coloop::signal::{Signal, Signals};
use coloop::{Builder, CancelScope, timeout};

/// How long a request that is already on its way has to arrive, once the server is draining.
const LAST_CALL: Duration = Duration::from_millis(100);

fn main() -> ExitCode {
    common::exit_code(|| {
        common::raise_descriptor_limit()?;
        let address = env::args().nth(1).unwrap_or_else(|| "127.0.0.1:8080".into());
        let seconds = env::args().nth(2).map_or(Some(10.0), |it| it.parse().ok());
        let deadline = seconds.and_then(|it| Duration::try_from_secs_f64(it).ok());
        let deadline = deadline.ok_or("usage: http_server [ADDR [SECONDS]]")?;
        let port = SharedPort::bind(&address)
            .map_err(|error| format!("cannot listen on {address}: {error}"))?;

        // Closing a channel tells every loop at once.
        let (running, ended) = remote::channel::<()>(1);
        let signals = Signals::new([Signal::TERM, Signal::INT])?;
        coloop::spawn(move || signals.recv().map(|_| drop(running)));

        // All are opened first, or early clients could take the descriptors that they need.
        let (cores, (opened, listeners)) = (Cores::all(), remote::unbounded());
        for _ in 0..cores.count() {
            opened.send(port.listen()?.into_std()?)?;
        }
        println!("listening on {}", port.local_addr());

        cores.run(|_| {
            let listener = TcpListener::from_std(listeners.recv()?)?;
            let draining = CancelScope::new();
            // The scope ends when the last connection has.
            coloop::scope(|scope| {
                scope.spawn(|| ended.recv().map_err(|_| draining.cancel()));
                let start = |stream| {
                    let draining = &draining;
                    Builder::new().spawn_scoped(scope, move || serve(&stream, deadline, draining))
                };
                _ = draining.run(|| common::accept_each(&listener, start));
                // Closing the listener would reset the clients in its backlog.
                listener.set_nonblocking(true)?;
                _ = timeout(deadline, || common::accept_each(&listener, start));
                drop(listener);
                io::Result::Ok(())
            })
        })?;
        println!("drained");
        Ok(())
    })
}

fn serve(mut stream: &TcpStream, deadline: Duration, draining: &CancelScope) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut connection = http::Connection::new();
    while !connection.is_closing {
        // One deadline for the whole exchange, so a client gains nothing by trickling.
        timeout(deadline, || exchange(stream, &mut connection, draining))??;
    }
    // Closing with input unread would reset the connection, and could cost the client its answer.
    stream.shutdown(Shutdown::Write)?;
    timeout(LAST_CALL * 10, || io::copy(&mut stream, &mut io::sink()))?.map(drop)
}

/// Reads until a request is complete, and answers all that are.
fn exchange(
    mut stream: &TcpStream,
    connection: &mut http::Connection,
    draining: &CancelScope,
) -> io::Result<()> {
    while connection.output.is_empty() {
        let is_idle = connection.is_idle();
        let mut read = || stream.read(connection.room());
        let len = match is_idle {
            true => draining.run(&mut read).or_else(|_| timeout(LAST_CALL, read))??,
            false => read()?,
        };
        if len == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        connection.receive(len, !draining.is_cancelled());
    }
    stream.write_all(&connection.output)?;
    connection.output.clear();
    Ok(())
}
