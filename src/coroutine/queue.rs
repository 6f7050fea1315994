//! First-in, first-out queues of waiting coroutines. Descriptors, joins, locks and channels are all
//! made of these.
//!
//! A queue is a circular list of nodes, which are never on a coroutine's stack. Only
//! `Queues::stand_in` links a node, and it unlinks it before it returns. In between it borrows
//! both the queue and the node's owner, and a stack is never freed under a call in progress. So
//! every linked node and its owner are valid, and the queue has not moved.
//!
//! A waiter that something else has woken stays in the queue until it is resumed, or until a waker
//! passes over it.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::{ManuallyDrop, offset_of};
use std::rc::Rc;
use std::{hint, ptr};

use super::record::{Cause, Record, Status};
use crate::sys::cpu::prefetch;

/// What a waiter tells whoever wakes it: the events it wants, a number of permits, a key.
pub(crate) type Token = u32;

pub(super) struct Node {
    /// Both point to the node itself while it is unlinked, as they do when it is alone in a queue.
    previous: Cell<*const Node>,
    next: Cell<*const Node>,
    /// In a record that waits with extra nodes, it gets the number of the one that was woken.
    pub(super) token: Cell<Token>,
    /// `IN_RECORD`, or the caller's number for the place of an [`ExtraNode`].
    number: u32,
}

const IN_RECORD: u32 = u32::MAX;

/// One of the nodes of a wait in several queues.
#[repr(C)]
pub(super) struct ExtraNode {
    pub(super) node: Node,
    pub(super) owner: Cell<*const Record>,
    /// Null if its number has no place.
    pub(super) queue: Cell<*const WaitQueue>,
}

impl Node {
    pub(super) fn in_record() -> Self {
        Self::at(ptr::null(), IN_RECORD)
    }

    #[inline]
    pub(super) fn at(address: *const Self, number: u32) -> Self {
        Self { previous: Cell::new(address), next: Cell::new(address), token: Cell::new(0), number }
    }
}

/// Completes `Node::in_record`, once the record has its address.
pub(super) fn place_node(record: &Rc<Record>) {
    record.node.previous.set(node_of(record));
    record.node.next.set(node_of(record));
}

#[inline(always)]
pub(super) fn node_of(record: &Rc<Record>) -> *const Node {
    Rc::as_ptr(record).wrapping_byte_add(offset_of!(Record, node)).cast()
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
            (*node.cast::<ExtraNode>()).owner.get()
        }
    }
}

/// Whether nothing has woken the owner of `node` yet.
///
/// # Safety
///
/// The node must be linked.
#[inline(always)]
unsafe fn is_waiting(node: *const Node) -> bool {
    // SAFETY: the owner of a linked node is valid.
    unsafe { &*owner_of(node) }.status() == Status::Waiting
}

#[derive(Default)]
pub(crate) struct WaitQueue {
    head: Cell<*const Node>,
}

impl WaitQueue {
    pub(crate) const fn new() -> Self {
        Self { head: Cell::new(ptr::null()) }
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

    /// Wakes the longest waiter, and returns its token. The caller then owes it
    /// whatever it waits for.
    #[inline(always)]
    pub(crate) fn grant_first(&self) -> Option<Token> {
        let head = self.head.get();
        // SAFETY: the head is linked in this queue.
        unsafe {
            let Some(node) = head.as_ref() else {
                hint::cold_path();
                return None;
            };
            if node.number != IN_RECORD || !is_waiting(head) {
                return self.grant_to_any();
            }
            Some(self.grant(head))
        }
    }

    /// The whole of `grant_first`, of which only the commonest case is worth inlining.
    #[cold]
    #[inline(never)]
    fn grant_to_any(&self) -> Option<Token> {
        // SAFETY: it is linked in this queue.
        self.first_waiting().map(|node| unsafe { self.grant(node) })
    }

    /// # Safety
    ///
    /// `node` must be linked in this queue.
    #[inline(always)]
    unsafe fn grant(&self, node: *const Node) -> Token {
        // SAFETY: the caller's promise.
        unsafe {
            let token = (*node).token.get();
            self.wake(node, Cause::Grant);
            token
        }
    }

    /// Wakes each waiter whose token `is_met`, which must not use the queue. They are
    /// promised nothing.
    #[inline]
    pub(crate) fn notify(&self, mut is_met: impl FnMut(Token) -> bool) {
        let mut node = self.head.get();
        // SAFETY: every node that this visits is linked in this queue, and no coroutine runs.
        unsafe {
            let Some(tail) = node.as_ref().map(|head| head.previous.get()) else { return };
            loop {
                let next = (*node).next.get();
                if is_met((*node).token.get()) {
                    self.wake(node, Cause::Notice);
                }
                if node == tail {
                    return;
                }
                node = next;
            }
        }
    }

    #[inline]
    pub(crate) fn notify_all(&self) {
        self.notify(|_| true);
    }

    #[inline(always)]
    fn first_waiting(&self) -> Option<*const Node> {
        while !self.is_empty() {
            let head = self.head.get();
            // SAFETY: the head is linked in this queue.
            unsafe {
                if is_waiting(head) {
                    return Some(head);
                }
                hint::cold_path();
                self.unlink(head);
            }
        }
        None
    }

    /// # Safety
    ///
    /// `node` must be linked in this queue.
    #[inline(always)]
    unsafe fn wake(&self, node: *const Node, cause: Cause) {
        // SAFETY: the caller's promise, so the owner is valid.
        unsafe {
            let (owner, number) = (owner_of(node), (*node).number);
            if ManuallyDrop::new(Rc::from_raw(owner)).wake(cause) && number != IN_RECORD {
                (*owner).node.token.set(number);
            }
            self.unlink(node);
        }
    }

    /// # Safety
    ///
    /// `node` must be unlinked now, and again before it, the queue or its owner moves or is
    /// dropped. Its address must derive from that of its `Record` or `ExtraNode`.
    #[inline(always)]
    pub(super) unsafe fn link(&self, node: *const Node, token: Option<Token>) {
        // SAFETY: the caller's promise, and linked nodes are valid.
        unsafe {
            let head = self.head.get();
            if let Some(token) = token {
                (*node).token.set(token);
            }
            if head.is_null() {
                return self.head.set(node);
            }
            hint::cold_path();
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
    pub(super) unsafe fn leave(&self, node: *const Node) {
        // SAFETY: the caller's promise.
        unsafe {
            if (*node).next.get() != node {
                self.unlink(node);
            } else if self.head.get() == node {
                self.head.set(ptr::null());
            }
        }
    }

    /// # Safety
    ///
    /// `node` must be linked in this queue.
    #[inline(always)]
    unsafe fn unlink(&self, node: *const Node) {
        // SAFETY: the caller's promise, and linked nodes are valid.
        unsafe {
            let next = (*node).next.get();
            if next == node {
                return self.head.set(ptr::null());
            }
            hint::cold_path();
            let previous = (*node).previous.replace(node);
            (*node).next.set(node);
            (*previous).next.set(next);
            (*next).previous.set(previous);
            if self.head.get() == node {
                self.head.set(next);
            }
        }
    }
}
