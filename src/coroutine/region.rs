//! Cancellation: which of a coroutine's waits fail, and who is to blame.
//!
//! A coroutine is inside a stack of *regions*: deadlines, cancel scopes, scopes and shields. Depth
//! 0 is the coroutine as a whole. Cancelling a region cancels all that is deeper, up to the next
//! shield, and the children of each scope on the way.
//!
//! ```text
//! depth     0          1           2         3         4
//!           task       timeout     scope     shield    timeout
//!                      cancelled   |         keeps "cancelled at 1" until it is left
//!                                  +--> each child is cancelled at 0, with region 1 to blame
//! ```
//!
//! Only the outermost cancelled depth matters, so one number in the record says whether a wait
//! fails, at any depth. Regions are on the heap, since shared stacks move, and stay with the record
//! for the next use.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::{hint, ptr};

use super::family::Family;
use super::record::{Cause, Record};
use crate::time::{Alarm, Moment};

pub(super) type Depth = u32;

/// Deeper than any region.
pub(super) const NOT_CANCELLED: Depth = Depth::MAX;

/// The region whose cancellation a failed wait counts against. `None` if a task's handle did it.
pub(super) type Culprit = Option<Rc<Region>>;

pub(crate) struct Region {
    pub(crate) alarm: Alarm,
    /// The next in the stack, or null.
    inner: Cell<*const Region>,
    owner: Weak<Record>,
    depth: Depth,
    has_cut_a_wait: Cell<bool>,
    /// For a shield: the depth of the one before it, and the cancellation that it holds back.
    outer_shield: Cell<Depth>,
    held_back: Cell<Depth>,
    /// For a scope.
    family: RefCell<Option<Rc<Family>>>,
}

#[derive(Default)]
pub(super) struct Regions {
    /// The region of depth `n` is at `n - 1`. It never shrinks, so each lasts as long as the
    /// record.
    stack: RefCell<Vec<Rc<Region>>>,
    /// The first in the stack that has not been entered, or null if all have.
    spare: Cell<*const Region>,
    /// The depth of the innermost shield, or 0.
    shield: Cell<Depth>,
    /// For a cancellation at depth 0.
    pub(super) culprit: RefCell<Culprit>,
}

impl Regions {
    /// Whether they take too much memory to be kept for the record's next coroutine.
    pub(super) fn are_many(&self) -> bool {
        self.stack.borrow().len() > 4
    }

    #[inline(always)]
    fn spare(&self) -> Option<&Region> {
        // SAFETY: it is in the stack.
        unsafe { self.spare.get().as_ref() }
    }

    /// The depth of the innermost region that has been entered.
    fn depth(&self) -> Depth {
        self.spare().map_or_else(|| self.stack.borrow().len() as Depth, |spare| spare.depth - 1)
    }
}

