//! Reading and writing anything but a socket.

use std::cell::Cell;
use std::hint;
use std::os::fd::RawFd;

use nix::errno::Errno;

use super::call::{Call, Outcome, counted};
use super::fuse::with_fuse;
use super::message::Buffers;
use super::one_file::OneFile;
use super::query::{self, Kind, Purpose};
use super::retry::retry;

thread_local! {
    /// Numbers that were no sockets at their last use, each at its remainder.
    static RECENT_FILES: [Cell<RawFd>; 16] = const { [const { Cell::new(-1) }; 16] };
}

#[inline(always)]
fn with_hint<T>(fd: RawFd, f: impl FnOnce(&Cell<RawFd>) -> T) -> T {
    RECENT_FILES.with(|recent| f(&recent[fd as usize % recent.len()]))
}

/// Tries `on_socket`, which finds out for free whether `fd` is one, unless it is unlikely to be.
/// For any other file `plain` makes the blocking call, for what comes after so many bytes.
#[inline(always)]
pub(super) fn socket_or_file(
    call: Call<'_>,
    fd: RawFd,
    purpose: Purpose,
    buffers: Buffers<'_>,
    on_socket: impl FnOnce() -> Outcome<usize>,
    plain: impl Fn(usize) -> isize,
) -> Outcome<usize> {
    let mut kind = None;
    if with_hint(fd, Cell::get) == fd {
        hint::cold_path();
        with_hint(fd, |hint| hint.set(-1));
        kind = Some(query::kind(fd)).filter(|&kind| kind != Kind::Socket);
    }
    if kind.is_none() {
        match on_socket() {
            Err(Errno::ENOTSOCK) => hint::cold_path(),
            outcome => return outcome,
        }
    }
    with_hint(fd, |hint| hint.set(fd));
    transfer(call, fd, kind.unwrap_or_else(|| query::kind(fd)), purpose, buffers, &plain)
}

#[inline(never)]
fn transfer(
    call: Call<'_>,
    fd: RawFd,
    kind: Kind,
    purpose: Purpose,
    buffers: Buffers<'_>,
    plain: &dyn Fn(usize) -> isize,
) -> Outcome<usize> {
    if kind == Kind::AlwaysReady || (kind == Kind::Other && !query::is_blocking(fd)) {
        return counted(plain(0));
    }
    let mut file = OneFile::begin(call, fd, purpose)?;
    let is_read = purpose == Purpose::Read;
    let terminal = (is_read && kind == Kind::Other).then(|| query::raw_terminal(fd)).flatten();
    if let Some((0, time)) = terminal {
        file.set_timeout(time);
    }

    // A terminal that waits for several bytes would hand over fewer when it is interrupted.
    let mut is_first = !matches!(terminal, Some((2.., _)));
    let mut attempt = |done| match without_waiting(fd, purpose, buffers, done) {
        Err(Errno::EOPNOTSUPP) if !query::is_blocking(fd) => counted(plain(done)),
        // `poll` says nothing of errors in the call, nor of a FIFO that has never had a writer.
        Err(Errno::EOPNOTSUPP) if is_first || query::is_ready(fd, purpose.interest()) => {
            is_first = false;
            with_fuse(|| counted(plain(done)))
        }
        Err(Errno::EOPNOTSUPP) => Err(Errno::EAGAIN),
        outcome => outcome,
    };
    match retry(&mut file, || attempt(0)) {
        Err(Errno::EAGAIN) if matches!(terminal, Some((0, _))) => Ok(0),
        // Anything else that takes a part has a reason to.
        Ok(done) if !is_read && done < buffers.len() && query::is_byte_stream(fd, kind) => {
            Ok(file.complete(done, buffers.len(), attempt))
        }
        outcome => outcome,
    }
}

/// Pipes, eventfds, timerfds and signalfds allow this on a recent kernel.
fn without_waiting(
    fd: RawFd,
    purpose: Purpose,
    buffers: Buffers<'_>,
    done: usize,
) -> Outcome<usize> {
    let call = if purpose == Purpose::Read { libc::preadv2 } else { libc::pwritev2 };
    // SAFETY: the buffers are those of the program's call.
    counted(
        buffers
            .with_rest(done, |rest, count| unsafe { call(fd, rest, count, -1, libc::RWF_NOWAIT) }),
    )
}
