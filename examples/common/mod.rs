//! What the examples that take arguments share.
#![allow(dead_code, reason = "each example uses a part")]

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use coloop::Cancelled;
use coloop::net::{TcpListener, TcpStream};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// Runs `main`, and prints its error as a sentence rather than in debug form.
pub fn exit_code(main: impl FnOnce() -> Result<(), Box<dyn Error>>) -> ExitCode {
    main()
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Raises the soft limit, which is often only 1,024, to the hard one, and returns it.
pub fn raise_descriptor_limit() -> io::Result<u64> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    Ok(most)
}

/// Passes each connection to `start`, until the caller is cancelled or a non-blocking listener has
/// no more.
pub fn accept_each<T>(
    listener: &TcpListener,
    start: impl Fn(TcpStream) -> io::Result<T>,
) -> Result<(), Cancelled> {
    loop {
        match listener.accept().and_then(|(stream, _)| start(stream)) {
            Ok(_) => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
            Err(error) if Cancelled::is_cause_of(&error) => return Err(Cancelled),
            Err(error) => {
                // Most likely out of descriptors or memory, until some client leaves.
                _ = writeln!(io::stderr(), "cannot take a connection: {error}");
                coloop::sleep(Duration::from_millis(100))?;
            }
        }
    }
}
