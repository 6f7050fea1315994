//! This thread's records: all of them, for reports and shutdown, and the vacant ones, for reuse.
//!
//! A record is listed for as long as it is allocated, so reusing one costs no bookkeeping.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::rc::{Rc, Weak};
use std::{io, ptr};

use super::record::{Driver, Record, Status};
use super::vacancies::Vacancies;
use super::{overflow, places, queue};
use crate::sys::thread_state::{self, ExitHook};

const MOST_VACANT: usize = 4096;

struct Registry {
    all: RefCell<Vec<Weak<Record>>>,
    vacant: Vacancies,
}

thread_local! {
    static REGISTRY: ManuallyDrop<Registry> = const {
        ManuallyDrop::new(Registry { all: RefCell::new(Vec::new()), vacant: Vacancies::new() })
    };
}

static ON_EXIT: ExitHook = ExitHook::new(|| {
    shrink();
    if with_registry(|registry| !registry.all.borrow().is_empty()) {
        _ = ON_EXIT.arm();
    }
});

#[inline(always)]
fn with_registry<R>(f: impl FnOnce(&Registry) -> R) -> R {
    thread_state::with(&REGISTRY, f)
}

/// A record that belongs to no coroutine, and to no other handle.
#[inline]
pub(super) fn vacant(name: Option<String>) -> io::Result<Rc<Record>> {
    if name.is_none()
        && let Some(record) = with_registry(|registry| registry.vacant.pop())
    {
        return Ok(record);
    }
    allocate(name)
}

fn allocate(name: Option<String>) -> io::Result<Rc<Record>> {
    if with_registry(|registry| registry.all.borrow().is_empty()) {
        ON_EXIT.arm()?;
        overflow::report_on_this_thread()?;
    }
    let record = Rc::new(Record::vacant(name));
    queue::place_node(&record);
    with_registry(|registry| {
        let mut all = registry.all.borrow_mut();
        record.registry_index.set(all.len().try_into().expect("at most 2^32 coroutines"));
        all.push(Rc::downgrade(&record));
    });
    Ok(record)
}

/// A record to stand for the thread's own stack, so that code there can wait in queues.
pub(crate) fn thread_record() -> io::Result<Rc<Record>> {
    let record = allocate(None)?;
    record.driver.set(Driver::Thread);
    // This keeps it out of the run queue.
    record.next.set(ptr::dangling());
    record.context.status.set(Status::Running);
    Ok(record)
}

/// Keeps `record` for reuse if this handle, which is about to be dropped, is its last.
#[inline(always)]
pub(crate) fn recycle(record: &Rc<Record>) {
    if Rc::strong_count(record) == 1 && record.status().has_ended() && record.is_reusable() {
        with_registry(|registry| {
            if registry.vacant.len() < MOST_VACANT {
                registry.vacant.push(Rc::clone(record));
            }
        });
    }
}

/// Every coroutine of this thread that has not ended.
pub(crate) fn live() -> Vec<Rc<Record>> {
    with_registry(|registry| {
        let all = registry.all.borrow();
        all.iter().filter_map(Weak::upgrade).filter(|record| !record.status().has_ended()).collect()
    })
}

/// Whether a burst of coroutines has come and gone.
pub(crate) fn has_surplus() -> bool {
    with_registry(|registry| {
        let all = registry.all.borrow();
        all.capacity() > 4 * all.len().max(MOST_VACANT)
    })
}

/// Frees the room that a burst of coroutines left behind.
pub(crate) fn shrink() {
    places::free_spare_nodes();
    with_registry(|registry| {
        while registry.vacant.pop().is_some() {}
        let mut all = registry.all.borrow_mut();
        let room = all.len() * 2;
        all.shrink_to(room);
    });
}

impl Drop for Record {
    fn drop(&mut self) {
        let index = self.registry_index.get();
        with_registry(|registry| {
            let mut all = registry.all.borrow_mut();
            all.swap_remove(index as usize);
            if let Some(moved) = all.get(index as usize).and_then(Weak::upgrade) {
                moved.registry_index.set(index);
            }
        });
    }
}
