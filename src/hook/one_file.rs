//! Waiting on one descriptor, whose flags and timeouts are the program's and stay in the kernel.
//!
//! A wait that knows nothing takes three system calls: for `O_NONBLOCK`, for the socket's timeout,
//! and to register. A socket that is read again and again saves them all, and on TCP the read that
//! would fail too. After one short wait it is *trusted*: registered for edges, with the answers
//! remembered until `changes` outdates them.
//!
//! Some changes no hook sees: a raw system call, another process that sets `O_NONBLOCK`. So a wait
//! relies on trust for `BRIEF` at most, and then starts over from nothing.

use std::ffi::c_int;
use std::os::fd::RawFd;
use std::time::Duration;

use nix::errno::Errno;

use super::call::{Call, Outcome, errno_of};
use super::retry::{Obstacle, pause_within, retry};
use super::{changes, query};
use crate::coroutine::{Running, run_queue, with_running};
use crate::event_loop::{Foreign, Memo, Settings, Woken, last_clock_reading};
use crate::sys::epoll::Trigger;
use crate::sys::poll::{Events, PollFd};
use crate::time::{Moment, Timeout};

const BRIEF: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Read,
    Write,
    Accept,
    Connect,
}

impl Purpose {
    pub(super) fn interest(self) -> Events {
        if matches!(self, Self::Read | Self::Accept) { Events::IN } else { Events::OUT }
    }

    fn timeout_option(self) -> c_int {
        if self.interest() == Events::IN { libc::SO_RCVTIMEO } else { libc::SO_SNDTIMEO }
    }
}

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
    /// While the socket is trusted.
    trust: Option<(Foreign, Settings)>,
    /// Whether the attempts are plain reads, which find nothing in a socket that is drained.
    reads_plainly: bool,
}

impl<'a> OneFile<'a> {
    /// Makes way for others first, if it is time to.
    #[inline(always)]
    pub(super) fn begin(call: Call<'a>, fd: RawFd, purpose: Purpose) -> Outcome<Self> {
        call.begin(|| query::could_block(fd))?;
        Ok(Self { call, fd, purpose, limit: Limit::Unknown, trust: None, reads_plainly: false })
    }

    /// For a socket that is about to be read.
    #[inline(always)]
    pub(super) fn recall(&mut self, reads_plainly: bool) {
        self.reads_plainly = reads_plainly;
        self.trust = Foreign::find(self.fd).and_then(|foreign| {
            let Memo::Trusted { stamp, settings } = foreign.memo().get() else { return None };
            let settings = match stamp == changes::stamp(self.fd) {
                true => settings,
                false => renew_trust(&foreign, self.fd)?,
            };
            foreign.reports_edges().then_some((foreign, settings))
        });
    }

    /// Notes that a read has left part of its buffer empty. `event_loop::source` says why that
    /// proves nothing except on TCP.
    #[inline(always)]
    pub(super) fn note_short_read(&self) {
        if let Some((foreign, Settings { is_tcp: true, .. })) = &self.trust
            && self.reads_plainly
        {
            foreign.note_drained();
        }
    }

