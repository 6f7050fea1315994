//! An echo server with a coroutine for each connection, on `co_eventloop`.
//!
//! ```text
//! cargo run --release --example echo_server [ADDR]
//! ```

mod common;

use std::convert::Infallible;
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::{env, io};

use coloop::net::{TcpListener, TcpStream};

fn main() -> ExitCode {
    common::exit_code(|| {
        common::raise_descriptor_limit()?;
        let address = env::args().nth(1).unwrap_or_else(|| "127.0.0.1:7000".into());
        let listener = TcpListener::bind(&address)
            .map_err(|error| format!("cannot listen on {address}: {error}"))?;
        println!("listening on {}", listener.local_addr()?);

        let start = |stream| coloop::Builder::new().spawn(move || echo(stream));
        coloop::spawn(move || common::accept_each(&listener, start));
        // A real server would do its periodic work in this tick, and break to stop.
        match coloop::co_eventloop(|| ControlFlow::<Infallible>::Continue(()))? {}
    })
}

fn echo(stream: TcpStream) -> io::Result<u64> {
    stream.set_nodelay(true)?;
    io::copy(&mut &stream, &mut &stream)
}
