//! Descriptors that are not ours, as hooks wait on them.

use std::cell::Cell;
use std::io;
use std::os::fd::RawFd;

use super::memo::Memo;
use super::scheduler::{Armed, SharedDescriptor, open_poller, with_scheduler};
use crate::coroutine::Place;
use crate::sys::closes;
use crate::sys::epoll::{Registered, Trigger};
use crate::sys::poll::{Events, PollFd};
use crate::time::Moment;

/// The loop's entry for a number.
pub(crate) struct Foreign(SharedDescriptor);

/// Differs for each file that a number is found to name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct File {
    found: u32,
    closes: u32,
}

impl Foreign {
    /// `None` if nobody on this thread has ever waited on `fd`.
    #[inline]
    pub(crate) fn find(fd: RawFd) -> Option<Self> {
        with_scheduler(|scheduler| scheduler.reactor.find(fd)).map(Self)
    }

    /// Asks for an event when `entry` is met, or at once if it is already. `None` for a file whose
    /// state never changes.
    pub(crate) fn register(entry: PollFd, trigger: Trigger) -> io::Result<Option<Self>> {
        watch_for_close(entry.fd)?;
        let Some(Armed { descriptor, .. }) = Armed::with_trigger(&entry, trigger)? else {
            return Ok(None);
        };
        if descriptor.owners.get() == 0 {
            descriptor.seen.take();
        }
        Ok(Some(Self(descriptor)))
    }

    /// What `fd`, which is this entry's number, names now.
    #[inline]
    pub(crate) fn file(&self, fd: RawFd) -> File {
        File { found: self.0.file.get(), closes: closes::count(fd) }
    }

    #[inline]
    pub(crate) fn still_has(&self, file: File, fd: RawFd) -> bool {
        self.file(fd) == file || (closes::shares_count(fd) && self.confirm(file, fd))
    }

    #[cold]
    fn confirm(&self, file: File, fd: RawFd) -> bool {
        with_scheduler(|it| it.reactor.register(fd, &self.0, Trigger::Once)).is_ok()
            && self.0.file.get() == file.found
    }

    /// If so, no edge may be left to come.
    #[inline]
    pub(crate) fn has_hung_up(&self) -> bool {
        self.0.seen.get().intersects(Events::RDHUP | Events::HUP)
    }

    #[inline]
    pub(crate) fn memo(&self) -> &Cell<Memo> {
        &self.0.memo
    }

    /// Whether one can wait for input without registering.
    #[inline]
    pub(crate) fn reports_edges(&self) -> bool {
        !self.0.standing.get().is_empty()
    }

    #[inline]
    pub(crate) fn note_drained(&self) {
        self.0.note_drained();
    }

    #[inline]
    pub(crate) fn is_drained(&self) -> bool {
        self.0.is_drained()
    }

    /// It must be registered for `interest`.
    #[inline]
    pub(crate) fn place(&self, interest: Events) -> Place<'_> {
        let interest = interest | Events::ALWAYS_REPORTED;
        self.0.interest.update(|others| others | interest);
        self.0.place(interest)
    }

    pub(crate) fn notify_waiters(&self) {
        self.0.waiters.notify_all();
    }

    /// For a number that is about to be closed.
    pub(crate) fn expect_close(&self, fd: RawFd) {
        self.0.memo.take();
        if self.0.owners.get() > 0 {
            return;
        }
        with_scheduler(|scheduler| {
            // A duplicate of the file would keep its edges coming.
            if self.reports_edges() && scheduler.reactor.is_open_and(|it| !it.is_inherited()) {
                _ = scheduler.reactor.register(fd, &self.0, Trigger::Once);
            }
        });
        if self.0.watchers.borrow().is_empty() {
            self.0.expected.set(Registered::NewFile);
        }
    }
}

/// Has those who wait on `fd` woken when it is next closed through the C library.
pub(crate) fn watch_for_close(fd: RawFd) -> io::Result<()> {
    if !with_scheduler(|it| it.reactor.is_open_and(|poller| poller.closes.get().is_some())) {
        open_poller()?.listen_for_closes()?;
    }
    closes::mark(fd);
    Ok(())
}

/// A moment that has passed, and while the loop turns, not long ago.
#[inline]
pub(crate) fn last_clock_reading() -> Moment {
    with_scheduler(|scheduler| scheduler.timers.last_stamp())
}
