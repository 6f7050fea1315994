//! Tasks that borrow from their parent.
//!
//! It is sound because `scope` neither returns nor unwinds while a child has frames or a closure.
//! It waits for the children if it can, and unwinds them if it cannot wait. If a child can be
//! neither waited for nor unwound, `scope` never ends.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Deref;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::{fmt, io};

use super::builder::{Builder, cannot_spawn};
use super::join::{JoinError, JoinHandle};
use super::shield::shield;
use crate::coroutine::{self, Driver, Family, Panic, Reason, Record, Running, with_running};
use crate::event_loop::{self, Site, in_region, wait};
use crate::time::Timeout;

/// Calls `f` with a [`Scope`] to spawn tasks that borrow, and returns when they have all ended.
///
/// Whatever cancels the call of `scope` cancels the children too, and `scope` still waits for them.
/// If the caller is unwound instead, because its [`Coroutine`](crate::Coroutine) is dropped, so
/// are they. In a destructor during a panic, where nothing can wait, they are dropped unstarted.
///
/// # Panics
///
/// A panic in `f` or in a child cancels `f` and all the children. When they have ended, the first
/// panic of a child continues in the caller, unless [`join`](ScopedJoinHandle::join) has returned
/// it; failing that, the panic of `f`.
///
/// Also on a [shared stack](crate::SharedStacks), whose frames cannot be lent, and in a callback of
/// the loop.
///
/// # Examples
///
/// ```
/// coloop::run(|| {
///     let mut numbers = [1, 2, 3, 4];
///     coloop::scope(|scope| {
///         for half in numbers.chunks_mut(2) {
///             scope.spawn(move || half.reverse());
///         }
///     });
///     assert_eq!(numbers, [2, 1, 4, 3]);
/// });
/// ```
///
/// A child may outlive `f`, so it cannot borrow what `f` owns:
///
/// ```compile_fail,E0373
/// coloop::scope(|scope| {
///     let local = 1;
///     scope.spawn(|| local + 1);
/// });
/// ```
#[track_caller]
pub fn scope<'env, T>(f: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> T) -> T {
    let site = Site::here(Reason::Scope);
    with_running(|running| running.map(assert_can_lend));
    let ((value, panic), _) = in_region(|entered| {
        let family = entered.record.found_family(entered.region);
        let scope = Scope { family, _scope: PhantomData, _env: PhantomData };
        let (value, panic) = match panic::catch_unwind(AssertUnwindSafe(|| f(&scope))) {
            Ok(value) => (Some(value), None),
            Err(panic) => (None, Some(panic)),
        };
        (value, close(&scope.family, entered.record, panic, site))
    });
    match panic {
        Some(panic) => {
            drop(value);
            panic::resume_unwind(panic)
        }
        None => value.expect("it has not panicked"),
    }
}

fn assert_can_lend(me: Running<'_>) {
    assert!(
        !me.is_on_shared_stack(),
        "scope cannot lend from a shared stack, whose frames move: use spawn, or a private stack"
    );
    me.assert_own_stack();
}

/// Ends every child, and returns the panic that the scope has to end with.
fn close(family: &Family, parent: &Record, panic: Option<Panic>, site: Site) -> Option<Panic> {
    let mut panics = Vec::from_iter(panic);
    if !panics.is_empty() {
        family.region().cancel();
    }
    if !panics.iter().any(|panic| coroutine::is_release(&**panic)) {
        let join_all = || {
            let place = family.parent.place();
            while family.len() > 0 && wait(place, &mut Timeout::Never, site).is_ok() {}
        };
        panics.extend(panic::catch_unwind(AssertUnwindSafe(|| shield(join_all))).err());
    }
    while family.len() > 0 {
        panics.extend(unwind_children(family, parent));
    }
    if let Some(child) = family.take_leaked() {
        coroutine::outlast(&child);
    }
    family.region().disband();

    // A release has to go on. Otherwise a child's panic is likelier to be the cause of the others.
    panics.splice(..0, family.take_panics());
    panics.sort_by_key(|panic| !coroutine::is_release(&**panic));
    let mut panics = panics.into_iter();
    let first = panics.next();
    panics.for_each(coroutine::discard);
    first
}

