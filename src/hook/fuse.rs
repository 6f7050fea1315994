//! Making a blocking call that cannot be told not to block.
//!
//! `accept`, `sendfile`, `splice`, and reads and writes of FIFOs and terminals have no flag for
//! that. Setting `O_NONBLOCK` for a moment would fail the calls of other threads and processes that
//! share the file. Polling first is not enough, since one of them may be quicker. io_uring could do
//! it, but containers refuse it. So a timer interrupts the call if it does block.

use std::ffi::c_int;
use std::{mem, ptr};

use nix::errno::Errno;

use super::call::Outcome;

const FIRST_NANOS: i64 = 100_000;
/// In case the first comes before the call has begun. Under a tracer, a signal takes a while.
const AGAIN_NANOS: i64 = 1_000_000;

/// Returns `EAGAIN` if `call` is interrupted with nothing done.
pub(super) fn with_fuse<T>(call: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    let _fuse = Fuse::light()?;
    call().map_err(|errno| if errno == Errno::EINTR { Errno::EAGAIN } else { errno })
}

struct Fuse {
    timer: libc::timer_t,
    /// The signal, if the thread had blocked it.
    to_block: Option<libc::sigset_t>,
}

impl Fuse {
    /// It keeps nothing from call to call, so no `fork` and no reset of all signals can break it.
    fn light() -> Outcome<Self> {
        extern "C" fn interrupt(_: c_int) {}
        // The Java runtime interrupts blocking calls with the same one.
        let signal = libc::SIGRTMAX() - 2;
        let nanos = |tv_nsec| libc::timespec { tv_sec: 0, tv_nsec };
        let times =
            libc::itimerspec { it_value: nanos(FIRST_NANOS), it_interval: nanos(AGAIN_NANOS) };

        // SAFETY: zero is a valid value of each struct, every pointer is to a local, and the
        // handler does nothing.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = interrupt as extern "C" fn(c_int) as libc::sighandler_t;
            Errno::result(libc::sigaction(signal, &action, ptr::null_mut()))?;

            let (mut event, mut timer): (libc::sigevent, _) = (mem::zeroed(), ptr::null_mut());
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal);
            event.sigev_notify_thread_id = libc::gettid();
            // Its own code for `RLIMIT_SIGPENDING` is `EAGAIN`, which would pass for a timeout.
            Errno::result(libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer))
                .map_err(|_| Errno::ENOMEM)?;

            let (mut only, mut before) = (mem::zeroed(), mem::zeroed());
            libc::sigaddset(&mut only, signal);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, &mut before);
            let fuse =
                Self { timer, to_block: (libc::sigismember(&before, signal) == 1).then_some(only) };
            Errno::result(libc::timer_settime(timer, 0, &times, ptr::null_mut()))?;
            Ok(fuse)
        }
    }
}

impl Drop for Fuse {
    fn drop(&mut self) {
        // SAFETY: the timer is ours. A last signal is delivered before `timer_delete` returns.
        unsafe {
            libc::timer_delete(self.timer);
            if let Some(only) = &self.to_block {
                libc::pthread_sigmask(libc::SIG_BLOCK, only, ptr::null_mut());
            }
        }
    }
}
