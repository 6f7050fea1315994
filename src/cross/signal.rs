//! Signal handlers that ring a doorbell.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::{io, process};

use signal_hook_registry::{FORBIDDEN, SigId};

use super::doorbell::Doorbell;
use crate::sys::eventfd::EventFd;

/// Until it is dropped, each delivery of a signal is noted and then rings.
pub(crate) struct Action {
    id: SigId,
    pub(crate) signal: i32,
    /// The process that the signal has come to, or zero. A fork must not pass a signal on.
    pending_in: Arc<AtomicU32>,
}

impl Action {
    /// Not the C library's own signals, nor those of faults, which would come again at once.
    pub(crate) fn can_catch(signal: i32) -> bool {
        let exists = (1..32).contains(&signal) || (libc::SIGRTMIN()..=64).contains(&signal);
        exists && !FORBIDDEN.contains(&signal) && signal != libc::SIGBUS
    }

    pub(crate) fn new(signal: i32, doorbell: Arc<Doorbell<EventFd>>) -> io::Result<Self> {
        assert!(Self::can_catch(signal));
        let pending_in = Arc::new(AtomicU32::new(0));
        let note = Arc::clone(&pending_in);
        let action = move || {
            note.store(process::id(), Release);
            doorbell.ring_from_signal_handler();
        };
        // SAFETY: `getpid`, atomic operations and `write` are async-signal-safe, and cannot panic.
        let id = unsafe { signal_hook_registry::register(signal, action) }?;
        Ok(Self { id, signal, pending_in })
    }

    pub(crate) fn is_pending(&self) -> bool {
        let pending_in = self.pending_in.load(Acquire);
        pending_in != 0 && pending_in == process::id()
    }

    pub(crate) fn clear(&self) {
        self.pending_in.swap(0, AcqRel);
    }
}

impl Drop for Action {
    fn drop(&mut self) {
        signal_hook_registry::unregister(self.id);
    }
}
