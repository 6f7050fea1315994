//! Telling a loop that a descriptor which it waits on has been closed. The kernel does not: closing
//! drops the registration, and with it an event that has not been collected.
//!
//! A hook *marks* each number that it waits on. Whoever closes a marked number counts that, and if
//! it cannot wake the waiters itself, logs the number and rings a bell that every loop hears. That
//! side is async-signal-safe.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::Once;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicU64};
use std::{io, process};

use super::eventfd::EventFd;

struct Number {
    closes: AtomicU32,
    /// Zero, the number of the one thread that has marked it, or `SEVERAL`.
    marks: AtomicU32,
}

const SEVERAL: u32 = u32::MAX;
/// The usual limit on descriptors. Those above it share one entry, whose marks are never cleared.
const SHARED: usize = 1 << 20;
const LOG_LEN: u32 = 256;

/// Only the pages that are used take memory.
static NUMBERS: [Number; SHARED + 1] =
    [const { Number { closes: AtomicU32::new(0), marks: AtomicU32::new(0) } }; SHARED + 1];
/// Each entry has its serial number, counted from one, above the descriptor.
static LOG: [AtomicU64; LOG_LEN as usize] = [const { AtomicU64::new(0) }; LOG_LEN as usize];
static LOGGED: AtomicU32 = AtomicU32::new(0);
/// An eventfd that is never closed, or -1.
static BELL: AtomicI32 = AtomicI32::new(-1);

/// Above every number that has been marked.
static END: AtomicI32 = AtomicI32::new(0);
/// The process whose descriptors these are.
static PROCESS: AtomicU32 = AtomicU32::new(0);

thread_local! {
    /// Zero until the thread marks something.
    static THREAD: Cell<u32> = const { Cell::new(0) };
    static IS_FORKING: Cell<bool> = const { Cell::new(false) };
}

#[inline(always)]
fn number(fd: RawFd) -> &'static Number {
    &NUMBERS[SHARED.min(fd as usize)]
}

/// Has each close of `fd` counted, and this thread's loop told of the next.
pub(crate) fn mark(fd: RawFd) {
    static THREADS: AtomicU32 = AtomicU32::new(0);
    if THREAD.get() == 0 {
        THREAD.set(THREADS.fetch_add(1, Relaxed) % (SEVERAL - 1) + 1);
    }
    if END.load(Relaxed) <= fd {
        END.fetch_max(fd.saturating_add(1), Relaxed);
    }
    let with_ours = |marks| match marks {
        0 => Some(THREAD.get()),
        _ => (marks != THREAD.get() && marks != SEVERAL).then_some(SEVERAL),
    };
    _ = number(fd).marks.fetch_update(AcqRel, Acquire, with_ours);
}

#[inline(always)]
pub(crate) fn is_marked(fd: RawFd) -> bool {
    number(fd).marks.load(Acquire) != 0
}

/// The marked numbers from `first` to `last`.
pub(crate) fn marked(first: u32, last: u32) -> impl Iterator<Item = RawFd> {
    (first..last.saturating_add(1).min(END.load(Relaxed) as u32))
        .map(|fd| fd as RawFd)
        .filter(|&fd| is_marked(fd))
}

/// The child of a `vfork` has our memory, and descriptors of its own.
pub(crate) fn is_our_process() -> bool {
    PROCESS.load(Relaxed) == process::id() || is_forking()
}

/// If so, the caller is a fork handler, and may be in a child that does not know it yet.
pub(crate) fn is_forking() -> bool {
    IS_FORKING.get()
}

fn follow_forks() {
    extern "C" fn before() {
        IS_FORKING.set(true);
    }
    extern "C" fn in_parent() {
        IS_FORKING.set(false);
    }
    // A child may close all its descriptors, and open others under their numbers.
    extern "C" fn in_child() {
        BELL.store(-1, Relaxed);
        PROCESS.store(process::id(), Relaxed);
        IS_FORKING.set(false);
    }
    static HANDLERS: Once = Once::new();
    HANDLERS.call_once(|| {
        // SAFETY: the handlers are async-signal-safe.
        let code = unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
        assert!(code == 0, "out of memory for a fork handler");
    });
}

/// If so, the closing of another number may change its count.
#[inline]
pub(crate) fn shares_count(fd: RawFd) -> bool {
    fd as usize >= SHARED
}

pub(crate) fn is_marked_elsewhere(fd: RawFd) -> bool {
    ![0, THREAD.get()].contains(&number(fd).marks.load(Acquire))
}

/// It changes when `fd` is closed after it has been marked.
#[inline(always)]
pub(crate) fn count(fd: RawFd) -> u32 {
    number(fd).closes.load(Acquire)
}

/// Comes before the close, since the number may be reused at once.
pub(crate) fn note(fd: RawFd) {
    if !shares_count(fd) {
        number(fd).marks.store(0, Release);
    }
    number(fd).closes.fetch_add(1, Release);
}

/// Has every loop wake those who wait on `fd`, or on anything.
pub(crate) fn announce(fd: Option<RawFd>) {
    let fd = fd.unwrap_or(-1);
    let serial = LOGGED.fetch_add(1, AcqRel).wrapping_add(1);
    LOG[(serial % LOG_LEN) as usize].store(u64::from(serial) << 32 | u64::from(fd as u32), Release);
    if let bell @ 0.. = BELL.load(Acquire) {
        // SAFETY: it is never closed.
        _ = rustix::io::write(unsafe { BorrowedFd::borrow_raw(bell) }, &1_u64.to_ne_bytes());
    }
}

/// It has an edge after each announcement. The first call in a process opens it.
pub(crate) fn bell() -> io::Result<BorrowedFd<'static>> {
    follow_forks();
    if BELL.load(Acquire) < 0 {
        PROCESS.store(process::id(), Relaxed);
        let new = EventFd::new()?;
        if BELL.compare_exchange(-1, new.as_fd().as_raw_fd(), AcqRel, Acquire).is_ok() {
            std::mem::forget(new);
        }
    }
    // SAFETY: it is never closed.
    Ok(unsafe { BorrowedFd::borrow_raw(BELL.load(Acquire)) })
}

/// How far one loop has read the log.
pub(crate) struct Reader(Cell<u32>);

impl Reader {
    pub(crate) fn new() -> Self {
        Self(Cell::new(LOGGED.load(Acquire)))
    }
}

/// Each number that has been announced since the last time, or `None` for any.
impl Iterator for &Reader {
    type Item = Option<RawFd>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (next, logged) = (self.0.get().wrapping_add(1), LOGGED.load(Acquire));
        if logged.wrapping_sub(self.0.get()) > LOG_LEN {
            self.0.set(logged);
            return Some(None);
        }
        // If it is still being written, or has just been overwritten, the bell follows.
        let entry = LOG[(next % LOG_LEN) as usize].load(Acquire);
        ((entry >> 32) as u32 == next).then(|| {
            self.0.set(next);
            Some(entry as RawFd).filter(|&fd| fd >= 0)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_gets_each_number_or_hears_that_it_has_missed_some() {
        let (reader, mut heard) = (Reader::new(), Vec::new());
        [Some(7), Some(9)].into_iter().for_each(announce);
        heard.extend(&reader);
        (0..=LOG_LEN as RawFd).map(Some).for_each(announce);
        heard.extend(&reader);
        announce(Some(3));
        heard.extend(&reader);
        assert_eq!(heard, [Some(7), Some(9), None, Some(3)]);
    }
}
