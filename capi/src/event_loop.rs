//! `co_poll` and `co_eventloop`. A `stCoEpoll_t *` only names a thread.

use std::ffi::{c_int, c_void};
use std::ops::ControlFlow;

use coloop::hook::from_c;
use libc::{EINVAL, nfds_t, pollfd};

use crate::mistake::{call_program, fail, refuse};
use crate::one_thread::this_thread;

export! {
    ["co_get_epoll_ct", "_Z15co_get_epoll_ctv", "co_get_curr_thread_env", "_Z22co_get_curr_thread_envv"]
    fn() -> usize { this_thread() }

    ["co_init_curr_thread_env", "_Z23co_init_curr_thread_envv"]
    fn() -> () { _ = coloop::EventLoop::current().map_err(|error| fail("co_init_curr_thread_env", error)) }

    ["co_poll", "_Z7co_pollP11stCoEpoll_tP6pollfdmi"]
    fn(context: usize, fds: *mut pollfd, count: nfds_t, millis: c_int) -> c_int {
        poll(context, fds, count, millis)
    }

    ["co_eventloop", "_Z12co_eventloopP11stCoEpoll_tPFiPvES1_"]
    fn(context: usize, tick: Option<Tick>, argument: *mut c_void) -> () { _ = run(context, tick, argument) }
}

type Tick = unsafe extern "C-unwind" fn(*mut c_void) -> c_int;

#[inline]
fn check(function: &str, context: usize) -> Result<(), c_int> {
    match context {
        0 => Err(refuse(function, EINVAL, "the loop is null")),
        _ if context != this_thread() => {
            Err(refuse(function, EINVAL, "the loop is another thread's"))
        }
        _ => Ok(()),
    }
}

/// The hook of `poll`, whether or not the caller has hooks on.
///
/// # Safety
///
/// As for `poll`.
unsafe fn poll(context: usize, fds: *mut pollfd, count: nfds_t, millis: c_int) -> c_int {
    if check("co_poll", context).is_err() {
        return -1;
    }
    if fds.is_null() && count > 0 {
        refuse("co_poll", libc::EFAULT, "the array is null");
        return -1;
    }
    let has_hooks = coloop::co_is_enable_sys_hook();
    // SAFETY: the caller's promise, and it has asked to be suspended.
    let ready = unsafe {
        coloop::co_enable_hook_sys();
        libc::poll(fds, count, millis)
    };
    if !has_hooks {
        coloop::co_disable_hook_sys();
    }
    ready
}

/// # Safety
///
/// `tick` must take `argument`.
unsafe fn run(context: usize, tick: Option<Tick>, argument: *mut c_void) -> Result<(), c_int> {
    check("co_eventloop", context)?;
    // SAFETY: the caller's promise.
    let call =
        |tick: Tick| call_program("the callback of co_eventloop", || unsafe { tick(argument) });
    let tick = || {
        if tick.map(call) == Some(-1) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    from_c(|| coloop::co_eventloop(tick))
        .map_err(|_| libc::EIO)?
        .map_err(|error| fail("co_eventloop", error))
}
