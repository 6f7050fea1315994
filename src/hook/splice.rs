//! `sendfile`, `splice` and `tee`, which have two ends that may block.

use std::ffi::{c_int, c_uint};
use std::os::fd::RawFd;
use std::time::Duration;

use libc::{SPLICE_F_NONBLOCK, off_t, size_t, ssize_t};
use nix::errno::Errno;

use super::call::{Call, Outcome, counted, enter, report};
use super::fuse::with_fuse;
use super::gate::is_open;
use super::message::capped;
use super::one_file::OneFile;
use super::query::{self, Kind, Purpose};
use super::retry::{Obstacle, retry};
use crate::event_loop::Woken;
use crate::sys::poll::Events;

hooks! {
    fn sendfile(to: c_int, from: c_int, offset: *mut off_t, len: size_t) -> ssize_t {
        if is_open() && len > 0
            => forward(from, to, len, 0, |len| real::sendfile(to, from, offset, len))
    }
    fn sendfile64(to: c_int, from: c_int, offset: *mut off_t, len: size_t) -> ssize_t {
        if is_open() => sendfile(to, from, offset, len)
    }
    fn splice(
        from: c_int, from_at: *mut off_t, to: c_int, to_at: *mut off_t, len: size_t, flags: c_uint,
    ) -> ssize_t {
        if is_open() && len > 0 => {
            forward(from, to, len, flags, |len| real::splice(from, from_at, to, to_at, len, flags))
        }
    }
    fn tee(from: c_int, to: c_int, len: size_t, flags: c_uint) -> ssize_t {
        if is_open() && len > 0
            => forward(from, to, len, flags, |len| real::tee(from, to, len, flags))
    }
}

/// `plain` makes the blocking call for at most so many bytes.
fn forward(
    from: RawFd,
    to: RawFd,
    len: usize,
    flags: c_uint,
    plain: impl Fn(usize) -> isize,
) -> isize {
    let has_socket = || query::is_socket(from) || query::is_socket(to);
    let outcome = enter(has_socket, |call| forward_in(call, [from, to], len, flags, &plain));
    report(outcome.map(|count| count as isize))
}

fn forward_in(
    call: Call<'_>,
    fds @ [from, to]: [RawFd; 2],
    len: usize,
    flags: c_uint,
    plain: &dyn Fn(usize) -> isize,
) -> Outcome<usize> {
    let ends = fds.map(|fd| (query::kind(fd), query::is_blocking(fd)));
    // The flag is about pipes alone, and a non-blocking pipe implies it.
    let pipes_block = flags & SPLICE_F_NONBLOCK == 0 && !ends.contains(&(Kind::Pipe, false));
    let [from_blocks, to_blocks] = ends.map(|(kind, is_blocking)| match kind {
        Kind::AlwaysReady => false,
        Kind::Pipe => pipes_block,
        Kind::Socket | Kind::Other => is_blocking,
    });
    if !from_blocks && !to_blocks {
        return counted(plain(len));
    }

    // Either may be closed during a wait for the other.
    let (identities, mut done) = (fds.map(query::identity), 0);
    // The kernel waits on a pipe before it looks at the other end.
    let writes_first = ends[1].0 == Kind::Pipe && ends[0].0 != Kind::Pipe;
    let move_some = |len| {
        let mut ends = Ends([
            from_blocks.then(|| OneFile::begin(call, from, Purpose::Read)).transpose()?,
            to_blocks.then(|| OneFile::begin(call, to, Purpose::Write)).transpose()?,
        ]);
        if writes_first {
            ends.0.reverse();
        }
        // Polling first would wait for more room than the call needs, and hide its errors.
        retry(&mut ends, || match fds.map(query::identity) == identities {
            true => with_fuse(|| match counted(plain(len)) {
                Err(Errno::EINTR) => Err(Errno::EINTR),
                outcome => Ok(outcome),
            }),
            false => Err(Errno::EBADF),
        })?
    };
    loop {
        match move_some(len - done) {
            Ok(more @ 1..) => done += more,
            Err(errno) if done == 0 => return Err(errno),
            _ => return Ok(done),
        }
        // A blocking socket takes all that is at hand. An error is left for the next call.
        let goes_on = ends[1] == (Kind::Socket, true) && done < capped(len);
        if !(goes_on && query::is_ready(from, Events::IN)) || query::is_ready(to, Events::empty()) {
            return Ok(done);
        }
    }
}

/// Those that may block.
struct Ends<'a>([Option<OneFile<'a>>; 2]);

impl Obstacle for Ends<'_> {
    fn wait(&mut self) -> Outcome<Woken> {
        let unready = self.0.iter_mut().flatten().find(|end| !end.is_ready());
        unready.map_or(Ok(Woken::Notified), OneFile::wait)
    }

    fn pause_if_ready(&mut self, pause: Duration) -> Option<Outcome<Woken>> {
        self.0.iter().flatten().all(OneFile::is_ready).then_some(())?;
        self.0.iter_mut().flatten().next_back()?.pause_if_ready(pause)
    }
}
