//! One loop for each core.

use std::num::NonZero;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{OnceLock, mpsc};
use std::{io, thread};

use super::handle::LoopHandle;
use crate::event_loop::{EventLoop, Turner};
use crate::sys::limits;
use crate::task::Builder;

/// Runs one closure on several event loops, each on a thread of its own.
///
/// A server gives each loop a listener of a [`SharedPort`](crate::net::SharedPort), or accepts on
/// one and [hands connections over](crate::net::TcpStream::detach).
///
/// ```no_run
/// use coloop::{net::SharedPort, remote::Cores};
///
/// let port = SharedPort::bind("127.0.0.1:7000")?;
/// Cores::all().run(|_| -> std::io::Result<()> {
///     let listener = port.listen()?;
///     loop {
///         let (stream, _) = listener.accept()?;
///         coloop::spawn(move || std::io::copy(&mut &stream, &mut &stream));
///     }
/// })?;
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// The threads are not pinned, since the threads and processes that they start would inherit that.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Cores(usize);

/// Which of the loops of [`Cores::run`] the caller is on.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Core<'a> {
    /// From zero, which is the loop of the thread that called `run`.
    pub index: usize,
    /// A handle to each loop, in that order.
    pub loops: &'a [LoopHandle],
}

impl Cores {
    /// As many loops as the process can run at once, given its affinity and its cgroup's quota.
    pub fn all() -> Self {
        Self(thread::available_parallelism().map_or(1, NonZero::get))
    }

    /// `count` loops.
    ///
    /// # Panics
    ///
    /// If `count` is zero.
    #[track_caller]
    pub fn new(count: usize) -> Self {
        assert!(count > 0, "there must be at least one loop");
        Self(count)
    }

    /// How many loops there will be.
    pub fn count(self) -> usize {
        self.0
    }

    /// Calls `f` on each loop as [`run`](crate::run) does, and returns the results when all have
    /// ended.
    ///
    /// # Errors
    ///
    /// The first error of `f`, or of starting a loop; a failure stops the other loops. If a thread
    /// cannot be started or set up, `f` is not called at all.
    ///
    /// # Panics
    ///
    /// A panic of `f` stops the other loops, and then continues in the caller.
    pub fn run<T, E>(self, f: impl Fn(Core<'_>) -> Result<T, E> + Sync) -> Result<Vec<T>, E>
    where
        T: Send,
        E: From<io::Error> + Send,
    {
        drop(Turner::claim("Cores::run")?);
        // Empty if a loop could not be set up.
        let loops: OnceLock<Vec<LoopHandle>> = OnceLock::new();
        let first_failure: OnceLock<usize> = OnceLock::new();
        let serve = |index: usize| {
            let loops = Some(loops.wait()).filter(|loops| !loops.is_empty())?;
            // Before `run` has ended the loop's other tasks, which takes time.
            let fail = || {
                first_failure.get_or_init(|| index);
                loops.iter().for_each(LoopHandle::stop);
            };
            let main = || {
                let result = panic::catch_unwind(AssertUnwindSafe(|| f(Core { index, loops })));
                result
                    .inspect_err(|_| fail())
                    .unwrap_or_else(|it| panic::resume_unwind(it))
                    .inspect_err(|_| fail())
            };
            let ended = panic::catch_unwind(AssertUnwindSafe(|| Builder::new().run(main)?));
            if !matches!(ended, Ok(Ok(_))) {
                fail();
            }
            Some(ended)
        };

        let mut ends = thread::scope(|scope| {
            let mut threads = Vec::new();
            let mut start = |index: usize| {
                let (sender, handle) = mpsc::channel();
                let work = move || {
                    _ = sender.send(EventLoop::current().map(|it| it.handle()));
                    serve(index)
                };
                let thread = thread::Builder::new().name(format!("coloop-{index}"));
                threads.push(thread.spawn_scoped(scope, work).map_err(limits::explain_thread)?);
                handle.recv().map_err(io::Error::other)?
            };
            let handles = (0..self.0).map(|index| match index {
                0 => EventLoop::current().map(|it| it.handle()),
                _ => start(index),
            });
            let handles: io::Result<Vec<_>> = handles.collect();
            loops.get_or_init(|| handles.as_ref().cloned().unwrap_or_default());
            handles?;
            let mut ends = vec![serve(0)];
            ends.extend(
                threads.into_iter().map(|thread| thread.join().unwrap_or_else(|it| Some(Err(it)))),
            );
            io::Result::Ok(ends)
        })?;

        // The other failures are only consequences of the first.
        ends.swap(0, first_failure.into_inner().unwrap_or(0));
        let ends: thread::Result<Vec<_>> = ends.into_iter().flatten().collect();
        ends.unwrap_or_else(|panic| panic::resume_unwind(panic)).into_iter().collect()
    }
}
