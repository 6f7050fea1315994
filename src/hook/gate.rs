//! Whether a call is ours to handle.

use std::cell::Cell;
use std::sync::Once;

use crate::coroutine::with_running;
use crate::sys::fork::in_each_child;

thread_local! {
    static IN_SIGNAL_HANDLER: Cell<bool> = const { Cell::new(false) };
}

/// Has the C library's blocking calls suspend the calling coroutine instead of its thread, until it
/// ends or calls [`co_disable_hook_sys`]. No other coroutine is affected, not even its children.
/// Outside a coroutine this does nothing.
///
/// # Safety
///
/// Every call that could block a thread may now let other coroutines run, in code that was written
/// for threads. So the coroutine must not make one while it
///
/// - uses a thread-local, through a reference or as state that it will come back to;
/// - holds a lock that lets its own thread in again, or that another coroutine may want. The second
///   is only a deadlock;
/// - is inside the global allocator, or a `tracing` subscriber that coloop has called.
///
/// Calls on regular files and on non-blocking descriptors, and writes to the standard output and
/// error, never suspend.
pub unsafe fn co_enable_hook_sys() {
    static FORK_HANDLER: Once = Once::new();
    // A thread that forks is alone in the child, so a hook there must not run the others.
    extern "C" fn in_child() {
        co_disable_hook_sys();
    }
    in_each_child(&FORK_HANDLER, in_child);
    set_hooked(true);
}

/// Undoes [`co_enable_hook_sys`] for the calling coroutine.
pub fn co_disable_hook_sys() {
    set_hooked(false);
}

/// Whether the caller is a coroutine that has hooks on.
#[inline]
pub fn co_is_enable_sys_hook() -> bool {
    with_running(|running| running.is_some_and(|me| me.is_hooked.get()))
}

/// Returns what it was before.
#[inline(always)]
pub(super) fn set_hooked(is_hooked: bool) -> bool {
    with_running(|running| running.is_some_and(|me| me.is_hooked.replace(is_hooked)))
}

/// Async-signal-safe.
#[inline(always)]
pub(super) fn is_open() -> bool {
    with_running(
        #[inline(always)]
        |running| {
            running.is_some_and(|me| me.is_hooked.get() && me.is_on_own_stack())
                && !is_in_signal_handler()
        },
    )
}

/// As `is_open`, if the caller had hooks on.
pub(super) fn could_open() -> bool {
    with_running(|running| running.is_some_and(|me| me.is_on_own_stack()))
        && !is_in_signal_handler()
}

/// If so, the interrupted code may be halfway through anything, the runtime included.
#[inline(always)]
pub(super) fn is_in_signal_handler() -> bool {
    IN_SIGNAL_HANDLER.get()
}

/// Returns what it was before.
#[inline(always)]
pub(super) fn set_in_signal_handler(is_inside: bool) -> bool {
    IN_SIGNAL_HANDLER.replace(is_inside)
}
