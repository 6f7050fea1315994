//! A condition or a mutex as C holds it: any thread may use it, but one at a time.

use std::ffi::c_int;
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::mistake::refuse;

/// C has one count of it, and each coroutine that waits has another. So it can be freed as soon as
/// the last of them has been woken.
pub(crate) struct OneThread<T> {
    pub(crate) value: T,
    /// Whose coroutines have waited last.
    thread: AtomicUsize,
}

/// Differs between any two live threads.
#[inline(always)]
pub(crate) fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| ptr::from_ref(mark).addr())
}

impl<T> OneThread<T> {
    pub(crate) fn allocate(value: T) -> *const Self {
        Rc::into_raw(Rc::new(Self { value, thread: AtomicUsize::new(0) }))
    }

    /// A count for the caller, or the code of the mistake that `function` is to report.
    ///
    /// # Safety
    ///
    /// `pointer` must be null, or from `allocate` and not freed. No other thread may be using it at
    /// this very moment.
    #[inline(always)]
    pub(crate) unsafe fn claim(pointer: *const Self, function: &str) -> Result<Rc<Self>, c_int> {
        if pointer.is_null() {
            return Err(refuse(function, libc::EINVAL, "the argument is null"));
        }
        // SAFETY: the caller's promise. The count stays C's.
        let own = std::mem::ManuallyDrop::new(unsafe { Rc::from_raw(pointer) });
        if own.thread.load(Relaxed) != this_thread() {
            if Rc::strong_count(&own) > 1 {
                return Err(refuse(
                    function,
                    libc::EPERM,
                    "coroutines of another thread are using it",
                ));
            }
            own.thread.store(this_thread(), Relaxed);
        }
        Ok(Rc::clone(&own))
    }

    /// Gives up C's count.
    ///
    /// # Safety
    ///
    /// C must not use it again.
    pub(crate) unsafe fn free(self: Rc<Self>) {
        // SAFETY: the caller's promise, and `self` is another count.
        unsafe { Rc::decrement_strong_count(Rc::as_ptr(&self)) };
    }
}
