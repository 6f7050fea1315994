//! What the examples that take arguments share.
#![allow(dead_code, reason = "each example uses a part")]

use std::error::Error;
use std::io;
use std::process::ExitCode;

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
