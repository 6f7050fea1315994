//! First-in, first-out queues of waiting coroutines. Descriptors, joins, locks and channels are all
//! made of these.
//!
//! A queue is a circular list of nodes, which are never on a coroutine's stack. Only
//! [`Queues::stand_in`] links a node, and it unlinks it before it returns. In between it borrows
//! both the queue and the node's owner, and a stack is never freed under a call in progress. So
//! every linked node and its owner are valid, and the queue has not moved.
//!
//! A waiter that something else has woken stays in the queue until it is resumed, or until a waker
//! passes over it.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::{self, ManuallyDrop, offset_of};
use std::ptr;
use std::rc::Rc;

use super::record::{Cause, Record, Status};
use super::run_queue::RunQueue;
use super::spares::Spares;
use crate::sys::cpu::prefetch;

thread_local! {
    static SPARE_NODES: ManuallyDrop<Spares<ExtraNode>> =
        const { ManuallyDrop::new(Spares::new()) };
}

pub(super) fn free_spare_nodes() {
    SPARE_NODES.with(|spares| spares.clear());
}

/// What a waiter tells whoever wakes it: the events it wants, a number of permits, a key.
pub(crate) type Token = u32;

pub(super) struct Node {
    previous: Cell<*const Node>,
    /// Null unless the node is linked. The other fields mean nothing then.
    next: Cell<*const Node>,
    token: Cell<Token>,
    /// `IN_RECORD`, or the caller's number for the place of an [`ExtraNode`].
    number: u32,
}

const IN_RECORD: u32 = u32::MAX;

/// One of the nodes of a wait in several queues.
#[repr(C)]
struct ExtraNode {
    node: Node,
    owner: *const Record,
    queue: *const WaitQueue,
}

impl Node {
    pub(super) fn in_record() -> Self {
        Self::unlinked(IN_RECORD)
    }

    #[inline]
    fn unlinked(number: u32) -> Self {
        let null = || Cell::new(ptr::null());
        Self { previous: null(), next: null(), token: Cell::new(0), number }
    }
}

/// The record that `node` stands for, as from `Rc::as_ptr`.
///
/// # Safety
///
/// The node must be linked.
#[inline(always)]
unsafe fn owner_of(node: *const Node) -> *const Record {
    // SAFETY: a linked node is valid, and its address derives from that of what holds it.
    unsafe {
        if (*node).number == IN_RECORD {
            node.byte_sub(offset_of!(Record, node)).cast()
        } else {
            (*node.cast::<ExtraNode>()).owner
        }
    }
}

#[derive(Default)]
pub(crate) struct WaitQueue {
    head: Cell<*const Node>,
}

impl WaitQueue {
    pub(crate) const fn new() -> Self {
        Self { head: Cell::new(ptr::null()) }
    }

