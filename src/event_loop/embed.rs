//! Driving the loop from the user's own code.

use std::io;
use std::ops::ControlFlow;
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::scheduler::{with_open_scheduler, with_scheduler};
use super::turn::Turner;
use crate::sys::epoll::Epoll;
use crate::time::{Moment, Timeout};

const POLL_TIMEOUT: Duration = Duration::from_millis(1);

/// Turns this thread's event loop, and calls `tick` after every turn until it breaks.
///
/// A turn waits at most 1 ms, so `tick` is called about every millisecond even when nothing
/// happens. Coroutines and items outlast the call, and go on when the loop is next turned. Tasks
/// that are suspended when their thread ends are leaked; `coloop::run(|| ())` ends them first.
///
/// # Errors
///
/// [`ResourceBusy`](io::ErrorKind::ResourceBusy) inside a coroutine, a callback or another `tick`.
/// [`QuotaExceeded`](io::ErrorKind::QuotaExceeded) if there is no descriptor left for epoll.
///
/// # Panics
///
/// A panic in `tick` or in an [`Item`](super::Item)'s callback continues in the caller. The loop
/// can be turned again afterwards.
///
/// # Examples
///
/// ```
/// use std::{ops::ControlFlow, time::Duration};
/// use coloop::{co_create, co_eventloop, co_resume};
///
/// let sleeper = co_create(|| coloop::sleep(Duration::from_millis(5)).unwrap())?;
/// co_resume(&sleeper)?;
/// co_eventloop(|| match sleeper.status().has_ended() {
///     true => ControlFlow::Break(()),
///     false => ControlFlow::Continue(()),
/// })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn co_eventloop<B>(mut tick: impl FnMut() -> ControlFlow<B>) -> io::Result<B> {
    let turner = Turner::claim("co_eventloop")?;
    loop {
        turner.turn(Some(Moment::now().plus(POLL_TIMEOUT)))?;
        if let ControlFlow::Break(value) = tick() {
            return Ok(value);
        }
    }
}

/// This thread's event loop, for a host that has a loop of its own.
///
/// The host waits until the descriptor ([`AsFd`]) is readable or
/// [`next_deadline`](Self::next_deadline) has come, and then calls [`turn`](Self::turn) with a
/// wait of zero.
///
/// ```
/// use std::time::Duration;
///
/// let event_loop = coloop::EventLoop::current()?;
/// let task = coloop::spawn(|| 6 * 7);
/// event_loop.turn(Some(Duration::ZERO))?;
/// assert!(task.is_finished());
/// # Ok::<(), std::io::Error>(())
/// ```
#[doc(alias = "stCoEpoll_t")]
#[derive(Clone, Debug)]
pub struct EventLoop {
    epoll: Rc<Epoll>,
}

impl EventLoop {
    /// The loop of the calling thread.
    ///
    /// # Errors
    ///
    /// If there is no descriptor left for epoll.
    #[doc(alias = "co_get_epoll_ct")]
    pub fn current() -> io::Result<Self> {
        Ok(Self { epoll: with_open_scheduler(|scheduler| scheduler.reactor.epoll())? })
    }

    /// Waits until there is something to do, but no longer than `max_wait` rounded up to a
    /// millisecond, and does it. `None` sets no limit.
    ///
    /// It processes what is ready to run, what has expired, and at least 64 descriptors if that
    /// many are ready. Whatever those wake runs too, until the turn has taken half a millisecond.
    /// If work is left, [`next_deadline`](Self::next_deadline) is in the past.
    ///
    /// # Errors and panics
    ///
    /// As for [`co_eventloop`].
    #[inline]
    pub fn turn(&self, max_wait: Option<Duration>) -> io::Result<()> {
        Turner::claim("EventLoop::turn")?.turn(Timeout::from(max_wait).stamp())
    }

    /// The latest time for the next turn, or `None` if only a descriptor can bring work. It is in
    /// the past if something is ready to run. Ask again after spawning, resuming or arming.
    pub fn next_deadline(&self) -> Option<Instant> {
        with_scheduler(|scheduler| scheduler.next_deadline()).map(Instant::from)
    }
}

impl AsFd for EventLoop {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}
