//! One hooked call: its way in and out, and what cancellation does to its waits.
//!
//! Code that is written for threads expects socket I/O to fail, and little else. A failed sleep or
//! a failed read of a child's pipe makes std panic. So only some calls are *cancellable*, and the
//! others wait on as if in a shield.

use std::io;
use std::os::fd::RawFd;

use nix::errno::Errno;

use super::boundary::from_c;
use super::gate::set_hooked;
use super::query;
use crate::coroutine::{Panic, Queues, Reason, Running, is_release, may_suspend, with_running};
use crate::event_loop::{
    Cost, Cut, Site, Woken, begin_operation, has_run_out, is_time_to_yield, poll_blocking, spend,
    wait_for_event, wait_or_abandon, watch_for_close,
};
use crate::sys::poll::PollFd;
use crate::sys::{fault, limits};
use crate::task::shield;
use crate::time::Timeout;

pub(super) type Outcome<T> = Result<T, Errno>;

#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    /// Asked only when it matters, since the answer may take system calls.
    is_cancellable: &'a dyn Fn() -> bool,
}

/// Runs the body of a hook. The caller must be able to suspend.
#[inline(always)]
pub(super) fn enter<T>(
    is_cancellable: impl Fn() -> bool,
    body: impl FnOnce(Call<'_>) -> Outcome<T>,
) -> Outcome<T> {
    let call = Call { is_cancellable: &is_cancellable };
    let was_hooked = set_hooked(false);
    let outcome = from_c(
        #[inline(always)]
        || body(call),
    );
    set_hooked(was_hooked);
    outcome.unwrap_or_else(|panic| Err(call.after_unwind(panic)))
}

/// Runs the body of a hook on one descriptor, and returns its count or -1.
#[inline(always)]
pub(super) fn on_any_file(fd: RawFd, body: impl FnOnce(Call<'_>) -> Outcome<usize>) -> isize {
    report(enter(move || query::is_socket(fd), body).map(|count| count as isize))
}

/// What a C function returns for `outcome`.
#[inline(always)]
pub(super) fn report<T: From<i8>>(outcome: Outcome<T>) -> T {
    outcome.unwrap_or_else(|errno| {
        errno.set();
        T::from(-1)
    })
}

/// The outcome of a C function that returns a count.
#[inline(always)]
pub(super) fn counted(result: isize) -> Outcome<usize> {
    usize::try_from(result).map_err(|_| Errno::last())
}

/// For a failure of the runtime itself. The code is all that C can be told.
#[cold]
pub(super) fn errno_of(error: io::Error) -> Errno {
    tracing::warn!("a hooked call fails: {error}");
    limits::os_code(&error).map_or(Errno::EINVAL, Errno::from_raw)
}

#[inline(always)]
fn in_time(woken: Woken, timeout: Timeout) -> Woken {
    if has_run_out(timeout) { Woken::TimedOut } else { woken }
}

impl Call<'_> {
    /// Lets others run if the caller has had its share, and fails if it is cancelled.
    pub(super) fn begin(self) -> Outcome<()> {
        if self.is_due_to_make_way() { self.make_way() } else { Ok(()) }
    }

    /// The first half of `begin`.
    #[inline(always)]
    pub(super) fn is_due_to_make_way(self) -> bool {
        is_time_to_yield(Cost::SystemCall)
            || with_running(|running| running.is_some_and(|me| me.is_cancelled()))
    }

    #[cold]
    pub(super) fn make_way(self) -> Outcome<()> {
        if (self.is_cancellable)() {
            return begin_operation(Cost::Unknown).map_err(|_| Errno::ECANCELED);
        }
        spend(Cost::Unknown);
        Ok(())
    }

    /// Waits in `queues`, which stand for `entries`.
    #[inline(always)]
    pub(super) fn wait(
        self,
        queues: impl Queues,
        entries: &[PollFd],
        timeout: &mut Timeout,
    ) -> Outcome<Woken> {
        let reason = if entries.is_empty() { Reason::Time } else { Reason::Descriptor };
        match wait_or_abandon(queues, timeout, Site::here(reason), |_| ()) {
            Ok(woken) => Ok(woken),
            Err(cut) => self.after_cut(cut, entries, timeout),
        }
        .map(|woken| in_time(woken, *timeout))
    }

    pub(super) fn wait_for_any(self, entries: &[PollFd], timeout: &mut Timeout) -> Outcome<Woken> {
        let mut open = entries.iter().filter(|entry| entry.fd >= 0);
        open.try_for_each(|entry| watch_for_close(entry.fd)).map_err(errno_of)?;
        wait_for_event(entries, timeout, Site::here(Reason::Descriptor))
            .map_err(errno_of)?
            .or_else(|cut| self.after_cut(cut, entries, timeout))
            .map(|woken| in_time(woken, *timeout))
    }

    #[cold]
    #[inline(never)]
    fn after_cut(self, cut: Cut, entries: &[PollFd], timeout: &mut Timeout) -> Outcome<Woken> {
        if (self.is_cancellable)() {
            cut.blame();
            return Err(Errno::ECANCELED);
        }
        if !may_suspend() {
            let ready = poll_blocking(&mut entries.to_vec(), timeout.stamp()).map_err(errno_of)?;
            return Ok(if ready == 0 { Woken::TimedOut } else { Woken::Notified });
        }
        let woken = shield(|| wait_for_event(entries, timeout, Site::here(Reason::Descriptor)));
        Ok(woken.map_err(errno_of)?.unwrap_or(Woken::Notified))
    }

    /// A coroutine that has been dropped cannot be unwound through its caller. It has to return.
    #[cold]
    fn after_unwind(self, panic: Panic) -> Errno {
        if !is_release(&*panic) {
            fault::abort_with(b"coloop: a panic cannot leave a hooked call\n");
        }
        if !(self.is_cancellable)() {
            set_hooked(false);
            with_running(|running| running.map(Running::leak));
        }
        Errno::ECANCELED
    }
}
