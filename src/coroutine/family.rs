//! The children of one scope.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use slab::Slab;

use super::outcome::Panic;
use super::queue::WaitQueue;
use super::record::{Record, Status};
use super::region::{Culprit, Region};

pub(crate) struct Family {
    /// The parent's region, which it is in for as long as there are children.
    region: Rc<Region>,
    /// Those that have not ended.
    children: RefCell<Slab<Rc<Record>>>,
    /// Notified when the last child ends, or a released one.
    pub(crate) parent: WaitQueue,
    cancelled_by: RefCell<Option<Culprit>>,
    panicked: RefCell<Vec<Rc<Record>>>,
    leaked: Cell<Option<Rc<Record>>>,
}

/// A child's family, and its key there.
#[derive(Default)]
pub(super) struct Membership(RefCell<Option<(Rc<Family>, usize)>>);

impl Family {
    pub(super) fn new(region: Rc<Region>) -> Self {
        Self {
            region,
            children: RefCell::default(),
            parent: WaitQueue::new(),
            cancelled_by: RefCell::new(None),
            panicked: RefCell::default(),
            leaked: Cell::new(None),
        }
    }

    /// Adds a coroutine that has not started. Its panic is kept even if its handle is dropped.
    #[inline]
    pub(crate) fn adopt(self: &Rc<Self>, child: &Rc<Record>) {
        let key = self.children.borrow_mut().insert(Rc::clone(child));
        child.extras().membership.0.replace(Some((Rc::clone(self), key)));
        child.insist_on_panic();
        if let Some(culprit) = &*self.cancelled_by.borrow() {
            child.inherit_cancellation(culprit.clone());
        }
    }

    pub(crate) fn region(&self) -> &Rc<Region> {
        &self.region
    }

    pub(crate) fn len(&self) -> usize {
        self.children.borrow().len()
    }

    pub(crate) fn children(&self) -> Vec<Rc<Record>> {
        self.children.borrow().iter().map(|(_, child)| Rc::clone(child)).collect()
    }

    /// A child that has ended with frames left on its stack.
    pub(crate) fn take_leaked(&self) -> Option<Rc<Record>> {
        self.leaked.take()
    }

    /// The panics that no `join` has claimed, earliest first.
    pub(crate) fn take_panics(&self) -> Vec<Panic> {
        self.panicked.take().iter().filter_map(|child| child.take_panic()).collect()
    }

    pub(super) fn mark_cancelled(&self, culprit: Culprit) {
        self.cancelled_by.replace(Some(culprit));
    }

    pub(super) fn for_each_child(&self, mut f: impl FnMut(&Rc<Record>)) {
        self.children.borrow().iter().for_each(|(_, child)| f(child));
    }
}

impl Membership {
    pub(super) fn scope(&self) -> Option<Rc<Region>> {
        Some(Rc::clone(&self.0.borrow().as_ref()?.0.region))
    }

    /// For a coroutine that has ended.
    pub(super) fn end(&self) {
        let Some((family, key)) = self.0.take() else { return };
        let child = family.children.borrow_mut().remove(key);
        // A parent that lingers has to release what a released child has spawned since.
        if family.len() == 0 || child.is_released() {
            family.parent.notify_all();
        }
        if child.holds_stack() {
            family.leaked.set(Some(child));
        } else if child.status() == Status::Panicked {
            family.panicked.borrow_mut().push(child);
            family.region.cancel();
        }
    }
}
