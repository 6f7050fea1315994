//! `waitpid` and its kin.
//!
//! A pidfd tells only of the end of one child. So another thread waits with `WNOWAIT`, which takes
//! nothing, and the caller then collects the news.

use std::ffi::c_int;
use std::mem;
use std::ptr::null_mut;
use std::time::Duration;

use libc::{WNOHANG, id_t, idtype_t, pid_t, rusage, siginfo_t};
use nix::errno::Errno;

use super::call::{Outcome, enter, report};
use super::gate::is_open;
use super::offload::offload;
use super::retry::{Obstacle, retry};
use crate::event_loop::Woken;
use crate::task::shield;

hooks! {
    fn wait(status: *mut c_int) -> pid_t {
        if is_open() => wait4(-1, status, 0, null_mut())
    }
    fn waitpid(pid: pid_t, status: *mut c_int, options: c_int) -> pid_t {
        if is_open() => wait4(pid, status, options, null_mut())
    }
    fn wait3(status: *mut c_int, options: c_int, usage: *mut rusage) -> pid_t {
        if is_open() => wait4(-1, status, options, usage)
    }
    fn wait4(pid: pid_t, status: *mut c_int, options: c_int, usage: *mut rusage) -> pid_t {
        if may_wait(options) => Children::of_pid(pid, options)
            .collect(|| real::wait4(pid, status, options | WNOHANG, usage))
    }
    fn waitid(kind: idtype_t, id: id_t, news: *mut siginfo_t, options: c_int) -> c_int {
        if may_wait(options) => collect_news(Children { kind, id, options }, news)
    }
}

/// Only the calling thread can wait with `__WNOTHREAD`.
fn may_wait(options: c_int) -> bool {
    is_open() && options & (WNOHANG | libc::__WNOTHREAD) == 0
}

/// The arguments of `waitid`.
#[derive(Clone, Copy)]
struct Children {
    kind: idtype_t,
    id: id_t,
    options: c_int,
}

impl Children {
    fn of_pid(pid: pid_t, options: c_int) -> Self {
        let (kind, id) = match pid {
            -1 => (libc::P_ALL, 0),
            0 => (libc::P_PGID, rustix::process::getpgrp().as_raw_pid()),
            ..-1 => (libc::P_PGID, pid),
            1.. => (libc::P_PID, pid),
        };
        Self { kind, id: id.unsigned_abs(), options: options | libc::WEXITED }
    }

    /// `attempt` returns a child's id, zero if there is no news yet, or -1.
    fn collect(mut self, attempt: impl Fn() -> pid_t) -> pid_t {
        let attempt = || match Errno::result(attempt())? {
            0 => Err(Errno::EAGAIN),
            child => Ok(child),
        };
        report(enter(|| false, |call| call.begin().and_then(|()| retry(&mut self, attempt))))
    }

    /// Returns the child's id, or zero or -1 as for `collect`.
    ///
    /// # Safety
    ///
    /// `news` must be null or writable.
    unsafe fn ask(self, more_options: c_int, news: *mut siginfo_t) -> pid_t {
        // SAFETY: the caller's promise. The kernel sets the id whenever it succeeds.
        unsafe {
            let mut own: siginfo_t = mem::zeroed();
            let news = if news.is_null() { &raw mut own } else { news };
            match real::waitid(self.kind, self.id, news, self.options | more_options) {
                0 => (*news).si_pid(),
                failure => failure,
            }
        }
    }
}

/// # Safety
///
/// As for `waitid`.
unsafe fn collect_news(children: Children, news: *mut siginfo_t) -> c_int {
    // SAFETY: the caller's promise.
    children.collect(|| unsafe { children.ask(WNOHANG, news) }).min(0)
}

impl Obstacle for Children {
    fn wait(&mut self) -> Outcome<Woken> {
        let children = *self;
        // SAFETY: it passes no pointer.
        let wait = move || Errno::result(unsafe { children.ask(libc::WNOWAIT, null_mut()) });
        match shield(|| offload(wait))? {
            // A non-blocking pidfd.
            Err(Errno::EAGAIN) => Err(Errno::EAGAIN),
            _ => Ok(Woken::Notified),
        }
    }

    fn pause_if_ready(&mut self, _: Duration) -> Option<Outcome<Woken>> {
        None
    }
}
