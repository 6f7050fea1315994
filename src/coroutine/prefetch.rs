//! Fetching a coroutine's stack before it is resumed.
//!
//! Between two requests on one of a thousand connections, the kernel's work pushes that
//! coroutine's stack out of the caches and the TLB. Fetching it back on demand takes longer than
//! everything else that the runtime does for a request. A wrong guess here costs only time.

use super::record::Record;
use super::running::Running;
use crate::sys::cpu::{CACHE_LINE, prefetch};

impl Running<'_> {
    /// Notes how many cache lines deep the stack is, ahead of a wait.
    #[inline(always)]
    pub(crate) fn note_depth(self) {
        self.depth.set((self.bytes_below_top() / CACHE_LINE) as u16);
    }
}

impl Record {
    /// The line where the switch keeps its link to the resumer.
    #[inline]
    pub(super) fn prefetch_stack_top(&self) {
        prefetch(self.stack_top(), 1);
    }

    #[inline]
    pub(super) fn prefetch_innermost_frames(&self) {
        // The switch and the system calls go a little deeper than the wait.
        let lines = usize::from(self.depth.get()) + 2;
        prefetch(self.stack_top().wrapping_sub(lines * CACHE_LINE), 6);
    }
}