/// Returns the parent's own release, if that comes while it drops the closure of a child.
#[cold]
fn unwind_children(family: &Family, parent: &Record) -> Option<Panic> {
    family.region().cancel();
    let (children, mut release) = (family.children(), None);
    for child in &children {
        let end = || panic::catch_unwind(AssertUnwindSafe(|| event_loop::release(child)));
        // The second call only announces the end.
        while let Err(panic) = parent.sparing_unwind_attempts(end) {
            release = Some(panic);
        }
    }
    // One that is running has caused all this and ends when it next suspends. Its ancestors linger.
    if let Some(child) = children.iter().find(|child| !child.status().has_ended()) {
        with_running(|running| match running {
            Some(me) => me.linger(family.parent.place()),
            None => coroutine::outlast(child),
        });
    }
    release
}

/// Spawns the children of a [`scope`]. They may use it to spawn more.
pub struct Scope<'scope, 'env: 'scope> {
    family: Rc<Family>,
    /// Invariant, so that neither lifetime can be shortened to let a child borrow less.
    _scope: PhantomData<&'scope mut &'scope ()>,
    _env: PhantomData<&'env mut &'env ()>,
}

impl<'scope> Scope<'scope, '_> {
    /// As [`spawn`](crate::spawn), but `f` may borrow whatever outlives the scope.
    ///
    /// The child is under the deadlines and shields around the call of [`scope`], not those around
    /// this call.
    ///
    /// # Panics
    ///
    /// If there is no room for its stack. [`Builder::spawn_scoped`] returns that as an error.
    #[inline]
    #[track_caller]
    pub fn spawn<T: 'scope>(
        &'scope self,
        f: impl FnOnce() -> T + 'scope,
    ) -> ScopedJoinHandle<'scope, T> {
        match Builder::new().spawn_scoped(self, f) {
            Ok(handle) => handle,
            Err(error) => cannot_spawn(error),
        }
    }

    /// Cancels the scope's closure and all its children, present and future. [`scope`] returns
    /// what the closure returns, as usual.
    pub fn cancel(&self) {
        self.family.region().cancel();
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("children", &self.family.len()).finish()
    }
}

impl Builder {
    /// As [`Scope::spawn`].
    ///
    /// # Errors
    ///
    /// As for [`spawn`](Self::spawn).
    #[inline]
    #[track_caller]
    pub fn spawn_scoped<'scope, T: 'scope>(
        self,
        scope: &'scope Scope<'scope, '_>,
        f: impl FnOnce() -> T + 'scope,
    ) -> io::Result<ScopedJoinHandle<'scope, T>> {
        // SAFETY: `'scope` lasts until `close` has ended every child that the family adopts.
        let outcome = unsafe { coroutine::create_unchecked(self.options(Driver::Loop)?, f) }?;
        scope.family.adopt(outcome.record());
        Ok(ScopedJoinHandle(JoinHandle::start(outcome), PhantomData))
    }
}

/// The right to the result of a child of a [`scope`]. It has the other methods of [`JoinHandle`]
/// too. Dropping it drops the result, but the scope still waits for the child.
pub struct ScopedJoinHandle<'scope, T>(JoinHandle<T>, PhantomData<&'scope ()>);

impl<T> ScopedJoinHandle<'_, T> {
    /// As [`JoinHandle::join`].
    ///
    /// # Errors
    ///
    /// If the child panicked, in which case [`scope`] does not pass that panic on. Also if the
    /// caller is cancelled before the child has ended.
    #[inline(always)]
    #[track_caller]
    pub fn join(self) -> Result<T, JoinError> {
        self.0.join()
    }
}

impl<T> Deref for ScopedJoinHandle<'_, T> {
    type Target = JoinHandle<T>;

    #[inline]
    fn deref(&self) -> &JoinHandle<T> {
        &self.0
    }
}

impl<T> fmt::Debug for ScopedJoinHandle<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
