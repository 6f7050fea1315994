//! `co_poll`. The kernel's own `poll` supplies every result; epoll only says when to ask again.

use std::io;
use std::time::Duration;

use super::budget::Cost;
use super::checkpoint::begin_operation;
use super::outside::must_block;
use super::scheduler::{Armed, has_run_out, with_open_scheduler, with_scheduler};
use super::wait::{Cut, Site, Woken, wait_or_abandon};
use crate::coroutine::{AnyOf, Place, Reason};
use crate::sys::epoll::Trigger;
use crate::sys::poll::{Events, PollFd, poll};
use crate::time::{Moment, Timeout, block_until};

/// `poll(2)` that suspends only the calling coroutine.
///
/// Waits until an entry of `fds` is ready or `timeout` has passed, sets every entry's `revents`,
/// and returns how many are not empty: zero after a timeout. `None` waits without limit, and zero
/// does not wait. The results are those of `poll(2)` for any kind of descriptor, and any number of
/// coroutines may poll the same one.
///
/// Outside a coroutine it blocks the thread.
///
/// # Errors
///
/// `ECANCELED` if the caller is cancelled. Otherwise a limit of the system, which the error names.
/// A signal is not an error: the wait goes on for the time that is left.
///
/// # Examples
///
/// ```
/// use std::{io::Write, time::Duration};
/// use coloop::{Events, PollFd, co_poll};
///
/// coloop::run(|| {
///     let (reader, mut writer) = std::io::pipe()?;
///     let mut fds = [PollFd::new(&reader, Events::IN)];
///     assert_eq!(co_poll(&mut fds, Some(Duration::from_millis(2)))?, 0);
///
///     coloop::spawn(move || writer.write_all(b"hello"));
///     assert_eq!(co_poll(&mut fds, None)?, 1);
///     assert!(fds[0].revents.contains(Events::IN));
///     Ok::<(), std::io::Error>(())
/// })?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[track_caller]
pub fn co_poll(fds: &mut [PollFd], timeout: Option<Duration>) -> io::Result<usize> {
    let site = Site::here(Reason::Descriptor);
    let is_zero = timeout == Some(Duration::ZERO);
    let mut timeout = Timeout::from(timeout);
    if must_block() {
        return poll_blocking(fds, timeout.stamp());
    }
    begin_operation(Cost::SystemCall)?;
    let mut is_last_look = is_zero;
    loop {
        // Being woken proves nothing: another coroutine may have read the data since.
        let ready = poll_now(fds)?;
        if ready > 0 || is_last_look {
            return Ok(ready);
        }
        is_last_look = wait_for_event(fds, &mut timeout, site)?.map_err(Cut::blame)?
            == Woken::TimedOut
            || has_run_out(timeout);
    }
}

/// What `entry` is ready for at this moment.
pub(crate) fn events_now(entry: PollFd) -> io::Result<Events> {
    let mut fds = [entry];
    poll_now(&mut fds).map(|_| fds[0].revents)
}

fn poll_now(fds: &mut [PollFd]) -> io::Result<usize> {
    poll_blocking(fds, Some(Moment::PAST))
}

pub(crate) fn poll_blocking(fds: &mut [PollFd], deadline: Option<Moment>) -> io::Result<usize> {
    block_until(deadline, |timeout| poll(fds, timeout))
}

/// Waits until it is worth polling `fds` again.
pub(crate) fn wait_for_event(
    fds: &[PollFd],
    timeout: &mut Timeout,
    site: Site,
) -> io::Result<Result<Woken, Cut>> {
    let mut set = with_scheduler(|scheduler| scheduler.poll_sets.take());
    for entry in fds.iter().filter(|entry| entry.fd >= 0) {
        match Armed::new(entry) {
            Ok(armed) => set.extend(armed),
            // Another thread has closed it, as the next look will report.
            Err(error) if error.raw_os_error() == Some(libc::EBADF) => {
                return Ok(Ok(Woken::Notified));
            }
            Err(error) => return Err(error),
        }
    }
    let site = if set.is_empty() { site.with_reason(Reason::Time) } else { site };
    let places = AnyOf(set.iter().map(|armed| Some(armed.place())));
    let woken = wait_or_abandon(places, timeout, site, |_| ());
    set.clear();
    with_scheduler(|scheduler| scheduler.poll_sets.give_back(set));
    Ok(woken)
}

impl Armed {
    /// `None` for a file whose state never changes.
    pub(crate) fn new(entry: &PollFd) -> io::Result<Option<Self>> {
        Self::with_trigger(entry, Trigger::Once)
    }

    pub(super) fn with_trigger(entry: &PollFd, trigger: Trigger) -> io::Result<Option<Self>> {
        let interest = entry.events & Events::all() | Events::ALWAYS_REPORTED;
        match with_open_scheduler(|scheduler| scheduler.reactor.arm(entry.fd, interest, trigger)) {
            Ok(descriptor) => Ok(Some(Self { descriptor, interest })),
            Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn place(&self) -> Place<'_> {
        self.descriptor.place(self.interest)
    }
}
