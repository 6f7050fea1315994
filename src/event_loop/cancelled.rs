//! The error of a wait that was cut short.

use std::error::Error;
use std::{fmt, io, iter};

/// A wait was cut short and had no effect: the caller is cancelled, or is unwinding and so cannot
/// suspend.
///
/// As an [`io::Error`] it is `ECANCELED`, which [`is_cause_of`](Self::is_cause_of) recognises. It
/// is never [`Interrupted`](io::ErrorKind::Interrupted), which `read_exact` and `write_all` would
/// retry.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Cancelled;

impl Cancelled {
    /// Whether `error` is a cancellation or wraps one, at any depth.
    ///
    /// ```
    /// use std::io;
    /// use coloop::Cancelled;
    ///
    /// let error = io::Error::from(Cancelled);
    /// assert!(Cancelled::is_cause_of(&error));
    /// assert!(Cancelled::is_cause_of(&io::Error::other(error)));
    /// assert!(!Cancelled::is_cause_of(&io::Error::from(io::ErrorKind::TimedOut)));
    /// ```
    #[doc(alias = "is_cancelled", alias = "ECANCELED")]
    pub fn is_cause_of(error: &(dyn Error + 'static)) -> bool {
        iter::successors(Some(error), |error| cause_of(*error)).any(|error| {
            let code = error.downcast_ref().and_then(io::Error::raw_os_error);
            error.is::<Self>() || code == Some(libc::ECANCELED)
        })
    }
}

fn cause_of<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        // Its `source` skips the error that it wraps.
        Some(wrapper) => Some(wrapper.get_ref()?),
        None => error.source(),
    }
}

impl fmt::Display for Cancelled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the wait was cancelled")
    }
}

impl Error for Cancelled {}

impl From<Cancelled> for io::Error {
    fn from(_: Cancelled) -> Self {
        Self::from_raw_os_error(libc::ECANCELED)
    }
}
