//! `kill(2)`. The signal types of nix and rustix leave out the real-time ones.
#![allow(unsafe_code)]

use std::io;

use nix::errno::Errno;
use rustix::process::Pid;

pub(crate) fn kill(process: Pid, signal: i32) -> io::Result<()> {
    // SAFETY: it takes no pointers, and the kernel checks both numbers.
    Errno::result(unsafe { libc::kill(process.as_raw_pid(), signal) })?;
    Ok(())
}
