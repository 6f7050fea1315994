//! Guarded stacks, from per-thread pools.
//!
//! A coroutine *reserves* a stack when it is created, which is where errors show, and picks one
//! when it first runs. So any number of coroutines that never suspend share one hot stack.
#![allow(unsafe_code)]

mod chunk;
mod pool;
mod size;

use std::cell::{Cell, RefCell};
use std::io;
use std::marker::PhantomData;
use std::mem::{self, ManuallyDrop};
use std::num::NonZeroUsize;

use corosensei::stack::StackPointer;

use self::pool::Pool;
pub(crate) use self::size::StackSize;
use crate::sys::cpu::CACHE_LINE;
use crate::sys::thread_state::{self, ExitHook};

struct Pools {
    by_class: [RefCell<Pool>; StackSize::CLASSES],
    /// A bit for each class that has ever had a chunk.
    used: Cell<u16>,
    /// The last stack of the default size to be freed, kept outside its pool: passing one stack
    /// from task to task is the commonest case, and finding it in the pool takes a while.
    hot: Cell<Option<StackPointer>>,
}

thread_local! {
    static POOLS: ManuallyDrop<Pools> = const {
        ManuallyDrop::new(Pools {
            by_class: [const { RefCell::new(Pool::new()) }; StackSize::CLASSES],
            used: Cell::new(0),
            hot: Cell::new(None),
        })
    };
}

static ON_EXIT: ExitHook = ExitHook::new(unmap_free_stacks);

#[inline(always)]
fn with_pool<R>(size: StackSize, f: impl FnOnce(&mut Pool) -> R) -> R {
    thread_state::with(&POOLS, |pools| f(&mut pools.by_class[size.class()].borrow_mut()))
}

fn sizes_in_use() -> impl Iterator<Item = StackSize> {
    let used = thread_state::with(&POOLS, |pools| pools.used.get());
    StackSize::all()
        .take_while(move |size| used >> size.class() != 0)
        .filter(move |size| used & 1 << size.class() != 0)
}

/// How many free stacks a pool keeps indefinitely: 64 of the default size.
fn kept(size: StackSize) -> usize {
    (16 << 20) / size.bytes()
}

/// Whether this thread holds free stacks that [`trim`] would give back.
pub(crate) fn has_surplus() -> bool {
    sizes_in_use().any(|size| with_pool(size, |pool| pool.has_surplus(kept(size))))
}

/// Gives a batch of this thread's surplus stacks back to the kernel.
pub(crate) fn trim() {
    sizes_in_use().for_each(|size| with_pool(size, |pool| pool.trim(kept(size))));
}

/// A stack still in use stays mapped for ever: other threads may hold references into it.
fn unmap_free_stacks() {
    if let Some(top) = thread_state::with(&POOLS, |pools| pools.hot.take()) {
        with_pool(StackSize::DEFAULT, |pool| pool.give_back(top.get()));
    }
    for size in sizes_in_use() {
        with_pool(size, |pool| {
            while pool.has_surplus(0) {
                pool.trim(0);
            }
            if pool.is_empty() {
                *pool = Pool::new();
            } else {
                _ = ON_EXIT.arm();
            }
        });
    }
}

/// The right to one of this thread's stacks.
pub(crate) struct Reservation {
    size: StackSize,
    _this_thread: PhantomData<*const ()>,
}

impl Reservation {
    #[inline]
    pub(crate) fn new(size: StackSize) -> io::Result<Self> {
        while !with_pool(size, Pool::try_reserve) {
            grow(size)?;
        }
        Ok(Self { size, _this_thread: PhantomData })
    }

    /// Fails only if the kernel has no memory for the page table entries of a guard.
    #[inline]
    pub(crate) fn into_stack(self) -> Result<Stack, (Self, io::Error)> {
        let size = self.size;
        if size == StackSize::DEFAULT
            && let Some(top) = thread_state::with(&POOLS, |pools| pools.hot.take())
        {
            mem::forget(self);
            with_pool(StackSize::DEFAULT, Pool::unreserve);
            return Ok(Stack::new(top, size));
        }
        let top = match with_pool(size, Pool::take) {
            Ok(top) => top,
            Err(error) => return Err((self, error)),
        };
        mem::forget(self);
        let top = StackPointer::new(top).expect("no stack ends at address zero");
        Ok(Stack::new(top, size))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        with_pool(self.size, Pool::unreserve);
    }
}

#[cold]
fn grow(size: StackSize) -> io::Result<()> {
    ON_EXIT.arm()?;
    thread_state::with(&POOLS, |pools| pools.used.update(|used| used | 1 << size.class()));
    with_pool(size, |pool| pool.grow(size))
}

/// A stack in use. Dropping it returns it to the pool.
///
/// It is one word, since every record has one: the top, which is aligned to a cache line, plus the
/// size class, plus `ALIAS`.
pub(crate) struct Stack(NonZeroUsize, PhantomData<*const ()>);

impl Stack {
    const ALIAS: usize = StackSize::CLASSES;

    #[inline]
    fn new(top: StackPointer, size: StackSize) -> Self {
        Self(top | size.class(), PhantomData)
    }

    #[inline]
    pub(crate) fn top(&self) -> usize {
        self.0.get() & !(CACHE_LINE - 1)
    }

    #[inline]
    pub(crate) fn size(&self) -> StackSize {
        StackSize::of_class(self.0.get())
    }

    /// The same stack, but dropping the result does nothing.
    ///
    /// # Safety
    ///
    /// The result may be used only while `self` lives and no other frames are on it.
    #[inline]
    pub(crate) unsafe fn alias(&self) -> Self {
        Self(self.0 | Self::ALIAS, PhantomData)
    }
}

// SAFETY: `Chunk::take` guards a slot before handing it out, the pool neither hands it out again
// nor discards or unmaps it before it is given back, and tops are aligned to a cache line.
unsafe impl corosensei::stack::Stack for Stack {
    #[inline]
    fn base(&self) -> StackPointer {
        // SAFETY: no stack ends at address zero.
        unsafe { StackPointer::new_unchecked(self.top()) }
    }

    fn limit(&self) -> StackPointer {
        let guard = self.size().guard_below(self.top());
        StackPointer::new(guard.start).expect("no mapping starts at address zero")
    }
}

impl Drop for Stack {
    #[inline]
    fn drop(&mut self) {
        let (mut surplus, size) = (StackPointer::new(self.top()), self.size());
        if self.0.get() & Self::ALIAS != 0 {
            return;
        }
        if size == StackSize::DEFAULT {
            surplus = thread_state::with(&POOLS, |pools| pools.hot.replace(surplus));
        }
        if let Some(top) = surplus {
            with_pool(size, |pool| pool.give_back(top.get()));
        }
    }
}
