//! One deadline for everything that a closure waits on.

use std::time::{Duration, Instant};
use std::{error, fmt, io};

use crate::event_loop::{Entered, in_region};
use crate::time::Timeout;

/// The deadline of a [`timeout`] cut a wait short. As an [`io::Error`] it is
/// [`TimedOut`](io::ErrorKind::TimedOut).
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Elapsed;

impl fmt::Display for Elapsed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the deadline has passed")
    }
}

impl error::Error for Elapsed {}

impl From<Elapsed> for io::Error {
    fn from(elapsed: Elapsed) -> Self {
        Self::new(io::ErrorKind::TimedOut, elapsed)
    }
}

/// Calls `f`, and cancels it after `duration`: from then until `f` returns, its waits fail with
/// [`Cancelled`](crate::Cancelled), and so do those of the children of its
/// [`scope`](crate::scope)s. Tasks that it [`spawn`](crate::spawn)s and coroutines that it resumes
/// are not affected.
///
/// `f` is never interrupted, and always returns by itself. A computation has to call
/// [`checkpoint`](crate::checkpoint) to notice the deadline.
///
/// The time counts from the call. Only when timeouts are entered at over four million a second, it
/// counts from the loop's next reading of the clock, which is no later than the end of that turn.
///
/// # Errors
///
/// Only if this deadline made a wait fail; what `f` returned is then dropped. If `f` finished late
/// without that, or was cancelled from further out, its result is returned.
///
/// # Panics
///
/// In a callback of the loop.
///
/// # Examples
///
/// ```
/// use std::{io::Read, time::Duration};
/// use coloop::net::{TcpListener, TcpStream};
///
/// coloop::run(|| {
///     let silent = TcpListener::bind("127.0.0.1:0")?;
///     let reply = coloop::timeout(Duration::from_millis(5), || {
///         let mut reply = String::new();
///         TcpStream::connect(silent.local_addr()?)?.read_to_string(&mut reply)?;
///         Ok::<String, std::io::Error>(reply)
///     });
///     assert!(matches!(reply, Err(coloop::Elapsed)));
///     Ok::<(), std::io::Error>(())
/// })?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[inline(always)]
pub fn timeout<T>(duration: Duration, f: impl FnOnce() -> T) -> Result<T, Elapsed> {
    call_within(
        #[inline(always)]
        move |entered| entered.set_duration(duration),
        f,
    )
}

/// As [`timeout`], until `deadline`.
///
/// # Errors
///
/// Only if this deadline made a wait fail. Even if it has passed already, `f` is called, and what
/// it can do without suspending may succeed.
#[inline(always)]
#[doc(alias = "deadline")]
pub fn timeout_at<T>(deadline: Instant, f: impl FnOnce() -> T) -> Result<T, Elapsed> {
    call_within(move |entered| entered.set_timeout(Timeout::At(deadline.into())), f)
}

#[inline(always)]
fn call_within<T>(arm: impl FnOnce(Entered<'_>), f: impl FnOnce() -> T) -> Result<T, Elapsed> {
    let (value, has_cut_a_wait) = in_region(
        #[inline(always)]
        |entered| {
            arm(entered);
            f()
        },
    );
    if has_cut_a_wait { Err(Elapsed) } else { Ok(value) }
}
