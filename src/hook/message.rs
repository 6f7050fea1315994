//! The buffers of a vectored call, and what is left of them after a part has been moved.

use std::ffi::{c_int, c_void};
use std::{mem, slice};

use libc::{iovec, msghdr};

#[derive(Clone, Copy)]
pub(super) struct Buffers<'a>(&'a [iovec]);

impl<'a> Buffers<'a> {
    pub(super) fn one(buffer: &'a iovec) -> Self {
        Self(slice::from_ref(buffer))
    }

    /// Empty if the kernel would refuse the array.
    ///
    /// # Safety
    ///
    /// `array` must be null, or hold `count` entries for as long as the result is used.
    pub(super) unsafe fn new(array: *const iovec, count: usize) -> Self {
        if array.is_null() || count > libc::UIO_MAXIOV as usize {
            return Self(&[]);
        }
        // SAFETY: the caller's promise.
        Self(unsafe { slice::from_raw_parts(array, count) })
    }

    /// # Safety
    ///
    /// As for `new`.
    pub(super) unsafe fn of(message: &msghdr) -> Self {
        // SAFETY: the caller's promise.
        unsafe { Self::new(message.msg_iov, message.msg_iovlen) }
    }

    /// In bytes. The kernel moves at most this much in one call.
    pub(super) fn len(self) -> usize {
        capped(self.0.iter().fold(0, |sum, buffer| buffer.iov_len.saturating_add(sum)))
    }

    /// Calls `f` with what comes after `done` bytes. If that is the middle of a buffer, it gets
    /// only the rest of that one, so that the program's array need not be changed or copied.
    pub(super) fn with_rest<T>(
        self,
        mut done: usize,
        f: impl FnOnce(*const iovec, c_int) -> T,
    ) -> T {
        let mut rest = self.0;
        while let [first, others @ ..] = rest
            && done > 0
        {
            if done < first.iov_len {
                return f(&buffer(first.iov_base.wrapping_byte_add(done), first.iov_len - done), 1);
            }
            (done, rest) = (done - first.iov_len, others);
        }
        f(rest.as_ptr(), rest.len() as c_int)
    }

    /// As `with_rest`, as a message that has nothing else.
    pub(super) fn with_message<T>(self, done: usize, f: impl FnOnce(msghdr) -> T) -> T {
        self.with_rest(done, |array, count| {
            // SAFETY: zero is a valid message.
            let empty = unsafe { mem::zeroed() };
            f(msghdr { msg_iov: array.cast_mut(), msg_iovlen: count as usize, ..empty })
        })
    }
}

pub(super) fn buffer(start: *const c_void, len: usize) -> iovec {
    iovec { iov_base: start.cast_mut(), iov_len: len }
}

/// As much of `len` as the kernel moves in one call.
#[inline(always)]
pub(super) fn capped(len: usize) -> usize {
    len.min(0x7fff_f000)
}
