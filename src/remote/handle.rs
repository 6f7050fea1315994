//! Reaching a loop from another thread.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fmt, io};

use super::join::{Duty, JoinHandle};
use crate::event_loop::{EventLoop, Inbox};
use crate::sys::fork::Residence;
use crate::task::{self, Builder};

thread_local! {
    /// The tasks that other threads have spawned onto this one and may cancel, by their numbers.
    static GUESTS: RefCell<HashMap<u64, Stay>> = RefCell::default();
}

struct Stay {
    task: task::JoinHandle<()>,
    /// Here and not in the task, which is leaked if the thread ends while it is suspended.
    _duty: Box<dyn Any>,
}

/// Spawns onto an event loop, wakes it and stops it, from any thread.
///
/// It works until the loop is *stopped*: by [`stop`](Self::stop), by the return of the closure of
/// [`run`](crate::run), or by the end of its thread. After that it stays stopped, and
/// [`EventLoop::handle`] makes a new one. While a handle exists that works, its loop never reports
/// a deadlock.
///
/// ```
/// use std::{sync::mpsc, thread, time::Duration};
///
/// let (sender, handles) = mpsc::channel();
/// let worker = thread::spawn(move || {
///     sender.send(coloop::EventLoop::current()?.handle()).unwrap();
///     // Serves its handles until it is stopped.
///     coloop::run(|| coloop::sleep(Duration::MAX).unwrap_err());
///     Ok::<(), std::io::Error>(())
/// });
///
/// let handle = handles.recv()?;
/// assert_eq!(handle.spawn(|| 6 * 7)?.join()?, 42);
/// handle.stop();
/// assert!(handle.spawn(|| ()).is_err());
/// worker.join().unwrap()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct LoopHandle {
    inbox: Arc<Inbox>,
    residence: Residence,
}

impl EventLoop {
    /// A handle to this loop for other threads.
    pub fn handle(&self) -> LoopHandle {
        LoopHandle::new(self.inbox(), Residence::of_this_thread())
    }
}

impl LoopHandle {
    fn new(inbox: Arc<Inbox>, residence: Residence) -> Self {
        inbox.add_sender();
        Self { inbox, residence }
    }

    /// Starts `f` as a task on the loop. Tasks start in the order of these calls. One that is
    /// accepted as `run` ends starts cancelled.
    ///
    /// If the loop has no room for another stack, the task ends as by a panic that says so.
    ///
    /// # Errors
    ///
    /// If the loop has been stopped. The error holds `f`.
    pub fn spawn<F, T>(&self, f: F) -> Result<JoinHandle<T>, Stopped<F>>
    where
        F: FnOnce() -> T + Send + 'static,
        T: Send + 'static,
    {
        static SPAWNED: AtomicU64 = AtomicU64::new(0);
        let number = SPAWNED.fetch_add(1, Relaxed);
        let (handle, duty) = JoinHandle::new(Some(Guest { home: self.clone(), number }));
        self.post(f, move |f| start_guest(number, duty, f)).map_err(Stopped)?;
        Ok(handle)
    }

    /// Has the loop make a turn: one that is waiting returns, and a host finds the loop's
    /// descriptor readable. Wake-ups that come before that turn count as one.
    pub fn wake(&self) {
        if !self.residence.is_left_behind() {
            self.inbox.doorbell.ring();
        }
    }

    /// Stops the loop, and does not wait for that. The closure of [`run`](crate::run) is cancelled,
    /// and [`co_eventloop`](crate::co_eventloop) or [`EventLoop::turn`] returns `ECANCELED`:
    /// whichever drives the loop now, or else does next.
    pub fn stop(&self) {
        if !self.residence.is_left_behind() {
            self.inbox.close();
        }
    }

    /// Whether [`spawn`](Self::spawn) fails.
    pub fn is_stopped(&self) -> bool {
        self.inbox.is_closed() || self.residence.is_left_behind()
    }

    fn post<V: Send + 'static>(
        &self,
        value: V,
        call: impl FnOnce(V) + Send + 'static,
    ) -> Result<(), V> {
        if self.is_stopped() {
            return Err(value);
        }
        self.inbox.post(value, |value| Box::new(move || call(value)))
    }
}

impl Clone for LoopHandle {
    fn clone(&self) -> Self {
        Self::new(Arc::clone(&self.inbox), self.residence.clone())
    }
}

impl Drop for LoopHandle {
    fn drop(&mut self) {
        self.inbox.remove_sender();
    }
}

impl fmt::Debug for LoopHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LoopHandle").field("is_stopped", &self.is_stopped()).finish()
    }
}

/// Names a task that was spawned through a handle.
pub(super) struct Guest {
    home: LoopHandle,
    number: u64,
}

impl Guest {
    pub(super) fn cancel(&self) {
        _ = self.home.post(self.number, |number| {
            _ = GUESTS.try_with(|guests| guests.borrow().get(&number).map(|it| it.task.cancel()));
        });
    }
}

fn start_guest<T: 'static>(number: u64, duty: Duty<T>, f: impl FnOnce() -> T + 'static) {
    struct Departure(u64);
    impl Drop for Departure {
        fn drop(&mut self) {
            _ = GUESTS.try_with(|guests| guests.borrow_mut().remove(&self.0));
        }
    }

    let (work, departure) = (duty.work(f), Departure(number));
    let spawned = Builder::new().spawn(move || {
        let _departure = departure;
        work();
    });
    match spawned {
        Ok(task) => {
            let stay = Stay { task, _duty: Box::new(duty) };
            _ = GUESTS.try_with(|guests| guests.borrow_mut().insert(number, stay));
        }
        Err(error) => duty.work(|| task::cannot_spawn(error))(),
    }
}

/// Why [`LoopHandle::spawn`] failed, with the closure that was not spawned.
///
/// As an [`io::Error`] it is [`BrokenPipe`](io::ErrorKind::BrokenPipe).
pub struct Stopped<F>(pub F);

const STOPPED: &str = "the event loop has been stopped";

impl<F> fmt::Debug for Stopped<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Stopped(..)")
    }
}

impl<F> fmt::Display for Stopped<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(STOPPED)
    }
}

impl<F> Error for Stopped<F> {}

impl<F> From<Stopped<F>> for io::Error {
    fn from(_: Stopped<F>) -> Self {
        Self::new(io::ErrorKind::BrokenPipe, STOPPED)
    }
}
