//! `co_poll` and `co_eventloop`. A `stCoEpoll_t *` only names a thread.

use std::ffi::{c_int, c_void};
use std::ops::ControlFlow;

use coloop::hook::from_c;
use libc::{EINVAL, nfds_t, pollfd};

use crate::mistake::{fail, refuse};
use crate::one_thread::this_thread;

export! {
    ["co_get_epoll_ct", "_Z15co_get_epoll_ctv",
     "co_get_curr_thread_env", "_Z22co_get_curr_thread_envv"]
    fn() -> usize { this_thread() }

    ["co_init_curr_thread_env", "_Z23co_init_curr_thread_envv"]
    fn() -> () {
        _ = coloop::EventLoop::current().map_err(|error| fail("co_init_curr_thread_env", error))
    }

    ["co_poll", "_Z7co_pollP11stCoEpoll_tP6pollfdmi"]
    fn(context: usize, fds: *mut pollfd, count: nfds_t, millis: c_int) -> c_int {
        poll(context, fds, count, millis)
    }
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
    // SAFETY: the caller's promise.
    unsafe { coloop::hook::poll_from_c(fds, count, millis) }
}

#[unsafe(export_name = "_Z12co_eventloopP11stCoEpoll_tPFiPvES1_")]
unsafe extern "C-unwind" fn mangled_eventloop(
    context: usize,
    tick: Option<Tick>,
    argument: *mut c_void,
) {
    // SAFETY: the caller keeps the contract in the header.
    unsafe { co_eventloop(context, tick, argument) }
}

/// Between two turns no frame of the runtime is on the stack. So an exception may leave `tick`, and
/// the thread may exit or be cancelled there.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn co_eventloop(
    context: usize,
    tick: Option<Tick>,
    argument: *mut c_void,
) {
    // SAFETY: the caller keeps the contract in the header, and this frame has nothing to drop.
    unsafe {
        loop {
            let mut state = 0;
            pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut state);
            let has_turned = turn_once(context);
            pthread_setcancelstate(state, &mut state);
            if !has_turned || tick.map(|tick| tick(argument)) == Some(-1) {
                return;
            }
            pthread_testcancel();
        }
    }
}

/// Returns whether it has.
extern "C" fn turn_once(context: usize) -> bool {
    check("co_eventloop", context).is_ok()
        && from_c(|| coloop::co_eventloop(|| ControlFlow::Break(())))
            .is_ok_and(|turned| turned.map_err(|error| fail("co_eventloop", error)).is_ok())
}

const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C-unwind" {
    fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
    fn pthread_testcancel();
}
