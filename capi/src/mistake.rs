//! Telling the program what it has done wrong. libco's callers seldom look at a result, and many of
//! its functions have none, so each mistake is also written to the standard error.

use std::ffi::c_int;
use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

/// Sets `errno` to `code`, and returns that.
#[cold]
#[inline(never)]
pub(crate) fn refuse(function: &str, code: c_int, why: impl Display) -> c_int {
    _ = io::stderr().write_all(format!("colib: {function}: {why}\n").as_bytes());
    set_errno(code);
    code
}

/// As `refuse`, for an error of the runtime.
#[cold]
pub(crate) fn fail(function: &str, error: io::Error) -> c_int {
    let code = error.raw_os_error().unwrap_or(match error.kind() {
        ErrorKind::QuotaExceeded => libc::ENOMEM,
        ErrorKind::ResourceBusy => libc::EBUSY,
        _ => libc::EINVAL,
    });
    refuse(function, code, error)
}

pub(crate) fn set_errno(code: c_int) {
    // SAFETY: it is this thread's.
    unsafe { *libc::__errno_location() = code };
}
