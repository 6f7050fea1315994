//! How a thread without an event loop sleeps until another wakes it.

use std::sync::Arc;
use std::task::Wake;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::doorbell::{Bell, Doorbell};
use super::spinner::Spinner;

thread_local! {
    static SPINNER: Spinner = const { Spinner::new() };
}

impl Bell for Thread {
    fn sound(&self) {
        self.unpark();
    }
}

pub(crate) struct Parker(Doorbell<Thread>);

impl Parker {
    /// For the calling thread.
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self(Doorbell::new(thread::current())))
    }

    /// Returns once it has been woken since the last call, or after `patience`.
    pub(crate) fn park(&self, patience: Duration) {
        if !SPINNER.with(|spinner| spinner.spin(|| self.0.is_rung())) {
            let start = Instant::now();
            while self.0.fall_asleep()
                && let Some(left) = patience.checked_sub(start.elapsed())
            {
                thread::park_timeout(left);
            }
        }
        self.0.answer();
    }
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.0.ring();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.ring();
    }
}
