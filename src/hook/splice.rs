//! `sendfile`, `splice` and `tee`, which have two ends that may block.

use std::ffi::{c_int, c_uint};
use std::os::fd::RawFd;

use libc::{SPLICE_F_NONBLOCK, off_t, size_t, ssize_t};
use nix::errno::Errno;

use super::call::{Call, Outcome, counted, enter, report};
use super::fuse::with_fuse;
use super::gate::is_open;
use super::message::capped;
use super::one_file::OneFile;
use super::query::{self, Kind, Purpose};
use super::retry::retry;
use crate::sys::poll::Events;

hooks! {
    fn sendfile(to: c_int, from: c_int, offset: *mut off_t, len: size_t) -> ssize_t {
        if is_open() && len > 0 => forward(from, to, len, 0, |len| real::sendfile(to, from, offset, len))
    }
    fn sendfile64(to: c_int, from: c_int, offset: *mut off_t, len: size_t) -> ssize_t {
        if is_open() => sendfile(to, from, offset, len)
    }
    fn splice(from: c_int, from_at: *mut off_t, to: c_int, to_at: *mut off_t, len: size_t, flags: c_uint)
        -> ssize_t
    {
        if is_open() && len > 0
            => forward(from, to, len, flags, |len| real::splice(from, from_at, to, to_at, len, flags))
    }
    fn tee(from: c_int, to: c_int, len: size_t, flags: c_uint) -> ssize_t {
        if is_open() && len > 0 => forward(from, to, len, flags, |len| real::tee(from, to, len, flags))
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
    report(
        enter(has_socket, |call| forward_in(call, from, to, len, flags, &plain))
            .map(|it| it as isize),
    )
}

fn forward_in(
    call: Call<'_>,
    from: RawFd,
    to: RawFd,
    len: usize,
    flags: c_uint,
    plain: &dyn Fn(usize) -> isize,
) -> Outcome<usize> {
    let ends = [(from, Purpose::Read), (to, Purpose::Write)].map(|(fd, purpose)| End {
        fd,
        purpose,
        kind: query::kind(fd),
        blocks: query::is_blocking(fd),
    });
    // The flag is about pipes alone, and a non-blocking pipe implies it.
    let pipes_block = flags & SPLICE_F_NONBLOCK == 0
        && ends.iter().all(|end| end.kind != Kind::Pipe || end.blocks);
    let ends = ends.map(|end| match end.kind {
        Kind::AlwaysReady => End { blocks: false, ..end },
        Kind::Pipe => End { blocks: pipes_block, ..end },
        Kind::Socket | Kind::Other => end,
    });
    if !ends.iter().any(|end| end.blocks) {
        return counted(plain(len));
    }

    // Either may be closed during a wait for the other.
    let identities = [from, to].map(query::identity);
    let (has_same_files, mut done) = (|| [from, to].map(query::identity) == identities, 0);
    loop {
        match move_some(call, &ends, &has_same_files, || plain(len - done)) {
            Ok(more @ 1..) => done += more,
            Err(errno) if done == 0 => return Err(errno),
            _ => return Ok(done),
        }
        // A blocking socket takes all that is at hand. An error is left for the next call.
        let goes_on = ends[1].kind == Kind::Socket && ends[1].blocks && done < capped(len);
        if !(goes_on && query::is_ready(from, Events::IN)) || query::is_ready(to, Events::empty()) {
            return Ok(done);
        }
    }
}

#[derive(Clone, Copy)]
struct End {
    fd: RawFd,
    purpose: Purpose,
    kind: Kind,
    blocks: bool,
}

fn move_some(
    call: Call<'_>,
    ends: &[End; 2],
    has_same_files: &dyn Fn() -> bool,
    plain: impl Fn() -> isize,
) -> Outcome<usize> {
    let is_ready = |end: &End| query::is_ready(end.fd, end.purpose.interest());
    // The kernel looks at the pipe first.
    let [first, second] = if ends[1].kind == Kind::Pipe && ends[0].kind != Kind::Pipe {
        [&ends[1], &ends[0]]
    } else {
        [&ends[0], &ends[1]]
    };
    for end in [first, second] {
        if !end.blocks && end.kind == Kind::Pipe && !is_ready(end) {
            return Err(Errno::EAGAIN);
        }
    }
    let waits_last = if second.blocks { second } else { first };
    loop {
        if first.blocks && second.blocks {
            let ready = || is_ready(first).then_some(()).ok_or(Errno::EAGAIN);
            retry(&mut OneFile::begin(call, first.fd, first.purpose)?, ready)?;
        }
        let mut file = OneFile::begin(call, waits_last.fd, waits_last.purpose)?;
        // `None` if the other end is to be waited for again.
        let outcome = retry(&mut file, || {
            if !is_ready(waits_last) {
                return Err(Errno::EAGAIN);
            }
            if !has_same_files() {
                return Err(Errno::EBADF);
            }
            match with_fuse(|| Ok(counted(plain())))? {
                Err(Errno::EINTR) if first.blocks && !is_ready(first) => Ok(None),
                Err(Errno::EINTR) => Err(Errno::EAGAIN),
                outcome => Ok(Some(outcome)),
            }
        })?;
        if let Some(outcome) = outcome {
            return outcome;
        }
    }
}
