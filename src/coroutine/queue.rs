//! First-in, first-out queues of waiting coroutines.
//!
//! A queue is a circular list of nodes, which are never on a coroutine's stack. Only
//! [`Running::park`] links a node, and it unlinks it before it returns. In between it borrows both
//! the queue and the node, and a stack is never freed under a call in progress. So every linked
//! node, its queue and its owner are valid, and the queue has not moved.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::ptr;
use std::rc::Rc;

use super::record::{Record, Status};
use super::run_queue::RunQueue;
use super::spares::Spares;
use super::switch::Running;
use crate::sys::cpu::{CACHE_LINE, prefetch};
use crate::sys::poll::Events;

thread_local! {
    static SPARE_NODES: ManuallyDrop<Spares<Node>> = const { ManuallyDrop::new(Spares::new()) };
}

pub(super) fn free_spare_nodes() {
    SPARE_NODES.with(|spares| spares.clear());
}

pub(super) struct Node {
    /// Null unless the node is linked. The other fields mean nothing then.
    queue: Cell<*const WaitQueue>,
    previous: Cell<*const Node>,
    next: Cell<*const Node>,
    owner: Cell<*const Record>,
    interest: Cell<Events>,
}

impl Node {
    pub(super) fn unlinked() -> Self {
        Self {
            queue: Cell::new(ptr::null()),
            previous: Cell::new(ptr::null()),
            next: Cell::new(ptr::null()),
            owner: Cell::new(ptr::null()),
            interest: Cell::new(Events::empty()),
        }
    }

    /// # Safety
    ///
    /// The node must be unlinked now, and again before it, `queue` or `owner` moves or is dropped.
    #[inline]
    unsafe fn link(&self, (queue, interest): (&WaitQueue, Events), owner: &Rc<Record>) {
        self.queue.set(queue);
        self.owner.set(Rc::as_ptr(owner));
        self.interest.set(interest);
        let Some(head) = queue.head() else {
            self.previous.set(self);
            self.next.set(self);
            return queue.head.set(self);
        };
        let tail = head.previous.replace(self);
        // SAFETY: linked nodes are valid.
        unsafe { &*tail }.next.set(self);
        self.previous.set(tail);
        self.next.set(head);
    }

    #[inline]
    fn unlink(&self) {
        // SAFETY: the queue of a linked node is valid.
        let Some(queue) = (unsafe { self.queue.replace(ptr::null()).as_ref() }) else { return };
        let (previous, next) = (self.previous.get(), self.next.get());
        if ptr::eq(next, self) {
            return queue.head.set(ptr::null());
        }
        // SAFETY: linked nodes are valid.
        unsafe {
            (*previous).next.set(next);
            (*next).previous.set(previous);
        }
        if ptr::eq(queue.head.get(), self) {
            queue.head.set(next);
        }
    }

    /// # Safety
    ///
    /// The node must be linked.
    #[inline]
    unsafe fn owner(&self) -> Rc<Record> {
        // SAFETY: the pointer is from `Rc::as_ptr`, and the owner of a linked node is valid.
        unsafe {
            Rc::increment_strong_count(self.owner.get());
            Rc::from_raw(self.owner.get())
        }
    }
}

pub(crate) struct WaitQueue {
    head: Cell<*const Node>,
}

impl WaitQueue {
    pub(crate) const fn new() -> Self {
        Self { head: Cell::new(ptr::null()) }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.head.get().is_null()
    }

    /// Starts loading the record of the first waiter, up to the end of its node.
    #[inline]
    pub(crate) fn prefetch(&self) {
        prefetch(self.head.get().addr().wrapping_sub(2 * CACHE_LINE), 4);
    }

    /// The coroutine that has waited longest.
    pub(crate) fn first(&self) -> Option<Rc<Record>> {
        // SAFETY: the head is linked.
        self.head().map(|head| unsafe { head.owner() })
    }

    /// Takes out each waiter whose interest meets `events`, and appends to `woken` those that
    /// nothing else has woken first. Returns the interests of the waiters that remain.
    #[inline]
    pub(crate) fn wake(&self, events: Events, woken: &RunQueue) -> Events {
        let mut remaining = Events::empty();
        let Some(mut node) = self.head() else { return remaining };
        let tail = node.previous.get();
        loop {
            if node.interest.get().intersects(events) {
                // SAFETY: the node is linked.
                let owner = unsafe { node.owner() };
                node.unlink();
                if owner.wake() {
                    woken.push(owner);
                }
            } else {
                remaining |= node.interest.get();
            }
            if ptr::eq(node, tail) {
                return remaining;
            }
            // SAFETY: unlinking leaves `next` as it was, and no coroutine has run since.
            node = unsafe { &*node.next.get() };
        }
    }

    #[inline]
    fn head(&self) -> Option<&Node> {
        // SAFETY: linked nodes are valid, and the reference is not kept across a switch.
        unsafe { self.head.get().as_ref() }
    }
}

impl Running<'_> {
    /// Suspends as `Waiting` in each of `queues`, with an interest for each, and leaves them all
    /// when resumed.
    #[inline(always)]
    pub(crate) fn park<'q>(
        self,
        mut queues: impl ExactSizeIterator<Item = (&'q WaitQueue, Events)>,
    ) {
        let Some(first) = queues.next() else { return self.suspend(Status::Waiting) };
        let _more = (queues.len() > 0).then(|| MoreNodes::link(queues, &self));
        // SAFETY: the record's node is linked only here, and unlinked below; `suspend` returns or
        // leaks the stack, but never unwinds.
        unsafe { self.node.link(first, &self) };
        self.suspend(Status::Waiting);
        self.node.unlink();
    }
}

/// The nodes of a wait in several queues, beyond the one in the record.
struct MoreNodes(Vec<Node>);

impl MoreNodes {
    fn link<'q>(
        queues: impl ExactSizeIterator<Item = (&'q WaitQueue, Events)>,
        owner: &Rc<Record>,
    ) -> Self {
        let mut nodes = Self(SPARE_NODES.with(|spares| spares.take()));
        nodes.0.resize_with(queues.len(), Node::unlinked);
        for (node, queue) in nodes.0.iter().zip(queues) {
            // SAFETY: the vector is not resized, and `park` drops it while it borrows the queues.
            unsafe { node.link(queue, owner) };
        }
        nodes
    }
}

impl Drop for MoreNodes {
    fn drop(&mut self) {
        self.0.iter().for_each(Node::unlink);
        SPARE_NODES.with(|spares| spares.give_back(mem::take(&mut self.0)));
    }
}
