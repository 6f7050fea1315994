//! A lock that may be held across waits.

use std::cell::{RefCell, RefMut};
use std::fmt;
use std::ops::{Deref, DerefMut};

use super::semaphore::{Permit, Semaphore};
use crate::coroutine::Reason;
use crate::event_loop::{Cancelled, Site};

/// A value that one coroutine at a time may use, even across waits. If no wait falls within the
/// use, a [`RefCell`] is enough.
///
/// It is not reentrant, and a panic does not poison it.
///
/// ```
/// coloop::run(|| {
///     let words = coloop::sync::Mutex::new(Vec::new());
///     coloop::scope(|scope| {
///         for word in ["tick", "tock"] {
///             let words = &words;
///             scope.spawn(move || {
///                 let mut words = words.lock().unwrap();
///                 words.push(word);
///                 coloop::yield_now();
///                 words.push("and");
///             });
///         }
///     });
///     assert_eq!(words.into_inner(), ["tick", "and", "tock", "and"]);
/// });
/// ```
#[doc(alias = "clsCoMutex")]
pub struct Mutex<T: ?Sized> {
    turn: Semaphore,
    value: RefCell<T>,
}

impl<T> Mutex<T> {
    /// An unlocked mutex.
    pub const fn new(value: T) -> Self {
        Self { turn: Semaphore::new(1), value: RefCell::new(value) }
    }

    /// Takes the value out.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Waits for the lock.
    ///
    /// # Errors
    ///
    /// If the caller is cancelled before it has been given the lock.
    #[inline(always)]
    #[track_caller]
    pub fn lock(&self) -> Result<MutexGuard<'_, T>, Cancelled> {
        Ok(MutexGuard::new(&self.value, self.turn.acquire_at(1, Site::here(Reason::Lock))?))
    }

    /// The lock, if it is free.
    #[inline]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        Some(MutexGuard::new(&self.value, self.turn.try_acquire()?))
    }

    /// The value, which nobody else can be using.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }
}

impl<T: Default> Default for Mutex<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> From<T> for Mutex<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Mutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Mutex").field(&self.try_lock()).finish()
    }
}

/// The use of a [`Mutex`]'s value. Dropping it hands the lock to the next in line.
#[must_use = "dropping the guard unlocks the mutex"]
pub struct MutexGuard<'a, T: ?Sized> {
    value: RefMut<'a, T>,
    _permit: Permit<'a>,
}

impl<'a, T: ?Sized> MutexGuard<'a, T> {
    /// `permit` must keep everyone else from `value`.
    #[inline(always)]
    pub(super) fn new(value: &'a RefCell<T>, permit: Permit<'a>) -> Self {
        Self { value: value.borrow_mut(), _permit: permit }
    }
}

impl<T: ?Sized> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: ?Sized> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for MutexGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}