    /// For a call that goes on to wait although the socket has something to read.
    pub(super) fn distrust(&mut self) {
        self.trust = None;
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
        self.distrust();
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
        while done < wanted && self.call.begin(|| true).is_ok() {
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

    fn entry(&self) -> PollFd {
        PollFd::from_raw(self.fd, self.purpose.interest())
    }

    #[inline(always)]
    fn wait_on_trust(
        &self,
        foreign: &Foreign,
        brief: Duration,
    ) -> Outcome<(Woken, Option<Moment>)> {
        let (mut timeout, closes) = (Timeout::After(brief), changes::stamp(self.fd).closes);
        let file = foreign.file();
        foreign.note_drained();
        with_running(|running| running.map(Running::note_depth));
        let woken = self.call.wait(foreign.place(Events::IN), &[self.entry()], &mut timeout)?;
        run_queue::prefetch_next();
        if changes::stamp(self.fd).closes != closes {
            (foreign.file() == file && foreign.confirm_file(self.fd))
                .then_some(())
                .ok_or(Errno::EBADF)?;
        }
        let Timeout::At(end) = timeout else { return Ok((woken, None)) };
        Ok((woken, Some(end.minus(brief))))
    }

    #[inline(never)]
    fn wait_knowing_nothing(&mut self) -> Outcome<Woken> {
        changes::start_watching();
        let (fd, entry, stamp) = (self.fd, self.entry(), changes::stamp(self.fd));
        let is_first = matches!(self.limit, Limit::Unknown);
        let mut timeout = self.timeout()?;
        let memo = Foreign::find(fd).map_or(Memo::Nothing, |foreign| foreign.memo().get());
        let may_trust = is_first && self.purpose == Purpose::Read;
        let protocol = (may_trust && !matches!(memo, Memo::Nothing))
            .then(|| query::number(fd, libc::SO_PROTOCOL))
            .flatten();
        let trigger = if protocol.is_some() { Trigger::Edge } else { Trigger::Once };
        let Some(foreign) = Foreign::register(entry, trigger).map_err(errno_of)? else {
            return self.pause(Duration::from_millis(1));
        };
        if let Some(protocol) = protocol {
            let timeout = if let Timeout::After(limit) = timeout { Some(limit) } else { None };
            let is_tcp = protocol == libc::IPPROTO_TCP && !query::is_unix(fd);
            foreign.memo().set(Memo::Trusted { stamp, settings: Settings { timeout, is_tcp } });
        }

        let (file, start) = (foreign.file(), last_clock_reading());
        let woken = self.call.wait(foreign.place(entry.events), &[entry], &mut timeout)?;
        self.limit = Limit::Known(timeout);
        let may_be_closed = changes::stamp(fd).closes != stamp.closes;
        if foreign.file() != file || (may_be_closed && !foreign.confirm_file(fd)) {
            return Err(Errno::EBADF);
        }
        if may_trust && last_clock_reading() > start.plus(BRIEF) {
            foreign.memo().take();
        } else if may_trust && protocol.is_none() {
            foreign.memo().set(Memo::Brisk);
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
        if query::status_flags(self.fd)? & libc::O_NONBLOCK != 0 {
            return Err(Errno::EAGAIN);
        }
        let timeout = match (time_limit(self.fd, self.purpose), start) {
            (Some(limit), Some(start)) => Timeout::At(start.plus(limit)),
            (limit, _) => Timeout::from(limit),
        };
        self.limit = Limit::Known(timeout);
        Ok(timeout)
    }

    fn pause(&mut self, pause: Duration) -> Outcome<Woken> {
        let (mut timeout, closes) = (self.timeout()?, changes::stamp(self.fd).closes);
        let identity = query::identity(self.fd);
        let woken = pause_within(self.call, pause, &mut timeout)?;
        self.limit = Limit::Known(timeout);
        if changes::stamp(self.fd).closes != closes && query::identity(self.fd) != identity {
            return Err(Errno::EBADF);
        }
        Ok(woken)
    }
}

impl Obstacle for OneFile<'_> {
    #[inline(always)]
    fn wait(&mut self) -> Outcome<Woken> {
        let (Limit::Unknown, Some((foreign, settings))) = (self.limit, &self.trust) else {
            self.trust = None;
            return self.wait_knowing_nothing();
        };
        let brief = settings.timeout.map_or(BRIEF, |limit| limit.min(BRIEF));
        let (woken, start) = self.wait_on_trust(foreign, brief)?;
        if woken == Woken::TimedOut {
            foreign.memo().take();
        }
        self.limit = Limit::Unchecked(start);
        Ok(Woken::Notified)
    }

    #[inline(always)]
    fn is_known_to_block(&mut self) -> bool {
        matches!(&self.trust, Some((foreign, settings))
            if self.reads_plainly && settings.is_tcp && foreign.is_drained())
    }

    fn pause_if_ready(&mut self, pause: Duration) -> Option<Outcome<Woken>> {
        query::is_ready(self.fd, self.purpose.interest()).then(|| self.pause(pause))
    }
}

/// For a trusted socket whose stamp is out of date. Unless it was closed, its registration holds.
#[cold]
fn renew_trust(foreign: &Foreign, fd: RawFd) -> Option<Settings> {
    let Memo::Trusted { stamp: old, settings } = foreign.memo().take() else { return None };
    let stamp = changes::stamp(fd);
    (stamp.closes == old.closes && query::is_blocking(fd)).then(|| {
        let settings = Settings { timeout: time_limit(fd, Purpose::Read), ..settings };
        foreign.memo().set(Memo::Trusted { stamp, settings });
        settings
    })
}

fn time_limit(fd: RawFd, purpose: Purpose) -> Option<Duration> {
    let own = query::timeout(fd, purpose.timeout_option())?;
    let has_default = own.is_zero() && matches!(purpose, Purpose::Read | Purpose::Write);
    Some(if has_default { changes::default_socket_timeout() } else { own })
        .filter(|it| !it.is_zero())
}
