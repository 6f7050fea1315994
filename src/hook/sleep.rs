//! Sleeping and yielding.

use std::ffi::{c_int, c_uint};
use std::ptr::null_mut;
use std::time::Duration;

use libc::{clockid_t, timespec, useconds_t};

use super::call::{Call, Outcome, enter, report};
use super::gate::is_open;
use crate::event_loop::{Woken, yield_now};
use crate::time::{Moment, Timeout};

// glibc's `sleep` and `usleep` do not go through `nanosleep`.
hooks! {
    fn sleep(seconds: c_uint) -> c_uint {
        if is_open() => { sleep_for(Duration::from_secs(seconds.into())); 0 }
    }
    fn usleep(micros: useconds_t) -> c_int {
        if is_open() => sleep_for(Duration::from_micros(micros.into()))
    }
    fn nanosleep(time: *const timespec, left: *mut timespec) -> c_int {
        if is_open() && is_valid(time.as_ref())
            => sleep_for(duration_of(&*time).unwrap_or_default())
    }
    fn clock_nanosleep(
        clock: clockid_t, flags: c_int, time: *const timespec, left: *mut timespec,
    ) -> c_int {
        if is_open() && is_valid(time.as_ref()) && can_sleep_on(clock) => {
            let time = duration_of(&*time).unwrap_or_default();
            sleep_on(clock, flags & libc::TIMER_ABSTIME != 0, time)
        }
    }
    fn sched_yield() -> c_int {
        if is_open() => sleep_for(Duration::ZERO)
    }
}

/// How long it may take to notice that a clock has been set.
const LONGEST_UNCHECKED: Duration = Duration::from_secs(1);

/// `None` if the kernel would refuse `time`.
pub(super) fn duration_of(time: &timespec) -> Option<Duration> {
    let nanos = time.tv_nsec.try_into().ok().filter(|&nanos| nanos < 1_000_000_000)?;
    Some(Duration::new(time.tv_sec.try_into().ok()?, nanos))
}

fn is_valid(time: Option<&timespec>) -> bool {
    time.and_then(duration_of).is_some()
}

fn can_sleep_on(clock: clockid_t) -> bool {
    let past = timespec { tv_sec: 0, tv_nsec: 1 };
    // SAFETY: `past` is readable, and an absolute sleep writes nothing.
    let try_it = || unsafe { real::clock_nanosleep(clock, libc::TIMER_ABSTIME, &past, null_mut()) };
    matches!(clock, libc::CLOCK_MONOTONIC | libc::CLOCK_REALTIME) || try_it() == 0
}

fn sleep_for(time: Duration) -> c_int {
    report(enter(|| false, |call| pause(call, time)).map(|()| 0))
}

/// Returns an error code, and leaves `errno` alone.
fn sleep_on(clock: clockid_t, is_absolute: bool, time: Duration) -> c_int {
    let now = || Ok(Duration::from(nix::time::clock_gettime(clock.into())?));
    let slept = enter(
        || false,
        |call| {
            if !is_absolute && matches!(clock, libc::CLOCK_MONOTONIC | libc::CLOCK_REALTIME) {
                return pause(call, time);
            }
            let end = if is_absolute { time } else { time.saturating_add(now()?) };
            let longest =
                if clock == libc::CLOCK_MONOTONIC { Duration::MAX } else { LONGEST_UNCHECKED };
            loop {
                pause(call, end.saturating_sub(now()?).min(longest))?;
                if now()? >= end {
                    return Ok(());
                }
            }
        },
    );
    slept.map_or_else(|errno| errno as c_int, |()| 0)
}

fn pause(call: Call<'_>, time: Duration) -> Outcome<()> {
    if time.is_zero() {
        yield_now();
        return Ok(());
    }
    let mut timeout = Timeout::At(Moment::now().plus(time));
    while call.wait((), &[], &mut timeout)? != Woken::TimedOut {}
    Ok(())
}
