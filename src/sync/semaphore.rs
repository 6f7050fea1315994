//! Counted permits. The locks are made of these.

use std::cell::Cell;
use std::rc::Rc;
use std::{fmt, mem};

use crate::coroutine::{Reason, WaitQueue};
use crate::event_loop::{Cancelled, Cost, Site, begin_operation, wait_or_abandon};
use crate::time::Timeout;

/// A number of permits, which coroutines queue for.
///
/// A waiter that wants more than there are holds up all those behind it.
///
/// ```
/// use std::rc::Rc;
///
/// coloop::run(|| {
///     let at_most_two = Rc::new(coloop::sync::Semaphore::new(2));
///     for _ in 0..10 {
///         let permit = at_most_two.acquire_owned()?;
///         coloop::spawn(move || drop(permit));
///     }
///     at_most_two.acquire_many(2).map(drop)
/// })?;
/// # Ok::<(), coloop::Cancelled>(())
/// ```
pub struct Semaphore {
    available: Cell<usize>,
    /// Their tokens are the numbers of permits that they want.
    waiters: WaitQueue,
}

impl Semaphore {
    /// One that starts with `permits`.
    pub const fn new(permits: usize) -> Self {
        Self { available: Cell::new(permits), waiters: WaitQueue::new() }
    }

    /// Waits for a permit.
    ///
    /// # Errors
    ///
    /// If the caller is cancelled before it has been given one.
    #[inline(always)]
    #[track_caller]
    pub fn acquire(&self) -> Result<Permit<'_>, Cancelled> {
        self.acquire_many(1)
    }

    /// Waits for `count` permits, which it takes all at once.
    ///
    /// # Errors
    ///
    /// If the caller is cancelled before it has been given them.
    #[inline(always)]
    #[track_caller]
    pub fn acquire_many(&self, count: u32) -> Result<Permit<'_>, Cancelled> {
        self.acquire_at(count, Site::here(Reason::Semaphore))
    }

    /// As [`acquire`](Self::acquire), for a permit that can move into a task.
    ///
    /// # Errors
    ///
    /// If the caller is cancelled before it has been given one.
    #[inline(always)]
    #[track_caller]
    pub fn acquire_owned(self: &Rc<Self>) -> Result<OwnedPermit, Cancelled> {
        self.acquire()?.forget();
        Ok(OwnedPermit(Rc::clone(self)))
    }

    /// A permit, if one is available and nobody waits.
    #[inline]
    pub fn try_acquire(&self) -> Option<Permit<'_>> {
        self.try_acquire_many(1)
    }

    /// As [`try_acquire`](Self::try_acquire), for a permit that can move into a task.
    #[inline]
    pub fn try_acquire_owned(self: &Rc<Self>) -> Option<OwnedPermit> {
        self.try_acquire()?.forget();
        Some(OwnedPermit(Rc::clone(self)))
    }

    /// `count` permits, if they are available and nobody waits.
    #[inline(always)]
    pub fn try_acquire_many(&self, count: u32) -> Option<Permit<'_>> {
        let left = self.available.get().checked_sub(count as usize)?;
        self.waiters.first_token().is_none().then(|| {
            self.available.set(left);
            Permit { semaphore: self, count }
        })
    }

    /// Adds `count` permits, and serves the waiters that they are enough for.
    ///
    /// # Panics
    ///
    /// If more than `usize::MAX` would be available.
    #[inline(always)]
    pub fn add_permits(&self, count: usize) {
        let available = self.available.get().checked_add(count);
        self.available.set(available.expect("a semaphore has at most usize::MAX permits"));
        if !self.waiters.is_empty() {
            self.serve_waiters();
        }
    }

    /// How many permits nobody holds.
    #[inline]
    pub fn available_permits(&self) -> usize {
        self.available.get()
    }

    #[inline(always)]
    pub(super) fn acquire_at(&self, count: u32, site: Site) -> Result<Permit<'_>, Cancelled> {
        begin_operation(Cost::Memory)?;
        if let Some(permit) = self.try_acquire_many(count) {
            return Ok(permit);
        }
        // A waiter that goes without its permits may have held up others that want fewer.
        let leave =
            move |granted: Option<usize>| self.add_permits(granted.map_or(0, |_| count as usize));
        let place = self.waiters.place_with(count);
        if let Err(cut) = wait_or_abandon(place, &mut Timeout::Never, site, leave) {
            self.serve_waiters();
            return Err(cut.blame());
        }
        Ok(Permit { semaphore: self, count })
    }

    #[inline]
    fn serve_waiters(&self) {
        while let Some(wanted) = self.waiters.first_token()
            && let Some(left) = self.available.get().checked_sub(wanted as usize)
        {
            self.available.set(left);
            self.waiters.grant_first();
        }
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Semaphore").field("available", &self.available.get()).finish()
    }
}

/// Permits of a [`Semaphore`]. Dropping it gives them back.
#[derive(Debug)]
#[must_use = "dropping a permit gives it back"]
pub struct Permit<'a> {
    semaphore: &'a Semaphore,
    count: u32,
}

impl Permit<'_> {
    /// Uses the permits up, so that they are not given back.
    #[inline]
    pub fn forget(self) {
        mem::forget(self);
    }
}

impl Drop for Permit<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.semaphore.add_permits(self.count as usize);
    }
}

/// One permit of a [`Semaphore`], which it keeps alive. Dropping it gives the permit back.
#[derive(Debug)]
#[must_use = "dropping a permit gives it back"]
pub struct OwnedPermit(Rc<Semaphore>);

impl Drop for OwnedPermit {
    #[inline]
    fn drop(&mut self) {
        self.0.add_permits(1);
    }
}
