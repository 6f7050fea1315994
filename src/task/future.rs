//! Waiting for a future.

use std::pin::{Pin, pin};
use std::task::Context;

use crate::coroutine::{Reason, with_running};
use crate::event_loop::{Cancelled, Site, wait_for_waker};

/// Waits for `future`, and suspends only the calling coroutine meanwhile. Any thread may wake it.
///
/// This is an executor and no more: a future that needs the timers or sockets of another runtime
/// needs that runtime to be running. Channels and the join handles of tokio need nothing, unless
/// the loop itself is `run` inside tokio's `block_on`, as under `#[tokio::main]`. There tokio stops
/// them after 128 operations until its task yields, so wrap them in `tokio::task::unconstrained`.
///
/// Outside a coroutine it blocks the thread, and turns the event loop if that has anything to do.
/// A callback cannot turn the loop, so there a future that needs one of its tasks never ends.
///
/// # Errors
///
/// If the caller is cancelled first. The future is then dropped; pass `&mut future` to keep it.
///
/// # Examples
///
/// ```
/// let (sender, receiver) = tokio::sync::oneshot::channel();
/// std::thread::spawn(move || sender.send("from a thread"));
/// let answer = coloop::run(|| coloop::block_on(receiver))?;
/// assert_eq!(answer, Ok("from a thread"));
/// # Ok::<(), coloop::Cancelled>(())
/// ```
#[doc(alias = "await")]
#[inline]
#[track_caller]
pub fn block_on<F: IntoFuture>(future: F) -> Result<F::Output, Cancelled> {
    let (site, future) = (Site::here(Reason::Future), future.into_future());
    let (mut boxed, mut on_stack) = (None, pin!(None));
    // Frames on a shared stack are moved while they are suspended.
    let mut future: Pin<&mut F::IntoFuture> =
        if with_running(|running| running.is_some_and(|me| me.is_on_shared_stack())) {
            boxed.insert(Box::pin(future)).as_mut()
        } else {
            on_stack.set(Some(future));
            on_stack.as_pin_mut().expect("it has just been set")
        };
    wait_for_waker(site, |waker| future.as_mut().poll(&mut Context::from_waker(waker)))
}
