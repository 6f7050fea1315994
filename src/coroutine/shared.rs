//! Stacks that many coroutines take turns on.
//!
//! The *occupant* of a shared stack is the coroutine whose frames are on it. They stay there when
//! it suspends, and move to the heap only when another coroutine needs the stack.
//!
//! No switch starts from a shared stack. A coroutine there that resumes another suspends itself
//! instead, and has its own resumer do it. So frames are copied only by code that runs elsewhere,
//! every frame that is moved belongs to a suspended fiber, and no fiber's link to its resumer
//! points into a shared stack.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::rc::Rc;
use std::{io, ptr, slice};

use corosensei::CoroutineResult;

use super::record::{Record, Status};
use super::running::with_running;
use super::switch::Fiber;
use crate::stack::{Reservation, Stack, StackSize};

type Word = MaybeUninit<usize>;

thread_local! {
    /// The coroutine that the one which has just suspended as `Running` wants resumed.
    static DELEGATED: Cell<*const Record> = const { Cell::new(ptr::null()) };
}

pub(crate) struct SharedStack {
    stack: Stack,
    /// Null, or a coroutine with frames, which therefore holds a count of its record.
    occupant: Cell<*const Record>,
}

impl SharedStack {
    pub(crate) fn new(size: StackSize) -> io::Result<Self> {
        Ok(Self { stack: Reservation::new(size)?.into_stack()?, occupant: Cell::new(ptr::null()) })
    }
}

/// A coroutine's right to a shared stack, and the room for its frames while it is not the occupant.
#[derive(Default)]
pub(super) struct Tenancy(Cell<Option<Terms>>);

struct Terms {
    shared: Rc<SharedStack>,
    saved: Box<[Word]>,
}

impl Tenancy {
    pub(super) fn begin(&self, shared: Rc<SharedStack>) {
        self.0.set(Some(Terms { shared, saved: Box::default() }));
    }

    pub(super) fn end(&self) {
        self.0.take();
    }

    /// # Safety
    ///
    /// It must have begun and not ended, and the borrow must be the only one.
    #[inline]
    #[expect(clippy::mut_from_ref, reason = "the caller's promise")]
    unsafe fn terms(&self) -> &mut Terms {
        // SAFETY: the caller's promise.
        unsafe { (*self.0.as_ptr()).as_mut().unwrap_unchecked() }
    }
}

/// Has the running coroutine's resumer switch into `record`, and returns its status afterwards.
///
/// # Safety
///
/// As for `switch_from_here`, except that the running coroutine must be on a shared stack.
#[cold]
pub(super) unsafe fn delegate_switch(record: &Rc<Record>) -> Status {
    with_running(|running| {
        let me = running.expect("a coroutine is running");
        // Unlike other suspensions this may happen during a panic, since no bystander gets to run.
        me.assert_own_stack();
        DELEGATED.set(Rc::as_ptr(record));
        me.switch_out(Status::Running);
    });
    record.status()
}

/// Runs `record` on its shared stack until it suspends or ends.
///
/// # Safety
///
/// It must be the innermost coroutine, suspended or not started, and the caller must not be on a
/// shared stack.
#[inline(never)]
pub(super) unsafe fn resume(record: &Rc<Record>) -> CoroutineResult<Status, Status> {
    // SAFETY: `move_in` puts the frames in place. The delegating coroutine holds a count of the
    // delegated one, and makes the promises for the switch into it.
    unsafe {
        loop {
            move_in(record);
            match record.resume_fiber() {
                CoroutineResult::Yield(Status::Running) => {
                    ManuallyDrop::new(Rc::from_raw(DELEGATED.get())).switch_from_here();
                }
                ended @ CoroutineResult::Return(_) => {
                    record.tenancy.terms().shared.occupant.set(ptr::null());
                    record.tenancy.end();
                    return ended;
                }
                suspended => return suspended,
            }
        }
    }
}

/// Makes `record` the occupant of its stack.
///
/// # Safety
///
/// As for `resume`.
#[inline]
unsafe fn move_in(record: &Rc<Record>) {
    // SAFETY: a tenancy lasts until its coroutine ends, and no borrow of one outlives this call.
    // An occupant is valid. No fiber on a shared stack is under way while the caller runs elsewhere.
    unsafe {
        let Terms { shared, saved } = record.tenancy.terms();
        let occupant = shared.occupant.replace(Rc::as_ptr(record));
        if occupant == Rc::as_ptr(record) {
            return;
        }
        if let Some(occupant) = occupant.as_ref()
            && let Some(frames) = frames(occupant, &shared.stack)
        {
            save(frames, &mut occupant.tenancy.terms().saved);
        }
        match frames(record, &shared.stack) {
            Some(frames) => frames.copy_from_slice(&saved[..frames.len()]),
            None => record.start_on(shared.stack.alias()),
        }
    }
}

#[inline]
fn save(frames: &[Word], room: &mut Box<[Word]>) {
    // The slack spares an allocation to a coroutine that waits at two depths in turn.
    if !(frames.len()..frames.len() * 4).contains(&room.len()) {
        *room = Box::new_uninit_slice(frames.len());
    }
    room[..frames.len()].copy_from_slice(frames);
}

/// The part of `stack` that the frames of `record` belong in, if it has started.
///
/// # Safety
///
/// Its fiber must be suspended and belong on `stack`, which nothing else may use meanwhile.
#[inline]
unsafe fn frames<'a>(record: &Record, stack: &Stack) -> Option<&'a mut [Word]> {
    // corosensei has no getter for a suspended stack pointer, and a reading from before the switch
    // is off by an amount that only the optimiser knows. But a fiber is four addresses, and the
    // lowest of them within the stack is that one. Cargo.toml pins the version for this.
    type Addresses = [usize; 4];
    const { assert!(size_of::<Fiber>() == size_of::<Addresses>()) };

    // SAFETY: the caller's promise, and a fiber has no padding.
    let addresses = unsafe {
        ptr::from_ref((*record.context.fiber.get()).as_ref()?).cast::<Addresses>().read()
    };
    let depths = addresses.map(|address| stack.top().wrapping_sub(address));
    let depth = depths.into_iter().filter(|&depth| stack.size().holds(depth)).max().unwrap_or(0);
    assert!(stack.top() - depth < record.stack_top(), "the stack pointer is below the yielder");
    let start = ptr::with_exposed_provenance_mut(stack.top() - depth);
    // SAFETY: this lies within the stack, which is mapped, and any bytes are a `Word`.
    Some(unsafe { slice::from_raw_parts_mut(start, depth / size_of::<Word>()) })
}
