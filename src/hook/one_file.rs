//! Waiting on one descriptor, whose flags and timeouts are the program's and stay in the kernel.
//!
//! On a thread, a call keeps its file even if the number is closed meanwhile. A hook has only the
//! number, so after each suspension it makes sure of the file, and fails with `EBADF` if that is
//! gone.

use std::os::fd::RawFd;
use std::time::Duration;

use nix::errno::Errno;

use super::call::{Call, Outcome, errno_of};
use super::query::{self, Purpose};
use super::retry::{Obstacle, pause_within, retry, wait_within};
use super::trust::Trust;
use super::{changes, trust};
use crate::coroutine::with_running;
use crate::event_loop::{Foreign, Memo, Woken, is_excused, last_clock_reading};
use crate::sys::epoll::Trigger;
use crate::sys::poll::{Events, PollFd};
use crate::time::{Moment, Timeout};

/// How often a writer to a Unix socket looks whether the peer has shut down its reading, for which
/// there is no event.
const UNIX_WRITERS_PATIENCE: Duration = Duration::from_millis(500);

/// How far the call's time limit has been worked out.
#[derive(Clone, Copy)]
enum Limit {
    Unknown,
    /// The call has waited on trust, since this moment if that is known.
    Unchecked(Option<Moment>),
    Known(Timeout),
}

pub(super) struct OneFile<'a> {
    call: Call<'a>,
    pub(super) fd: RawFd,
    purpose: Purpose,
    limit: Limit,
    /// Only for the first wait of a read, and only while the socket has nothing to read.
    pub(super) trust: Option<Trust>,
}

impl<'a> OneFile<'a> {
    /// Makes way for others first, if it is time to.
    #[inline(always)]
    pub(super) fn begin(call: Call<'a>, fd: RawFd, purpose: Purpose) -> Outcome<Self> {
        make_way_if_due(call, fd, purpose == Purpose::Write)?;
        Ok(Self { call, fd, purpose, limit: Limit::Unknown, trust: None })
    }

    pub(super) fn is_ready(&self) -> bool {
        query::is_ready(self.fd, self.purpose.interest())
    }

    pub(super) fn set_timeout(&mut self, timeout: Duration) {
        self.limit = Limit::Known(Timeout::After(timeout));
    }

    /// Goes on with a transfer of which `done` bytes are done, until `wanted` are, and returns how
    /// many are then. `attempt` gets that number too, and moves nothing at the end of the input.
    #[cold]
    #[inline(never)]
    pub(super) fn complete(
        &mut self,
        mut done: usize,
        wanted: usize,
        mut attempt: impl FnMut(usize) -> Outcome<usize>,
    ) -> usize {
        let (fd, purpose) = (self.fd, self.purpose);
        if !query::is_blocking(fd) {
            return done;
        }
        // The kernel gives each piece of a write to a Unix socket the whole time.
        let restarts_limit = purpose == Purpose::Write && query::is_unix(fd);
        // It also keeps an error for the next call, which an attempt would use up.
        let has_failed = || {
            query::events(fd, Events::empty()).contains(Events::ERR | Events::HUP)
                && (purpose == Purpose::Write || query::unread_bytes(fd) == 0)
        };
        while done < wanted && make_way_if_due(self.call, fd, false).is_ok() {
            if restarts_limit {
                self.limit = Limit::Unknown;
            }
            match retry(self, || if has_failed() { Ok(0) } else { attempt(done) }) {
                Ok(0) | Err(_) => break,
                Ok(more) => done += more,
            }
        }
        done
    }

