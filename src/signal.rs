//! Waiting for Unix signals.
//!
//! ```
//! use coloop::signal::{Signal, Signals};
//!
//! coloop::run(|| {
//!     let signals = Signals::new([Signal::TERM, Signal::HUP])?;
//!     # nix::sys::signal::raise(nix::sys::signal::SIGHUP)?;
//!     match signals.recv()? {
//!         Signal::HUP => println!("reloading"),
//!         signal => println!("ending on {signal}"),
//!     }
//!     Ok::<(), std::io::Error>(())
//! })?;
//! # Ok::<(), std::io::Error>(())
//! ```

use std::cell::Cell;
use std::collections::BTreeSet;
use std::{fmt, io};

use crate::coroutine::{Place, Reason};
use crate::cross::Action;
use crate::event_loop::{Cancelled, Cost, Signalled, Site, begin_operation, wait};
use crate::time::Timeout;

/// The number of a signal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Signal(i32);

macro_rules! signals {
    ($($name:ident = $number:ident),+) => {
        impl Signal {
            $(
                #[doc = concat!("`", stringify!($number), "`.")]
                pub const $name: Self = Self(libc::$number);
            )+
        }
    };
}

signals!(
    ALRM = SIGALRM,
    CHLD = SIGCHLD,
    CONT = SIGCONT,
    HUP = SIGHUP,
    INT = SIGINT,
    KILL = SIGKILL,
    PIPE = SIGPIPE,
    QUIT = SIGQUIT,
    STOP = SIGSTOP,
    TERM = SIGTERM,
    TSTP = SIGTSTP,
    USR1 = SIGUSR1,
    USR2 = SIGUSR2,
    WINCH = SIGWINCH
);

impl Signal {
    /// Any signal, such as a real-time one. The call that takes it checks the number.
    pub const fn from_raw(number: i32) -> Self {
        Self(number)
    }

    /// Its number.
    pub const fn as_raw(self) -> i32 {
        self.0
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match nix::sys::signal::Signal::try_from(self.0) {
            Ok(known) => f.write_str(known.as_str()),
            Err(_) => write!(f, "signal {}", self.0),
        }
    }
}

impl fmt::Debug for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Receives signals on this thread's loop, from its creation until it is dropped.
///
/// Every `Signals` that asked for a signal gets it, on any loop. Deliveries of one signal that have
/// not been received yet count as one.
///
/// The handlers are shared with tokio and `signal-hook`, and call any that was there before. They
/// are never removed, so a signal that has once been asked for no longer has its default effect.
pub struct Signals {
    actions: Vec<Action>,
    /// Where to look first, so that a frequent signal cannot hide the others.
    next: Cell<usize>,
    event_loop: Signalled,
}

impl Signals {
    /// Starts to receive `signals`.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](io::ErrorKind::InvalidInput) for a number that is no signal, for `SIGKILL`
    /// and `SIGSTOP`, and for the signals of faults. Otherwise as
    /// [`EventLoop::current`](crate::EventLoop::current).
    pub fn new(signals: impl IntoIterator<Item = Signal>) -> io::Result<Self> {
        let signals: BTreeSet<i32> = signals.into_iter().map(Signal::as_raw).collect();
        // All are checked first, since installing a handler cannot be undone.
        if let Some(&number) = signals.iter().find(|&&number| !Action::can_catch(number)) {
            let message = format!("{} cannot be caught", Signal(number));
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let event_loop = Signalled::new()?;
        let actions = signals.into_iter().map(|number| Action::new(number, event_loop.doorbell()));
        Ok(Self { actions: actions.collect::<io::Result<_>>()?, next: Cell::new(0), event_loop })
    }

    /// Waits for one of the signals. Outside a coroutine it turns the event loop until then.
    ///
    /// # Errors
    ///
    /// If the caller is cancelled first. No signal is lost by that.
    ///
    /// # Panics
    ///
    /// In a callback of the loop, if it would have to wait.
    #[track_caller]
    pub fn recv(&self) -> Result<Signal, Cancelled> {
        begin_operation(Cost::Memory)?;
        loop {
            if let Some(signal) = self.try_recv() {
                return Ok(signal);
            }
            wait(self.place(), &mut Timeout::Never, Site::here(Reason::Signal))?;
        }
    }

    /// One of the signals, if any has come.
    pub fn try_recv(&self) -> Option<Signal> {
        let mut order = (self.next.get()..self.actions.len()).chain(0..self.next.get());
        let index = order.find(|&index| self.actions[index].is_pending())?;
        self.actions[index].clear();
        self.next.set(index + 1);
        Some(Signal(self.actions[index].signal))
    }

    pub(crate) fn has_pending(&self) -> bool {
        self.actions.iter().any(Action::is_pending)
    }

    pub(crate) fn place(&self) -> Place<'_> {
        self.event_loop.place()
    }
}

impl fmt::Debug for Signals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Signals").field("has_pending", &self.has_pending()).finish()
    }
}
