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

use super::context::Fiber;
use super::record::{Record, Status};
use super::running::with_running;
use super::switch::innermost;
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
    /// For the occupant's frames. Every other coroutine with frames has its room in its slot.
    room: Cell<Room>,
}

type Room = Box<[Word]>;

impl SharedStack {
    pub(crate) fn new(size: StackSize) -> io::Result<Self> {
        let stack = Reservation::new(size)?.into_stack().map_err(|(_, error)| error)?;
        Ok(Self { stack, occupant: Cell::new(ptr::null()), room: Cell::default() })
    }

    /// Makes `record` the occupant.
    ///
    /// # Safety
    ///
    /// This must be its stack, and the caller must not be on a shared one.
    #[inline]
    unsafe fn move_in(&self, record: &Rc<Record>) {
        let occupant = self.occupant.replace(Rc::as_ptr(record));
        if occupant == Rc::as_ptr(record) {
            return;
        }
        // SAFETY: an occupant is valid. No fiber on a shared stack is under way while the caller
        // runs elsewhere. A slot is free from when its closure starts until just before it ends.
        unsafe {
            if let Some(occupant) = occupant.as_ref()
                && let Some(frames) = frames(occupant)
            {
                occupant.body.slot.put::<Room>(save(frames, self.room.take()));
            }
            let Some(frames) = frames(record) else { return record.start_on(self.stack.alias()) };
            let room = record.body.slot.take::<Room>();
            frames.copy_from_slice(&room[..frames.len()]);
            self.room.set(room);
        }
    }

    /// Forgets the frames of `record`, wherever they are.
    ///
    /// # Safety
    ///
    /// It must have frames for this stack, and never be resumed.
    pub(super) unsafe fn evict(&self, record: &Record) {
        if ptr::eq(self.occupant.get(), record) {
            self.occupant.set(ptr::null());
        } else {
            // SAFETY: it has lost the stack, so its slot holds its frames.
            drop(unsafe { record.body.slot.take::<Room>() });
        }
    }
}

/// Has the running coroutine's resumer switch into `record`, and returns its status afterwards.
///
/// # Safety
///
/// The running coroutine must be on a shared stack. `record` must not be running or have ended, and
/// must have started unless its stack is shared.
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

/// Runs `outermost` until it suspends or ends, and makes the switches that it delegates, and that
/// those on shared stacks delegate in turn. It is a loop, so that they can nest to any depth.
///
/// # Safety
///
/// It must be on a shared stack, and not be running or have ended. The caller must not be on one.
#[inline]
pub(super) unsafe fn switch_in(outermost: &Rc<Record>) -> Status {
    // SAFETY: a coroutine keeps its stack until it ends, and `move_in` puts its frames in place.
    // One that delegates holds a count of the delegated one, and makes the promises for it.
    unsafe {
        outermost.enter();
        loop {
            let record = ManuallyDrop::new(Rc::from_raw(innermost()));
            let shared = (*record.shared_stack.as_ptr()).as_deref().expect("it has not ended");
            shared.move_in(&record);
            let switched = record.resume_fiber();
            if switched == CoroutineResult::Yield(Status::Running) {
                let delegated = ManuallyDrop::new(Rc::from_raw(DELEGATED.get()));
                if delegated.is_on_shared_stack() {
                    delegated.enter();
                } else {
                    delegated.switch_to_own_stack();
                }
                continue;
            }
            let status = record.leave(switched);
            if let CoroutineResult::Return(_) = switched {
                shared.occupant.set(ptr::null());
                record.shared_stack.take();
            }
            if Rc::ptr_eq(&record, outermost) {
                return status;
            }
        }
    }
}

#[inline]
fn save(frames: &[Word], mut room: Room) -> Room {
    // The slack spares an allocation to a coroutine that waits at two depths in turn.
    if !(frames.len()..frames.len() * 4).contains(&room.len()) {
        room = Box::new_uninit_slice(frames.len());
    }
    room[..frames.len()].copy_from_slice(frames);
    room
}

/// Where the frames of `record` belong, if it has started: from its stack pointer up to its
/// yielder, which each resume writes anew.
///
/// # Safety
///
/// Its fiber must be suspended, and nothing else may use its stack meanwhile.
#[inline]
unsafe fn frames<'a>(record: &Record) -> Option<&'a mut [Word]> {
    // corosensei has no getter for a suspended stack pointer, and a reading from before the switch
    // is off by an amount that only the optimiser knows. But a fiber is four addresses, and the
    // lowest of them within the stack is that one. Cargo.toml pins the version for this.
    type Addresses = [usize; 4];
    const { assert!(size_of::<Fiber>() == size_of::<Addresses>()) };

    // SAFETY: the caller's promise, and a fiber has no padding.
    let addresses = unsafe {
        ptr::from_ref((*record.context.fiber.get()).as_ref()?).cast::<Addresses>().read()
    };
    let (top, reach) = (record.stack_top(), record.context.reach.get() as usize);
    let heights = addresses.map(|address| address.wrapping_sub(top - reach));
    let depth = reach - heights.into_iter().fold(reach, usize::min);
    // The initial stack pointer is among the four, but no suspended fiber's frames end there.
    assert!(depth > 3 * size_of::<Word>(), "a fiber holds its stack pointer");
    let start = ptr::with_exposed_provenance_mut(top - depth);
    // SAFETY: this lies within the stack, which is mapped, and any bytes are a `Word`.
    Some(unsafe { slice::from_raw_parts_mut(start, depth / size_of::<Word>()) })
}
