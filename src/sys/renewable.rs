//! A descriptor of the loop's, which the child of a `fork` has to replace.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use nix::errno::Errno;

use super::fork::Generation;

const F_SETSIG: c_int = 10;
const F_GETSIG: c_int = 11;

/// A daemon closes all that it has inherited, and opens files of its own under those numbers. So
/// each file has a mark to know it by: its signal for `O_ASYNC`, which is never switched on.
#[derive(Debug)]
pub(crate) struct Renewable {
    fd: AtomicI32,
    mark: AtomicI32,
}

impl Renewable {
    pub(crate) fn new(file: OwnedFd) -> Self {
        let mark = give_mark(file.as_raw_fd());
        Self { fd: AtomicI32::new(file.into_raw_fd()), mark: AtomicI32::new(mark) }
    }

    /// Replaces the file with that of `new`, under the same number if that is still ours.
    pub(crate) fn renew(&self, new: Self) -> io::Result<()> {
        if !self.is_ours() {
            self.fd.store(new.fd.swap(-1, Relaxed), Relaxed);
        } else {
            // SAFETY: both are open, and the number never stops naming a file of the same kind.
            Errno::result(unsafe { libc::dup3(new.number(), self.number(), libc::O_CLOEXEC) })?;
        }
        self.mark.store(new.mark.load(Relaxed), Relaxed);
        Ok(())
    }

    /// Whether a child has closed it and not yet renewed it. Async-signal-safe.
    pub(crate) fn is_lost(&self) -> bool {
        self.mark.load(Relaxed) != mark_of_this_process() && !self.is_ours()
    }

    #[inline]
    fn number(&self) -> RawFd {
        self.fd.load(Relaxed)
    }

    fn is_ours(&self) -> bool {
        // SAFETY: it takes no pointer.
        unsafe { libc::fcntl(self.number(), F_GETSIG) == self.mark.load(Relaxed) }
    }
}

/// It differs from that of this process's ancestors, up to the fifteenth.
fn mark_of_this_process() -> c_int {
    64 - (Generation::current().depth() % 16) as c_int
}

/// Returns what `F_GETSIG` says from now on.
fn give_mark(fd: RawFd) -> c_int {
    // SAFETY: neither takes a pointer.
    unsafe {
        libc::fcntl(fd, F_SETSIG, mark_of_this_process());
        libc::fcntl(fd, F_GETSIG)
    }
}

impl AsFd for Renewable {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: we close it only when this is dropped.
        unsafe { BorrowedFd::borrow_raw(self.number()) }
    }
}

impl Drop for Renewable {
    fn drop(&mut self) {
        if self.is_ours() {
            // SAFETY: it is ours.
            unsafe { libc::close(self.number()) };
        }
    }
}