    #[inline(always)]
    pub(crate) fn place(&self, token: Token) -> Place<'_> {
        Place { queue: self, token }
    }

    /// If not, its waiters may still all have been woken by something else.
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.head.get().is_null()
    }

    /// Starts loading the record of the first waiter.
    #[inline]
    pub(crate) fn prefetch(&self) {
        prefetch(self.head.get().addr().wrapping_sub(offset_of!(Record, node)), 3);
    }

    /// The coroutine that has waited longest. Only for comparing.
    pub(crate) fn first_address(&self) -> Option<*const Record> {
        // SAFETY: the head is linked.
        (!self.is_empty()).then(|| unsafe { owner_of(self.head.get()) })
    }

    /// The token of the waiter that `grant_first` would wake.
    #[inline(always)]
    pub(crate) fn first_token(&self) -> Option<Token> {
        // SAFETY: it is linked.
        self.first_waiting().map(|node| unsafe { (*node).token.get() })
    }

    /// Appends the longest waiter to `woken`, and returns its token. The caller then owes it
    /// whatever it waits for.
    #[inline(always)]
    pub(crate) fn grant_first(&self, woken: &RunQueue) -> Option<Token> {
        let node = self.first_waiting()?;
        // SAFETY: it is linked in this queue.
        unsafe {
            let token = (*node).token.get();
            self.wake(node, Cause::Grant, woken);
            Some(token)
        }
    }

    /// Appends to `woken` each waiter whose token `is_met`, which must not use the queue. They are
    /// promised nothing.
    #[inline]
    pub(crate) fn notify(&self, woken: &RunQueue, mut is_met: impl FnMut(Token) -> bool) {
        let mut node = self.head.get();
        // SAFETY: every node that this visits is linked in this queue, and no coroutine runs.
        unsafe {
            let Some(tail) = node.as_ref().map(|head| head.previous.get()) else { return };
            loop {
                let next = (*node).next.get();
                if is_met((*node).token.get()) {
                    self.wake(node, Cause::Notice, woken);
                }
                if node == tail {
                    return;
                }
                node = next;
            }
        }
    }

    #[inline]
    pub(crate) fn notify_all(&self, woken: &RunQueue) {
        self.notify(woken, |_| true);
    }

    #[inline(always)]
    fn first_waiting(&self) -> Option<*const Node> {
        let head = self.head.get();
        if head.is_null() {
            return None;
        }
        // SAFETY: the head is linked.
        let is_waiting = unsafe { (*owner_of(head)).status() } == Status::Waiting;
        if is_waiting { Some(head) } else { self.pass_over_woken() }
    }

    #[cold]
    fn pass_over_woken(&self) -> Option<*const Node> {
        while !self.is_empty() {
            let head = self.head.get();
            // SAFETY: the head is linked in this queue.
            unsafe {
                if (*owner_of(head)).status() == Status::Waiting {
                    return Some(head);
                }
                self.unlink(head);
            }
        }
        None
    }

    /// # Safety
    ///
    /// `node` must be linked in this queue.
    #[inline(always)]
    unsafe fn wake(&self, node: *const Node, cause: Cause, woken: &RunQueue) {
        // SAFETY: the caller's promise, so the owner is valid.
        unsafe {
            let (owner, number) = (owner_of(node), (*node).number);
            if (*owner).wake(cause) {
                if number != IN_RECORD {
                    (*owner).node.token.set(number);
                }
                Rc::increment_strong_count(owner);
                woken.push(Rc::from_raw(owner));
            }
            self.unlink(node);
        }
    }

    /// # Safety
    ///
    /// `node` must be unlinked now, and again before it, the queue or its owner moves or is
    /// dropped. Its address must derive from that of its `Record` or `ExtraNode`.
    #[inline(always)]
    unsafe fn link(&self, node: *const Node, token: Token) {
        // SAFETY: the caller's promise, and linked nodes are valid.
        unsafe {
            let head = self.head.get();
            (*node).token.set(token);
            if head.is_null() {
                (*node).previous.set(node);
                (*node).next.set(node);
                return self.head.set(node);
            }
            let tail = (*head).previous.replace(node);
            (*tail).next.set(node);
            (*node).previous.set(tail);
            (*node).next.set(head);
        }
    }

    /// # Safety
    ///
    /// `node` must be valid, and linked in this queue or in none.
    #[inline(always)]
    unsafe fn unlink(&self, node: *const Node) {
        // SAFETY: the caller's promise, and linked nodes are valid.
        unsafe {
            let next = (*node).next.get();
            if next.is_null() {
                return;
            }
            (*node).next.set(ptr::null());
            if next == node {
                return self.head.set(ptr::null());
            }
            let previous = (*node).previous.get();
            (*previous).next.set(next);
            (*next).previous.set(previous);
            if self.head.get() == node {
                self.head.set(next);
            }
        }
    }
}

/// The queues of one wait: none, a [`Place`] or [`AnyOf`] several.
pub(crate) trait Queues {
    /// Has `waiter` stand in the queues while `suspend` runs, which must not unwind or wait again
    /// as `waiter`. Returns the number of the place that woke it, if one did.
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
    token: Token,
}

impl Queues for Place<'_> {
    #[inline(always)]
    fn stand_in(self, waiter: &Rc<Record>, suspend: impl FnOnce()) -> usize {
        // SAFETY: the record's node is linked only here, and unlinked before the borrows end.
        unsafe {
            let node = &raw const (*Rc::as_ptr(waiter)).node;
            self.queue.link(node, self.token);
            suspend();
            self.queue.unlink(node);
        }
        0
    }
}

/// Places, numbered from zero. `None` takes a number and is no place.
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

struct ExtraNodes(Vec<ExtraNode>);

impl ExtraNodes {
    /// The result must be dropped while the queues and `owner` are borrowed.
    #[inline]
    fn link<'q>(
        places: impl ExactSizeIterator<Item = Option<Place<'q>>>,
        owner: &Rc<Record>,
    ) -> Self {
        let count = u32::try_from(places.len()).expect("a wait has under 2^32 places");
        let mut nodes = Self(SPARE_NODES.with(|spares| spares.take()));
        nodes.0.reserve(count as usize);
        for (number, place) in (0..count).zip(places) {
            let Some(Place { queue, token }) = place else { continue };
            let node = ExtraNode { node: Node::unlinked(number), owner: Rc::as_ptr(owner), queue };
            // SAFETY: there is room, so the vector never moves its nodes, and `drop` unlinks them.
            unsafe {
                let place = nodes.0.as_mut_ptr().add(nodes.0.len());
                place.write(node);
                nodes.0.set_len(nodes.0.len() + 1);
                queue.link(place.cast(), token);
            }
        }
        nodes
    }
}

impl Drop for ExtraNodes {
    #[inline]
    fn drop(&mut self) {
        for extra in &self.0 {
            // SAFETY: the queue is still borrowed, and the node was linked in no other.
            unsafe { (*extra.queue).unlink(&extra.node) };
        }
        SPARE_NODES.with(|spares| spares.give_back(mem::take(&mut self.0)));
    }
}
