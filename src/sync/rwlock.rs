//! A lock for many readers or one writer.

use std::cell::{Ref, RefCell};
use std::fmt;
use std::ops::Deref;

use super::mutex::MutexGuard;
use super::semaphore::{Permit, Semaphore};
use crate::coroutine::Reason;
use crate::event_loop::{Cancelled, Site};

/// A reader takes one permit, and a writer takes them all.
const ALL: u32 = u32::MAX;

/// A value that many coroutines may read, or one may write, even across waits.
///
/// Readers that come after a waiting writer wait behind it, so a coroutine that reads twice at once
/// can deadlock. A panic does not poison it.
///
/// ```
/// coloop::run(|| {
///     let lock = coloop::sync::RwLock::new(1);
///     let (first, second) = (lock.read()?, lock.read()?);
///     assert!(lock.try_write().is_none());
///     drop((first, second));
///     *lock.write()? += 1;
///     assert_eq!(*lock.read()?, 2);
///     Ok::<(), coloop::Cancelled>(())
/// })?;
/// # Ok::<(), coloop::Cancelled>(())
/// ```
pub struct RwLock<T: ?Sized> {
    permits: Semaphore,
    value: RefCell<T>,
}

impl<T> RwLock<T> {
    /// An unlocked lock.
    pub const fn new(value: T) -> Self {
        Self { permits: Semaphore::new(ALL as usize), value: RefCell::new(value) }
    }

    /// Takes the value out.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> RwLock<T> {
    /// Waits until every writer that came earlier is done.
    ///
    /// # Errors
    ///
    /// If the caller is cancelled before it has been given the lock.
    #[inline(always)]
    #[track_caller]
    pub fn read(&self) -> Result<RwLockReadGuard<'_, T>, Cancelled> {
        Ok(self.read_guard(self.permits.acquire_at(1, Site::here(Reason::Lock))?))
    }

    /// Waits until everyone who came earlier is done.
    ///
    /// # Errors
    ///
    /// If the caller is cancelled before it has been given the lock.
    #[inline(always)]
    #[track_caller]
    pub fn write(&self) -> Result<RwLockWriteGuard<'_, T>, Cancelled> {
        Ok(MutexGuard::new(&self.value, self.permits.acquire_at(ALL, Site::here(Reason::Lock))?))
    }

    /// As [`read`](Self::read), if no writer has the lock or waits for it.
    #[inline]
    pub fn try_read(&self) -> Option<RwLockReadGuard<'_, T>> {
        Some(self.read_guard(self.permits.try_acquire()?))
    }

    /// As [`write`](Self::write), if the lock is free.
    #[inline]
    pub fn try_write(&self) -> Option<RwLockWriteGuard<'_, T>> {
        Some(MutexGuard::new(&self.value, self.permits.try_acquire_many(ALL)?))
    }

    /// The value, which nobody else can be using.
    pub fn get_mut(&mut self) -> &mut T {
        self.value.get_mut()
    }

    #[inline(always)]
    fn read_guard<'a>(&'a self, permit: Permit<'a>) -> RwLockReadGuard<'a, T> {
        RwLockReadGuard { value: self.value.borrow(), _permit: permit }
    }
}

impl<T: Default> Default for RwLock<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> From<T> for RwLock<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for RwLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RwLock").field(&self.try_read()).finish()
    }
}

/// The right to read an [`RwLock`]'s value, until it is dropped.
#[must_use = "dropping the guard unlocks the lock"]
pub struct RwLockReadGuard<'a, T: ?Sized> {
    value: Ref<'a, T>,
    _permit: Permit<'a>,
}

impl<T: ?Sized> Deref for RwLockReadGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for RwLockReadGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}

/// The right to write an [`RwLock`]'s value, until it is dropped.
pub type RwLockWriteGuard<'a, T> = MutexGuard<'a, T>;
