//! Try, wait, retry: what every hook of a blocking call comes down to.

use std::time::Duration;

use nix::errno::Errno;

use super::call::{Call, Outcome};
use crate::event_loop::Woken;
use crate::time::{Moment, Timeout};

const LONGEST_PAUSE: Duration = Duration::from_millis(32);

/// What keeps a call from completing.
pub(super) trait Obstacle {
    /// Waits until another attempt is worth making, or the call has timed out. `EAGAIN` means that
    /// the call was never meant to wait.
    fn wait(&mut self) -> Outcome<Woken>;

    /// If so, the first attempt is saved.
    #[inline(always)]
    fn is_known_to_block(&self) -> bool {
        false
    }

    /// If `wait` would return at once, waits for `pause` instead.
    fn pause_if_ready(&mut self, pause: Duration) -> Option<Outcome<Woken>>;
}

/// Repeats `attempt`, which must not block, until it returns anything but `EAGAIN`. That remains
/// the result only if the call is non-blocking or has timed out.
///
/// Sometimes a descriptor polls as ready and the call still cannot go on: a Unix socket whose peer
/// has no room, an eventfd that cannot take so large a value, a peek at more than has come. The
/// kernel has no event for those, so they are retried after pauses that grow.
#[inline(always)]
pub(super) fn retry<T>(
    obstacle: &mut impl Obstacle,
    mut attempt: impl FnMut() -> Outcome<T>,
) -> Outcome<T> {
    let (mut woken, mut pause) = (None, Duration::ZERO);
    loop {
        if woken.is_some() || !obstacle.is_known_to_block() {
            match attempt() {
                Err(Errno::EAGAIN) if woken != Some(Woken::TimedOut) => {}
                outcome => return outcome,
            }
        }
        woken = Some(match woken.and_then(|_| back_off(obstacle, &mut pause)) {
            Some(outcome) => outcome?,
            None => obstacle.wait()?,
        });
    }
}

#[cold]
#[inline(never)]
fn back_off(obstacle: &mut impl Obstacle, pause: &mut Duration) -> Option<Outcome<Woken>> {
    let outcome = obstacle.pause_if_ready(*pause);
    let longer = (*pause * 2).clamp(Duration::from_millis(1), LONGEST_PAUSE);
    *pause = if outcome.is_some() { longer } else { Duration::ZERO };
    outcome
}

/// Waits for `pause`, unless `timeout` passes first.
pub(super) fn pause_within(
    call: Call<'_>,
    pause: Duration,
    timeout: &mut Timeout,
) -> Outcome<Woken> {
    if pause.is_zero() {
        // It may only just have become ready.
        return Ok(Woken::Notified);
    }
    wait_within(Some(pause), timeout, |timeout| call.wait((), &[], timeout))
}

/// Calls `wait` with `timeout`, or with a shorter one whose end is no reason to give up.
pub(super) fn wait_within(
    longest: Option<Duration>,
    timeout: &mut Timeout,
    wait: impl FnOnce(&mut Timeout) -> Outcome<Woken>,
) -> Outcome<Woken> {
    let end = longest.map(|longest| Moment::now().plus(longest));
    match end.filter(|&end| timeout.stamp().is_none_or(|deadline| end < deadline)) {
        Some(end) => wait(&mut Timeout::At(end)).map(|_| Woken::Notified),
        None => wait(timeout),
    }
}
