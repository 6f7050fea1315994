//! Waiting for room at a Unix socket that we are not connected to.
//!
//! A full backlog or a full queue of datagrams refuses a non-blocking call, and epoll has no event
//! for the end of that. So these two calls are retried after pauses.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use crate::event_loop::{Cost, Operation, Source, begin_operation, sleep};

const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(32);

/// As [`Source::perform`] of a write.
#[track_caller]
pub(super) fn retry<R>(
    socket: &Source<impl AsFd>,
    mut attempt: impl FnMut() -> io::Result<R>,
) -> io::Result<R> {
    begin_operation(Cost::SystemCall)?;
    let (mut pause, mut first_refusal) = (FIRST_PAUSE, None);
    loop {
        match attempt() {
            Err(it) if it.kind() == io::ErrorKind::WouldBlock && !socket.nonblocking().get() => {}
            result => return result,
        }
        let waited = first_refusal.get_or_insert_with(Instant::now).elapsed();
        let patience = socket.timeout(Operation::Write).unwrap_or(Duration::MAX);
        sleep(pause.min(patience.checked_sub(waited).ok_or(io::ErrorKind::TimedOut)?))?;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
