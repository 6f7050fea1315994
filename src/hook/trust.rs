//! Waiting for input to a busy descriptor without a system call.
//!
//! A wait that knows nothing takes three: for `O_NONBLOCK`, for the socket's timeout, and to
//! register. After one short wait a socket is *trusted*. It is registered for edges, the answers
//! are remembered until `changes` outdates them, and on TCP the read that would fail is saved too.
//!
//! Some changes no hook sees: a raw system call, another process that sets `O_NONBLOCK`. So the
//! answers are asked for again when they are `LIFETIME` old, and a wait that long starts over.

use std::os::fd::RawFd;
use std::time::Duration;

use nix::errno::Errno;

use super::call::{Call, Outcome};
use super::changes;
use super::query::{self, Purpose};
use super::retry::wait_within;
use crate::coroutine::{Running, may_suspend, run_queue, with_running};
use crate::event_loop::{Foreign, Memo, Settings, Woken, last_clock_reading};
use crate::sys::closes;
use crate::sys::epoll::Trigger;
use crate::sys::poll::{Events, PollFd};
use crate::time::{Moment, Timeout};

const LIFETIME: Duration = Duration::from_millis(250);

pub(super) struct Trust {
    foreign: Foreign,
    timeout: Option<Duration>,
    changes: u32,
    /// Whether a short read proves the socket drained. `event_loop::source` says why that holds
    /// only for plain reads of TCP.
    drains: bool,
}

impl Trust {
    #[inline(always)]
    pub(super) fn recall(fd: RawFd, reads_plainly: bool) -> Option<Self> {
        let foreign = Foreign::find(fd).filter(|it| it.reports_edges() && !it.has_hung_up())?;
        let Memo::Trusted(mut settings) = foreign.memo().get() else { return None };
        if (settings.closes, settings.changes) != (closes::count(fd), changes::count())
            || last_clock_reading() > settings.good_until
        {
            settings = renew(&foreign, fd)?;
        }
        let drains = settings.is_tcp && reads_plainly && !changes::uses_low_water();
        Some(Self { foreign, timeout: settings.timeout, changes: settings.changes, drains })
    }

    #[inline(always)]
    pub(super) fn note_short_read(&self) {
        if self.drains {
            self.foreign.note_drained();
        }
    }

    #[inline(always)]
    pub(super) fn is_drained(&self) -> bool {
        self.drains && self.foreign.is_drained() && may_suspend()
    }

    /// A call keeps the settings that it began with, which the kernel may no longer have.
    pub(super) fn timeout_if_changed_since(&self) -> Option<Option<Duration>> {
        (changes::count() != self.changes).then_some(self.timeout)
    }

    /// Waits a while for input to a socket that has none. Returns when the wait began, unless it
    /// ended before the loop read the clock.
    #[inline(always)]
    pub(super) fn wait(&self, call: Call<'_>, fd: RawFd) -> Outcome<Option<Moment>> {
        let longest = self.timeout.map_or(LIFETIME, |limit| limit.min(LIFETIME));
        let (foreign, mut timeout) = (&self.foreign, Timeout::After(longest));
        let file = foreign.file(fd);
        foreign.note_drained();
        with_running(|running| running.map(Running::note_depth));
        let entries = [PollFd::from_raw(fd, Events::IN)];
        if call.wait(foreign.place(Events::IN), &entries, &mut timeout)? == Woken::TimedOut {
            foreign.memo().take();
        }
        run_queue::prefetch_next();
        if !foreign.still_has(file, fd) {
            return Err(Errno::EBADF);
        }
        Ok(if let Timeout::At(end) = timeout { Some(end.minus(longest)) } else { None })
    }
}

/// What to remember of `fd`, if its last wait to read was short and it is a blocking socket.
pub(super) fn earn(fd: RawFd) -> Option<Settings> {
    Foreign::find(fd).filter(|foreign| !matches!(foreign.memo().get(), Memo::Nothing))?;
    let is_tcp = query::number(fd, libc::SO_PROTOCOL)? == libc::IPPROTO_TCP && query::is_stream(fd);
    ask(fd, is_tcp)
}

/// Whether `entry` waits for nothing that a registration for edges leaves out.
pub(super) fn is_for_input(entry: PollFd) -> bool {
    let covered = Events::IN | Events::PRI | Events::RDHUP | Events::ALWAYS_REPORTED;
    entry.fd >= 0
        && entry.events.contains(Events::IN)
        && covered.contains(entry.events)
        && changes::are_seen()
}

/// The wait of a `poll` of one such entry, which has just found nothing. It needs no answers, so
/// any kind of file can earn this much trust.
pub(super) fn wait_for_input(
    call: Call<'_>,
    entry: PollFd,
    timeout: &mut Timeout,
) -> Outcome<Woken> {
    let known = Foreign::find(entry.fd);
    let memo = known.as_ref().map_or(Memo::Nothing, |foreign| foreign.memo().get());
    let is_current = matches!(memo, Memo::Watched(closes) | Memo::Trusted(Settings { closes, .. })
        if closes == closes::count(entry.fd));
    let (foreign, longest) = match known.filter(|foreign| is_current && foreign.reports_edges()) {
        Some(foreign) => (foreign, Some(LIFETIME)),
        None => {
            let trigger = if matches!(memo, Memo::Nothing) { Trigger::Once } else { Trigger::Edge };
            // The general wait knows what to do about an error, or a file that is always ready.
            let Ok(Some(foreign)) = Foreign::register(entry, trigger) else {
                return call.wait_for_any(&[entry], timeout);
            };
            if foreign.reports_edges() {
                foreign.memo().set(Memo::Watched(closes::count(entry.fd)));
            }
            (foreign, None)
        }
    };
    foreign.note_drained();
    let start = last_clock_reading();
    let woken =
        wait_within(longest, timeout, |it| call.wait(foreign.place(entry.events), &[entry], it))?;
    judge(&foreign, start, woken);
    Ok(woken)
}

/// Notes how a wait for input went.
pub(super) fn judge(foreign: &Foreign, start: Moment, woken: Woken) {
    foreign.memo().update(|memo| match memo {
        _ if woken == Woken::TimedOut || last_clock_reading() >= start.plus(LIFETIME) => {
            Memo::Nothing
        }
        Memo::Nothing => Memo::Brisk,
        memo => memo,
    });
}

/// Unless the socket has been closed, its registration holds.
#[cold]
fn renew(foreign: &Foreign, fd: RawFd) -> Option<Settings> {
    let Memo::Trusted(old) = foreign.memo().take() else { return None };
    let settings = (old.closes == closes::count(fd)).then(|| ask(fd, old.is_tcp))??;
    foreign.memo().set(Memo::Trusted(settings));
    Some(settings)
}

fn ask(fd: RawFd, is_tcp: bool) -> Option<Settings> {
    let (closes, changes) = (closes::count(fd), changes::count());
    let good_until = last_clock_reading().plus(LIFETIME);
    let timeout = changes::time_limit(fd, Purpose::Read);
    query::is_blocking(fd).then_some(Settings { closes, changes, good_until, timeout, is_tcp })
}
