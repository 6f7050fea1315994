//! Signal handlers that ring a doorbell.
#![allow(unsafe_code)]

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use signal_hook_registry::{FORBIDDEN, SigId};

use super::doorbell::Doorbell;
use crate::sys::eventfd::EventFd;

/// The signals that have come. Signal `n` is bit `n - 1`.
#[derive(Default)]
pub(crate) struct Pending(pub(crate) AtomicU64);

/// Until it is dropped, each delivery of a signal is noted and then rings.
pub(crate) struct Action(SigId);

impl Action {
    /// Not the C library's own signals, nor those of faults, which would come again at once.
    pub(crate) fn can_catch(signal: i32) -> bool {
        let exists = (1..32).contains(&signal) || (libc::SIGRTMIN()..=64).contains(&signal);
        exists && !FORBIDDEN.contains(&signal) && signal != libc::SIGBUS
    }

    pub(crate) fn new(
        signal: i32,
        pending: Arc<Pending>,
        doorbell: Arc<Doorbell<EventFd>>,
    ) -> io::Result<Self> {
        assert!(Self::can_catch(signal));
        let action = move || {
            pending.0.fetch_or(1 << (signal - 1), Ordering::Release);
            doorbell.ring_from_signal_handler();
        };
        // SAFETY: two atomic operations and a `write` are async-signal-safe, and cannot panic.
        unsafe { signal_hook_registry::register(signal, action) }.map(Self)
    }
}

impl Drop for Action {
    fn drop(&mut self) {
        signal_hook_registry::unregister(self.0);
    }
}