impl Record {
    /// Whether its waits fail.
    #[inline(always)]
    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancelled_at.get() != NOT_CANCELLED
    }

    /// Cancels the coroutine as a whole.
    pub(crate) fn cancel(self: &Rc<Self>) {
        Cancellation::new(None).spread_from(self, 0);
    }

    /// Notes that one of its waits has failed because it is cancelled.
    #[cold]
    pub(crate) fn blame_cancellation(&self) {
        if let Some(region) = self.culprit() {
            region.has_cut_a_wait.set(true);
        }
    }

    /// Cancels those of its regions whose deadlines have come, without waiting for the wheel.
    pub(crate) fn expire_deadlines(&self, now: Moment) {
        self.cancel_regions(|region| region.alarm.deadline().is_some_and(|due| due <= now));
    }

    /// The earliest deadline that no shield holds back, its own or one that it inherits.
    pub(crate) fn nearest_deadline(self: Rc<Self>) -> Option<Moment> {
        let (mut nearest, mut next) = (None, Some((self, Depth::MAX)));
        while let Some((record, depth)) = next.take() {
            let Some(extras) = record.extras.get() else { break };
            let (stack, depth) = (extras.regions.stack.borrow(), depth.min(extras.regions.depth()));
            let mut shield = extras.regions.shield.get();
            while shield > depth {
                shield = stack[shield as usize - 1].outer_shield.get();
            }
            let deadlines = stack[shield as usize..depth as usize].iter();
            nearest = deadlines.filter_map(|it| it.alarm.deadline()).chain(nearest).min();
            let scope = extras.membership.scope().filter(|_| shield == 0);
            next = scope.and_then(|scope| Some((scope.owner()?, scope.depth)));
        }
        nearest
    }

    pub(super) fn cancel_regions(&self, is_chosen: impl Fn(&Region) -> bool) {
        let Some(regions) = self.extras.get().map(|extras| &extras.regions) else { return };
        let entered = &regions.stack.borrow()[..regions.depth() as usize];
        entered.iter().filter(|region| is_chosen(region)).for_each(Region::cancel);
    }

    /// Enters a region. Only the coroutine itself may, and it must leave them in reverse order.
    #[inline(always)]
    pub(crate) fn enter_region(self: &Rc<Self>) -> &Region {
        let regions = &self.extras().regions;
        let region = match regions.spare() {
            Some(region) => region,
            None => self.add_region(Rc::downgrade(self)),
        };
        regions.spare.set(region.inner.get());
        region
    }

    /// Returns whether a wait has failed because of this region, and not of one around it.
    #[inline(always)]
    pub(crate) fn leave_region(&self, region: &Region) -> bool {
        self.extras().regions.spare.set(region);
        if !self.is_cancelled() {
            return false;
        }
        hint::cold_path();
        if self.cancelled_at.get() == region.depth {
            self.cancelled_at.set(NOT_CANCELLED);
        }
        region.has_cut_a_wait.take()
    }

    /// Another handle to one of its regions.
    pub(crate) fn share_region(&self, region: &Region) -> Rc<Region> {
        Rc::clone(&self.extras().regions.stack.borrow()[region.depth as usize - 1])
    }

    /// Makes `region`, which has just been entered, a shield.
    pub(crate) fn raise_shield(&self, region: &Region) {
        region.outer_shield.set(self.extras().regions.shield.replace(region.depth));
        region.held_back.set(self.cancelled_at.replace(NOT_CANCELLED));
    }

    /// Comes just before leaving `region`.
    pub(crate) fn lower_shield(&self, region: &Region) {
        self.extras().regions.shield.set(region.outer_shield.get());
        self.cancelled_at.set(region.held_back.get());
    }

    /// Makes `region`, which has just been entered, a scope, until `Region::disband`.
    pub(crate) fn found_family(&self, region: &Region) -> Rc<Family> {
        let family = Rc::new(Family::new(self.share_region(region)));
        if self.is_cancelled() {
            family.mark_cancelled(self.culprit());
        }
        region.family.replace(Some(Rc::clone(&family)));
        family
    }

    /// For a child that has not started.
    pub(super) fn inherit_cancellation(&self, culprit: Culprit) {
        self.cancelled_at.set(0);
        self.extras().regions.culprit.replace(culprit);
    }

    fn culprit(&self) -> Culprit {
        let regions = &self.extras.get()?.regions;
        match self.cancelled_at.get() {
            NOT_CANCELLED => None,
            0 => regions.culprit.borrow().clone(),
            depth => Some(Rc::clone(&regions.stack.borrow()[depth as usize - 1])),
        }
    }

    #[cold]
    fn add_region(&self, owner: Weak<Self>) -> &Region {
        let regions = &self.extras().regions;
        let mut stack = regions.stack.borrow_mut();
        let region = Rc::new(Region {
            alarm: Alarm::default(),
            inner: Cell::new(ptr::null()),
            owner,
            depth: Depth::try_from(stack.len() + 1).expect("under 2^32 regions fit on a stack"),
            has_cut_a_wait: Cell::new(false),
            outer_shield: Cell::new(0),
            held_back: Cell::new(NOT_CANCELLED),
            family: RefCell::new(None),
        });
        stack.last().inspect(|outer| outer.inner.set(Rc::as_ptr(&region)));
        regions.spare.set(Rc::as_ptr(&region));
        stack.push(region);
        regions.spare().expect("it has just been set")
    }
}

impl Region {
    /// Cancels a region that its owner is in.
    pub(crate) fn cancel(self: &Rc<Self>) {
        if let Some(owner) = self.owner() {
            Cancellation::new(Some(Rc::clone(self))).spread_from(&owner, self.depth);
        }
    }

    pub(super) fn owner(&self) -> Option<Rc<Record>> {
        self.owner.upgrade()
    }

    pub(crate) fn disband(&self) {
        self.family.take();
    }
}

/// One cancellation on its way down through the scopes.
struct Cancellation {
    culprit: Culprit,
    /// A list and not recursion, because scopes nest to any depth.
    reached: Vec<Rc<Family>>,
}

impl Cancellation {
    fn new(culprit: Culprit) -> Self {
        Self { culprit, reached: Vec::new() }
    }

    fn spread_from(mut self, record: &Rc<Record>, depth: Depth) {
        self.apply(record, depth);
        while let Some(family) = self.reached.pop() {
            family.mark_cancelled(self.culprit.clone());
            family.for_each_child(|child| self.apply(child, 0));
        }
    }

    fn apply(&mut self, record: &Rc<Record>, depth: Depth) {
        if record.status().has_ended() {
            return;
        }
        match record.extras.get() {
            Some(extras) => self.apply_to_regions(&record.cancelled_at, &extras.regions, depth),
            None => record.cancelled_at.set(depth),
        }
        if record.is_cancelled() {
            record.wake(Cause::Cancellation);
        }
    }

    fn apply_to_regions(&mut self, innermost: &Cell<Depth>, regions: &Regions, depth: Depth) {
        let stack = regions.stack.borrow();
        let region_at = |depth: Depth| &stack[depth as usize - 1];
        // Find the stretch between two shields that `depth` is in.
        let (mut cancelled_at, mut end) = (innermost, regions.depth() + 1);
        let mut shield = regions.shield.get();
        while shield > depth {
            (cancelled_at, end) = (&region_at(shield).held_back, shield);
            shield = region_at(shield).outer_shield.get();
        }
        let before = cancelled_at.get();
        if before <= depth {
            return;
        }
        cancelled_at.set(depth);
        if depth == 0 {
            regions.culprit.replace(self.culprit.clone());
        }
        let newly_cancelled = (depth.max(1)..end.min(before)).map(region_at);
        self.reached.extend(newly_cancelled.filter_map(|region| region.family.borrow().clone()));
    }
}
