//! One word of the running coroutine's, for a layer that has handles of its own.

use crate::coroutine::with_running;

/// Gives the calling coroutine a word, until it ends. Outside a coroutine this does nothing.
///
/// Unlike a [`CoroutineLocal`](crate::CoroutineLocal), it is there for one user alone, costs no
/// allocation once records are reused, and can be read in a signal handler.
#[inline]
pub fn set_tag(tag: *const ()) {
    with_running(|running| running.map(|me| me.locals().tag.set(tag)));
}

/// What the calling coroutine has given to [`set_tag`], or else null.
#[inline(always)]
pub fn tag() -> *const () {
    with_running(|running| running.map_or(std::ptr::null(), |me| me.tag()))
}
