//! Driving the loop from the user's own code.

use std::ops::ControlFlow;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use super::cancelled::Cancelled;
use super::mail::Inbox;
use super::poller::Poller;
use super::scheduler::{open_poller, with_scheduler};
use super::turn::Turner;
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
/// [`QuotaExceeded`](io::ErrorKind::QuotaExceeded) if the loop cannot open its two descriptors.
/// `ECANCELED`, once, after [`LoopHandle::stop`](crate::remote::LoopHandle::stop).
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
        turn_unless_stopped(&turner, Some(Moment::now().plus(POLL_TIMEOUT)))?;
        if let ControlFlow::Break(value) = tick() {
            return Ok(value);
        }
    }
}

#[inline]
fn turn_unless_stopped(turner: &Turner, deadline: Option<Moment>) -> io::Result<()> {
    // It polls in any case, since the host may have used up an edge to get here.
    let was_stopped = turner.take_stop_request();
    turner.turn(if was_stopped { Some(Moment::PAST) } else { deadline })?;
    if turner.take_stop_request() || was_stopped { Err(Cancelled.into()) } else { Ok(()) }
}

/// This thread's event loop, for a host that has a loop of its own.
///
/// The host waits until the descriptor ([`AsFd`]) is readable or
/// [`next_deadline`](Self::next_deadline) has come, and then calls [`turn`](Self::turn) with a
/// wait of zero. It may watch the descriptor level- or edge-triggered, and must ask for the
/// deadline anew after each turn. Whatever needs an earlier turn makes the descriptor readable:
/// another thread, or code on this one that spawns, wakes a task or sets a timer between turns.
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
#[derive(Clone)]
pub struct EventLoop {
    poller: Rc<Poller>,
}

impl EventLoop {
    /// The loop of the calling thread.
    ///
    /// # Errors
    ///
    /// If the loop cannot open its two descriptors.
    #[doc(alias = "co_get_epoll_ct")]
    pub fn current() -> io::Result<Self> {
        Ok(Self { poller: open_poller()? })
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
        let turner = Turner::claim("EventLoop::turn")?;
        turn_unless_stopped(&turner, Timeout::from(max_wait).stamp())?;
        // The host is about to ask, so only what changes from here on has to wake it.
        with_scheduler(|it| it.host.is_present.get().then(|| self.next_deadline()));
        Ok(())
    }

    /// The latest time for the next turn, or `None` if only a descriptor can bring work. It is in
    /// the past if something is ready to run.
    pub fn next_deadline(&self) -> Option<Instant> {
        with_scheduler(|scheduler| {
            let deadline = scheduler.deadline_for_host();
            scheduler.host.note_told(deadline);
            deadline.map(Instant::from)
        })
    }

    pub(crate) fn inbox(&self) -> Arc<Inbox> {
        self.poller.mail.inbox()
    }
}

impl AsFd for EventLoop {
    fn as_fd(&self) -> BorrowedFd<'_> {
        with_scheduler(|scheduler| {
            // After a fork this renews the file. If it cannot, the next turn says why.
            _ = scheduler.reactor.poller();
            if !scheduler.host.is_present.replace(true) {
                scheduler.leave_to_host(&self.poller);
            }
        });
        self.poller.epoll.as_fd()
    }
}

impl AsRawFd for EventLoop {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl fmt::Debug for EventLoop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventLoop").field("epoll", &self.poller.epoll).finish()
    }
}
