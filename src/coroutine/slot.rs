//! Room for one value of any type, without an allocation if it is small.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;

type Words = [usize; 4];

/// The slot does not know what it holds, and never drops it.
pub(super) struct Slot(UnsafeCell<MaybeUninit<Words>>);

impl Slot {
    pub(super) const fn empty() -> Self {
        Self(UnsafeCell::new(MaybeUninit::uninit()))
    }

    const fn fits<T>() -> bool {
        size_of::<T>() <= size_of::<Words>() && align_of::<T>() <= align_of::<Words>()
    }

    /// Stores `value`. Whatever the slot held is forgotten.
    #[inline]
    pub(super) fn put<T>(&self, value: T) {
        let place = self.0.get();
        // SAFETY: what is written fits, and no reference into the slot ever exists.
        unsafe {
            if Self::fits::<T>() {
                place.cast::<T>().write(value);
            } else {
                place.cast::<Box<T>>().write(Box::new(value));
            }
        }
    }

    /// # Safety
    ///
    /// The last `put` must have stored a `T`, which must still be valid and not have been taken.
    #[inline]
    pub(super) unsafe fn take<T>(&self) -> T {
        let place = self.0.get();
        // SAFETY: this reads what `put` wrote for the same `T`.
        unsafe {
            if Self::fits::<T>() {
                place.cast::<T>().read()
            } else {
                *place.cast::<Box<T>>().read()
            }
        }
    }
}
