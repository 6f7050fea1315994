//! Values that each coroutine has its own copy of.

use std::any::Any;
use std::fmt;
use std::rc::Rc;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::coroutine::{Locals, with_running};

thread_local! {
    static OUTSIDE: Locals = Locals::default();
}

/// A value that each coroutine has its own copy of, as each thread has of a `thread_local!`.
///
/// A coroutine's copy is made when it first uses it. Its destructor runs in that coroutine, where
/// it may wait, after the closure has ended and before a `join` returns. If it panics, the
/// coroutine has panicked. Children inherit nothing, and code outside any coroutine has one copy
/// for the thread.
///
/// ```
/// use std::cell::Cell;
/// use coloop::CoroutineLocal;
///
/// static REQUEST: CoroutineLocal<Cell<u32>> = CoroutineLocal::new(|| Cell::new(0));
///
/// coloop::run(|| {
///     REQUEST.with(|request| request.set(7));
///     assert_eq!(coloop::spawn(|| REQUEST.with(Cell::get)).join().unwrap(), 0);
///     assert_eq!(REQUEST.with(Cell::get), 7);
/// });
/// ```
#[doc(alias = "co_getspecific", alias = "co_setspecific", alias = "CO_ROUTINE_SPECIFIC")]
pub struct CoroutineLocal<T> {
    create: fn() -> T,
    key: OnceLock<usize>,
}

impl<T: 'static> CoroutineLocal<T> {
    /// For a `static`. `create` makes each coroutine's copy.
    pub const fn new(create: fn() -> T) -> Self {
        Self { create, key: OnceLock::new() }
    }

    /// Calls `f` with the caller's copy. `f` may wait.
    ///
    /// # Panics
    ///
    /// In a destructor of one of the caller's locals, if this one has been dropped before it.
    #[inline]
    pub fn with<R>(&'static self, f: impl FnOnce(&T) -> R) -> R {
        let value = with_running(|running| match running {
            Some(me) => self.value_in(me.locals()),
            None => OUTSIDE.with(|outside| self.value_in(outside)),
        });
        f(value.downcast_ref().expect("each key has one type"))
    }

    /// Whether the running coroutine has dropped its copy, so that `with` would panic.
    #[cfg(feature = "hook")]
    pub(crate) fn is_dropped(&self) -> bool {
        with_running(|me| {
            me.zip(self.key.get()).is_some_and(|(me, &key)| me.locals().is_dropped(key))
        })
    }

    #[inline]
    fn value_in(&self, locals: &Locals) -> Rc<dyn Any> {
        static KEYS: AtomicUsize = AtomicUsize::new(0);
        let key = *self.key.get_or_init(|| KEYS.fetch_add(1, Relaxed));
        locals.get(key).unwrap_or_else(|| self.create_in(locals, key))
    }

    #[cold]
    fn create_in(&self, locals: &Locals, key: usize) -> Rc<dyn Any> {
        let value: Rc<dyn Any> = Rc::new((self.create)());
        // `create` may have used this very local.
        locals.get(key).unwrap_or_else(|| {
            locals.insert(key, Rc::clone(&value));
            value
        })
    }
}

impl<T> fmt::Debug for CoroutineLocal<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CoroutineLocal").finish_non_exhaustive()
    }
}
