//! Turns the kernel's terse "out of something" errors into ones that name the limit to raise.

use std::{error, fmt, io};

use nix::sys::resource::{Resource, getrlimit};

#[derive(Debug)]
struct LimitReached {
    explanation: String,
    os_error: io::Error,
}

impl fmt::Display for LimitReached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.explanation)
    }
}

impl error::Error for LimitReached {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        Some(&self.os_error)
    }
}

/// An error of kind `QuotaExceeded` whose source is `os_error`.
#[cold]
pub(crate) fn reached(explanation: impl Into<String>, os_error: impl Into<io::Error>) -> io::Error {
    let error = LimitReached { explanation: explanation.into(), os_error: os_error.into() };
    io::Error::new(io::ErrorKind::QuotaExceeded, error)
}

/// The operating system's code for `error`, even if it has been explained.
#[cfg(feature = "hook")]
pub(crate) fn os_code(error: &io::Error) -> Option<i32> {
    let limit = error.get_ref().and_then(|it| it.downcast_ref::<LimitReached>());
    limit.map_or(error, |it| &it.os_error).raw_os_error()
}

/// Explains the failure of a call that opens a descriptor, if a limit caused it.
#[cold]
pub(crate) fn explain_open(error: io::Error) -> io::Error {
    match (error.raw_os_error(), getrlimit(Resource::RLIMIT_NOFILE)) {
        (Some(libc::EMFILE), Ok((limit, _))) => reached(
            format!("out of descriptors: raise RLIMIT_NOFILE (`ulimit -n`), which is {limit}"),
            error,
        ),
        (Some(libc::ENFILE), _) => {
            reached("the system is out of descriptors: raise the sysctl fs.file-max", error)
        }
        _ => error,
    }
}

/// Explains the failure to start a thread or a process, if a limit caused it.
#[cold]
pub(crate) fn explain_thread(error: io::Error) -> io::Error {
    match error.raw_os_error() {
        Some(libc::EAGAIN) => reached(
            "cannot start another thread or process: raise RLIMIT_NPROC (`ulimit -u`) or the \
             cgroup's pids.max, or free memory",
            error,
        ),
        _ => error,
    }
}
