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

use std::cell::{Cell, Ref, RefCell};
use std::rc::{Rc, Weak};

use super::family::Family;
use super::record::{Cause, Record};
use super::run_queue::RunQueue;
use crate::time::Alarm;

pub(super) type Depth = u32;

/// Deeper than any region.
pub(super) const NOT_CANCELLED: Depth = Depth::MAX;

/// How many regions a record keeps once its coroutine has ended.
const MOST_KEPT: usize = 4;

/// The region whose cancellation a failed wait counts against. `None` if a task's handle did it.
pub(super) type Culprit = Option<Rc<Region>>;

pub(crate) struct Region {
    pub(crate) alarm: Alarm,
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
    /// The region of depth `n` is at `n - 1`. Those past `depth` are spare.
    stack: RefCell<Vec<Rc<Region>>>,
    depth: Cell<Depth>,
    /// The depth of the innermost shield, or 0.
    shield: Cell<Depth>,
    /// For a cancellation at depth 0.
    culprit: RefCell<Culprit>,
}

impl Regions {
    /// Readies them for the record's next coroutine.
    pub(super) fn reset(&self) {
        self.culprit.take();
        let mut stack = self.stack.borrow_mut();
        if stack.len() > MOST_KEPT && self.depth.get() == 0 {
            stack.truncate(MOST_KEPT);
            stack.shrink_to_fit();
        }
    }
}

impl Record {
    /// Whether its waits fail.
    #[inline(always)]
    pub(crate) fn is_cancelled(&self) -> bool {
        self.cancelled_at.get() != NOT_CANCELLED
    }

    /// Cancels the coroutine as a whole, and appends to `woken` whoever that wakes.
    pub(crate) fn cancel(self: &Rc<Self>, woken: &RunQueue) {
        Cancellation::new(None, woken).spread_from(self, 0);
    }

    /// Notes that one of its waits has failed because it is cancelled.
    #[cold]
    pub(crate) fn blame_cancellation(&self) {
        if let Some(region) = self.culprit() {
            region.has_cut_a_wait.set(true);
        }
    }

    /// The regions that it is in, outermost first.
    pub(crate) fn regions(&self) -> Option<Ref<'_, [Rc<Region>]>> {
        let regions = &self.extras.get()?.regions;
        Some(Ref::map(regions.stack.borrow(), |stack| &stack[..regions.depth.get() as usize]))
    }

    /// Enters a region. Only the coroutine itself may, and it must leave them in reverse order.
    #[inline(always)]
    pub(crate) fn enter_region(self: &Rc<Self>) -> Rc<Region> {
        let regions = &self.extras().regions;
        let outer = regions.depth.get();
        regions.depth.set(outer + 1);
        let spare = regions.stack.borrow().get(outer as usize).cloned();
        spare.unwrap_or_else(|| Rc::clone(self).add_region())
    }

    #[inline(always)]
    pub(crate) fn leave_region(&self, region: &Region) {
        self.extras().regions.depth.set(region.depth - 1);
        if self.is_cancelled() {
            region.has_cut_a_wait.set(false);
            if self.cancelled_at.get() == region.depth {
                self.cancelled_at.set(NOT_CANCELLED);
            }
        }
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
    pub(crate) fn found_family(&self, region: &Rc<Region>) -> Rc<Family> {
        let family = Rc::new(Family::new(Rc::clone(region)));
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
    fn add_region(self: Rc<Self>) -> Rc<Region> {
        let regions = &self.extras().regions;
        let region = Rc::new(Region {
            alarm: Alarm::default(),
            owner: Rc::downgrade(&self),
            depth: regions.depth.get(),
            has_cut_a_wait: Cell::new(false),
            outer_shield: Cell::new(0),
            held_back: Cell::new(NOT_CANCELLED),
            family: RefCell::new(None),
        });
        regions.stack.borrow_mut().push(Rc::clone(&region));
        region
    }
}

impl Region {
    /// Cancels a region that its owner is in, and appends to `woken` whoever that wakes.
    pub(crate) fn cancel(self: &Rc<Self>, woken: &RunQueue) {
        if let Some(owner) = self.owner.upgrade() {
            Cancellation::new(Some(Rc::clone(self)), woken).spread_from(&owner, self.depth);
        }
    }

    /// Whether a wait has failed because of this region, and not of one around it.
    #[inline(always)]
    pub(crate) fn has_cut_a_wait(&self) -> bool {
        self.has_cut_a_wait.get()
    }

    pub(crate) fn disband(&self) {
        self.family.take();
    }
}

/// One cancellation on its way down through the scopes.
struct Cancellation<'a> {
    culprit: Culprit,
    woken: &'a RunQueue,
    /// A list and not recursion, because scopes nest to any depth.
    reached: Vec<Rc<Family>>,
}

impl<'a> Cancellation<'a> {
    fn new(culprit: Culprit, woken: &'a RunQueue) -> Self {
        Self { culprit, woken, reached: Vec::new() }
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
        if record.is_cancelled() && record.wake(Cause::Cancellation) {
            self.woken.push(Rc::clone(record));
        }
    }

    fn apply_to_regions(&mut self, innermost: &Cell<Depth>, regions: &Regions, depth: Depth) {
        let stack = regions.stack.borrow();
        let region_at = |depth: Depth| &stack[depth as usize - 1];
        // Find the stretch between two shields that `depth` is in.
        let (mut cancelled_at, mut end) = (innermost, regions.depth.get() + 1);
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
