//! A condition or a mutex as C holds it: any thread may use it, but one at a time.
//!
//! The handle is the address of a slot, under a serial number. Slots are reused and never freed, so
//! a handle that has been freed is refused.

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::ptr;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use crate::mistake::refuse;

/// Linux gives a process no higher address unless it asks for one.
const SERIAL_SHIFT: u32 = 48;

#[repr(C)]
struct Slot<T> {
    /// The one that is valid, or once that is freed, the next.
    handle: AtomicUsize,
    /// Whose coroutines have used it last.
    thread: AtomicUsize,
    /// Each coroutine that waits has a count too. So C can free it as soon as they have been woken.
    value: UnsafeCell<Option<Rc<T>>>,
}

/// The addresses of the vacant slots, whose layout is the same for any `T`. In the child of a fork
/// the lock may be held for ever, and then slots are not reused.
fn vacant_slots() -> Option<MutexGuard<'static, Vec<usize>>> {
    static VACANT: Mutex<Vec<usize>> = Mutex::new(Vec::new());
    (0..1000).find_map(|_| VACANT.try_lock().ok())
}

/// Differs between any two live threads.
#[inline(always)]
pub(crate) fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| ptr::from_ref(mark).addr())
}

#[repr(transparent)]
pub(crate) struct OneThread<T>(usize, PhantomData<T>);

impl<T: 'static> OneThread<T> {
    pub(crate) const NULL: Self = Self(0, PhantomData);

    pub(crate) fn allocate(value: T) -> Self {
        let vacant = vacant_slots().and_then(|mut slots| slots.pop());
        let address = vacant.unwrap_or_else(|| {
            let slot = Slot::<T> { handle: 0.into(), thread: 0.into(), value: None.into() };
            let slot = Box::leak(Box::new(slot));
            let address = ptr::from_mut(slot).expose_provenance();
            slot.handle.store(address, Relaxed);
            address
        });
        // SAFETY: it is the address of a slot, and nobody else has its next handle.
        unsafe {
            let slot = Self(address, PhantomData).slot();
            *slot.value.get() = Some(Rc::new(value));
            Self(slot.handle.load(Relaxed), PhantomData)
        }
    }

    /// A count for the caller, or the code of the mistake that `function` is to report.
    ///
    /// # Safety
    ///
    /// It must be null or from `allocate`. No other thread may be using it at this very moment.
    #[inline(always)]
    pub(crate) unsafe fn claim(&self, function: &str) -> Result<Rc<T>, c_int> {
        if self.0 == 0 {
            return Err(refuse(function, libc::EINVAL, "the argument is null"));
        }
        // SAFETY: the caller's promise. The value is touched only under the valid handle.
        let (slot, value) = unsafe {
            let slot = self.slot();
            (slot, if slot.handle.load(Relaxed) == self.0 { &*slot.value.get() } else { &None })
        };
        let Some(value) = value else {
            return Err(refuse(function, libc::EINVAL, "the argument has been freed"));
        };
        if slot.thread.load(Relaxed) != this_thread() {
            if Rc::strong_count(value) > 1 {
                return Err(refuse(function, libc::EPERM, "another thread's coroutines use it"));
            }
            slot.thread.store(this_thread(), Relaxed);
        }
        Ok(Rc::clone(value))
    }

    /// # Safety
    ///
    /// `claim` must just have succeeded.
    pub(crate) unsafe fn free(self) {
        // SAFETY: the caller's promise.
        let slot = unsafe {
            *self.slot().value.get() = None;
            self.slot()
        };
        slot.handle.store(self.0.wrapping_add(1 << SERIAL_SHIFT), Relaxed);
        if let Some(mut slots) = vacant_slots() {
            slots.push(ptr::from_ref(slot).addr());
        }
    }

    /// # Safety
    ///
    /// It must be from `allocate`.
    #[inline(always)]
    unsafe fn slot(&self) -> &'static Slot<T> {
        // SAFETY: the caller's promise, and slots are never freed.
        unsafe { &*ptr::with_exposed_provenance(self.0 & ((1 << SERIAL_SHIFT) - 1)) }
    }
}