    #[inline(never)]
    fn register_and_wait(&mut self) -> Outcome<Woken> {
        let (fd, entry) = (self.fd, PollFd::from_raw(self.fd, self.purpose.interest()));
        let may_trust = matches!(self.limit, Limit::Unknown) && self.purpose == Purpose::Read;
        let mut timeout = self.timeout()?;
        let settings = may_trust.then(|| trust::earn(fd)).flatten();
        let trigger = if settings.is_some() { Trigger::Edge } else { Trigger::Once };
        let Some(foreign) = Foreign::register(entry, trigger).map_err(errno_of)? else {
            return self.pause(Duration::from_millis(1));
        };
        settings.inspect(|&settings| foreign.memo().set(Memo::Trusted(settings)));

        let (file, start) = (foreign.file(fd), last_clock_reading());
        let longest =
            (self.purpose == Purpose::Write && query::is_unix(fd)).then_some(UNIX_WRITERS_PATIENCE);
        let woken = wait_within(longest, &mut timeout, |timeout| {
            self.call.wait(foreign.place(entry.events), &[entry], timeout)
        })?;
        self.limit = Limit::Known(timeout);
        if !foreign.still_has(file, fd) {
            return Err(Errno::EBADF);
        }
        if may_trust {
            trust::judge(&foreign, start, woken);
        }
        Ok(woken)
    }

    /// What is left of the call's time. Fails with `EAGAIN` if the descriptor is non-blocking.
    fn timeout(&mut self) -> Outcome<Timeout> {
        let start = match self.limit {
            Limit::Known(timeout) => return Ok(timeout),
            Limit::Unchecked(start) => start,
            Limit::Unknown => None,
        };
        let limit = match self.trust.as_ref().and_then(Trust::timeout_if_changed_since) {
            Some(limit) => limit,
            None if query::status_flags(self.fd)? & libc::O_NONBLOCK != 0 => {
                return Err(Errno::EAGAIN);
            }
            None => changes::time_limit(self.fd, self.purpose),
        };
        Ok(match (limit, start) {
            (Some(limit), Some(start)) => Timeout::At(start.plus(limit)),
            (limit, _) => limit.into(),
        })
    }

    fn pause(&mut self, pause: Duration) -> Outcome<Woken> {
        let mut timeout = self.timeout()?;
        let woken = keeping_file(self.fd, || pause_within(self.call, pause, &mut timeout))?;
        self.limit = Limit::Known(timeout);
        Ok(woken)
    }
}

impl Obstacle for OneFile<'_> {
    #[inline(always)]
    fn wait(&mut self) -> Outcome<Woken> {
        let (Limit::Unknown, Some(trust)) = (self.limit, &self.trust) else {
            return self.register_and_wait();
        };
        self.limit = Limit::Unchecked(trust.wait(self.call, self.fd)?);
        Ok(Woken::Notified)
    }

    #[inline(always)]
    fn is_known_to_block(&self) -> bool {
        self.trust.as_ref().is_some_and(Trust::is_drained)
    }

    fn pause_if_ready(&mut self, pause: Duration) -> Option<Outcome<Woken>> {
        self.is_ready().then(|| self.pause(pause))
    }
}

/// A call that could not block a thread neither suspends nor is cancelled.
#[inline(always)]
fn make_way_if_due(call: Call<'_>, fd: RawFd, begins_write: bool) -> Outcome<()> {
    if call.is_due_to_make_way() { make_way(call, fd, begins_write) } else { Ok(()) }
}

/// In libco a write that fits never switches, and programs hold locks across bursts of those. So
/// there a coroutine that is driven by hand makes way only in the end.
#[cold]
fn make_way(call: Call<'_>, fd: RawFd, begins_write: bool) -> Outcome<()> {
    let is_libcos = || with_running(|me| me.is_some_and(|me| !me.is_task() && !me.is_cancelled()));
    if !query::could_block(fd) || (begins_write && is_libcos() && is_excused()) {
        return Ok(());
    }
    keeping_file(fd, || call.make_way())
}

/// For a suspension during which `fd` is not registered.
fn keeping_file<T>(fd: RawFd, suspend: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    let (identity, value) = (query::identity(fd), suspend()?);
    (query::identity(fd) == identity).then_some(value).ok_or(Errno::EBADF)
}
