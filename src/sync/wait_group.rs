//! Waiting for a number of things to be done.

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;

use crate::coroutine::{Reason, WaitQueue};
use crate::event_loop::{Cancelled, Cost, Site, begin_operation, wait};
use crate::time::Timeout;

/// Waits until all its members have been dropped. Clones name the same group, and it can be used
/// again once it is empty.
///
/// ```
/// coloop::run(|| {
///     let group = coloop::sync::WaitGroup::new();
///     for _ in 0..3 {
///         let member = group.add();
///         coloop::spawn(move || drop(member));
///     }
///     group.wait()?;
///     assert!(group.is_empty());
///     Ok::<(), coloop::Cancelled>(())
/// })?;
/// # Ok::<(), coloop::Cancelled>(())
/// ```
#[derive(Clone, Default)]
pub struct WaitGroup(Rc<State>);

#[derive(Default)]
struct State {
    members: Cell<usize>,
    waiters: WaitQueue,
}

impl WaitGroup {
    /// An empty group.
    pub fn new() -> Self {
        Self::default()
    }

    /// A new member, which counts until it is dropped.
    #[inline]
    pub fn add(&self) -> WaitGroupMember {
        self.0.members.update(|members| members + 1);
        WaitGroupMember(self.clone())
    }

    /// Waits for a moment at which the group is empty. It may have gained members again since.
    ///
    /// # Errors
    ///
    /// If the caller is cancelled first.
    #[inline(always)]
    #[track_caller]
    pub fn wait(&self) -> Result<(), Cancelled> {
        begin_operation(Cost::Memory)?;
        if !self.is_empty() {
            wait(self.0.waiters.place(), &mut Timeout::Never, Site::here(Reason::WaitGroup))?;
        }
        Ok(())
    }

    /// How many members it has.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.members.get()
    }

    /// Whether it has no members.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl fmt::Debug for WaitGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WaitGroup").field("members", &self.len()).finish()
    }
}

/// Keeps a [`WaitGroup`] waiting until it is dropped. A clone is another member.
#[derive(Debug)]
#[must_use = "dropping a member takes it out of the group"]
pub struct WaitGroupMember(WaitGroup);

impl Clone for WaitGroupMember {
    #[inline]
    fn clone(&self) -> Self {
        self.0.add()
    }
}

impl Drop for WaitGroupMember {
    #[inline]
    fn drop(&mut self) {
        let state = &self.0.0;
        state.members.update(|members| members - 1);
        if state.members.get() == 0 {
            state.waiters.notify_all();
        }
    }
}
