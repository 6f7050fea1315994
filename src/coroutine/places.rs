//! Standing in none, one or many wait queues for the length of a suspension.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::rc::Rc;
use std::{hint, ptr};

use super::queue::{ExtraNode, Node, Token, WaitQueue, node_of};
use super::record::Record;
use super::spares::Spares;

thread_local! {
    static SPARE_NODES: ManuallyDrop<Spares<ExtraNode>> =
        const { ManuallyDrop::new(Spares::new()) };
}

pub(super) fn free_spare_nodes() {
    SPARE_NODES.with(|spares| spares.clear());
}

/// The queues of one wait: none, a [`Place`] or [`AnyOf`] several.
pub(crate) trait Queues {
    /// Has `waiter` stand in the queues while `suspend` runs, which must leave it `Waiting` until
    /// it is woken, and must not unwind. Returns the number of the place that woke it, if one did.
    fn stand_in(self, waiter: &Rc<Record>, suspend: impl FnOnce()) -> usize;
}

impl Queues for () {
    #[inline(always)]
    fn stand_in(self, _: &Rc<Record>, suspend: impl FnOnce()) -> usize {
        suspend();
        0
    }
}

/// A queue to wait in, and the token to wait with.
#[derive(Clone, Copy)]
pub(crate) struct Place<'q> {
    queue: &'q WaitQueue,
    token: Option<Token>,
}

impl WaitQueue {
    /// For a queue whose wakers ignore tokens.
    #[inline(always)]
    pub(crate) fn place(&self) -> Place<'_> {
        Place { queue: self, token: None }
    }

    #[inline(always)]
    pub(crate) fn place_with(&self, token: Token) -> Place<'_> {
        Place { queue: self, token: Some(token) }
    }
}

impl Queues for Place<'_> {
    #[inline(always)]
    fn stand_in(self, waiter: &Rc<Record>, suspend: impl FnOnce()) -> usize {
        // SAFETY: the record's node is linked only here, and unlinked before the borrows end.
        unsafe {
            let node = node_of(waiter);
            self.queue.link(node, self.token);
            suspend();
            if !waiter.woken_by().is_queue() {
                hint::cold_path();
                self.queue.leave(node);
            }
        }
        0
    }
}

/// Places, numbered from zero. `None` takes a number and is no place. The iterator must not panic,
/// and must be as long as it says.
pub(crate) struct AnyOf<I>(pub(crate) I);

impl<'q, I: ExactSizeIterator<Item = Option<Place<'q>>>> Queues for AnyOf<I> {
    #[inline(always)]
    fn stand_in(self, waiter: &Rc<Record>, suspend: impl FnOnce()) -> usize {
        let nodes = ExtraNodes::link(self.0, waiter);
        suspend();
        drop(nodes);
        waiter.node.token.get() as usize
    }
}

/// The first `used` of a row of nodes, each of which has its index as its number. A spare row stays
/// in that state, unlinked, since setting nodes up costs more than linking them.
struct ExtraNodes {
    row: Vec<ExtraNode>,
    used: usize,
}

impl ExtraNodes {
    /// The result must be dropped while the queues and `owner` are borrowed.
    #[inline]
    fn link<'q>(
        places: impl ExactSizeIterator<Item = Option<Place<'q>>>,
        owner: &Rc<Record>,
    ) -> Self {
        let (mut row, used) = (SPARE_NODES.with(|spares| spares.take()), places.len());
        if row.len() < used {
            row = Self::new_row(used);
        }
        let (first, owner) = (row.as_ptr(), Rc::as_ptr(owner));
        for (index, place) in (0..used).zip(places) {
            // SAFETY: the row is long enough and never moves its nodes, and `drop` unlinks them.
            unsafe {
                let extra = first.add(index);
                (*extra).queue.set(place.map_or(ptr::null(), |place| place.queue));
                if let Some(Place { queue, token }) = place {
                    (*extra).owner.set(owner);
                    queue.link(extra.cast(), token);
                }
            }
        }
        Self { row, used }
    }

    #[cold]
    fn new_row(len: usize) -> Vec<ExtraNode> {
        let count = u32::try_from(len).expect("a wait has under 2^32 places");
        let mut row: Vec<ExtraNode> = Vec::with_capacity(len);
        let first = row.as_ptr();
        row.extend((0..count).map(|number| ExtraNode {
            node: Node::at(first.wrapping_add(number as usize).cast(), number),
            owner: Cell::default(),
            queue: Cell::default(),
        }));
        row
    }
}

impl Drop for ExtraNodes {
    #[inline]
    fn drop(&mut self) {
        for extra in &self.row[..self.used] {
            let node = ptr::from_ref(extra).cast();
            // SAFETY: the queue is still borrowed, and the node was linked in no other.
            unsafe { extra.queue.get().as_ref().inspect(|queue| queue.leave(node)) };
        }
        SPARE_NODES.with(|spares| spares.give_back(mem::take(&mut self.row)));
    }
}
