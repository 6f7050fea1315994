//! One loop for each core.

use std::num::NonZero;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{OnceLock, mpsc};
use std::{io, iter, thread};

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
    /// cannot be started or open its descriptors, `f` is not called at all.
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
        let team = Team::default();
        let mut ends = thread::scope(|scope| {
            let mut threads = Vec::new();
            let mut start = |index: usize| {
                let ((sender, handle), team, f) = (mpsc::channel(), &team, &f);
                let work = move || {
                    _ = sender.send(own_handle());
                    team.serve(index, f)
                };
                let thread = thread::Builder::new().name(format!("coloop-{index}"));
                threads.push(thread.spawn_scoped(scope, work).map_err(limits::explain_thread)?);
                handle.recv().map_err(io::Error::other)?
            };
            let handles = iter::once(own_handle()).chain((1..self.0).map(&mut start));
            let handles: io::Result<Vec<_>> = handles.collect();
            team.loops.get_or_init(|| handles.as_ref().ok().cloned());
            let others = threads.into_iter().map(|thread| thread.join().expect("`serve` catches"));
            // Joining also waits for the threads to close their descriptors, which the scope would
            // not.
            let ends: Vec<_> = iter::once(team.serve(0, &f)).chain(others).flatten().collect();
            handles.map(|_| ends)
        })?;

        // The other failures are only consequences of the first.
        ends.swap(0, team.first_failure.into_inner().unwrap_or(0));
        let ends: thread::Result<Vec<_>> = ends.into_iter().collect();
        ends.unwrap_or_else(|panic| panic::resume_unwind(panic)).into_iter().collect()
    }
}

fn own_handle() -> io::Result<LoopHandle> {
    Ok(EventLoop::current()?.handle())
}

/// What the loops of one `Cores::run` share.
#[derive(Default)]
struct Team {
    /// `None` if one could not be set up.
    loops: OnceLock<Option<Vec<LoopHandle>>>,
    first_failure: OnceLock<usize>,
}

impl Team {
    /// Waits for all loops to be set up, and runs the one at `index` if they are.
    fn serve<T, E: From<io::Error>>(
        &self,
        index: usize,
        f: &impl Fn(Core<'_>) -> Result<T, E>,
    ) -> Option<thread::Result<Result<T, E>>> {
        let core = Core { index, loops: self.loops.wait().as_deref()? };
        // The inner one acts before `run` has ended this loop's other tasks, which takes time.
        let main = || self.watch(core, || f(core)).unwrap_or_else(|it| panic::resume_unwind(it));
        Some(self.watch(core, || Builder::new().run(main)?))
    }

    /// Calls `f`, and stops all loops if it fails or panics.
    fn watch<T, E>(
        &self,
        core: Core<'_>,
        f: impl FnOnce() -> Result<T, E>,
    ) -> thread::Result<Result<T, E>> {
        let end = panic::catch_unwind(AssertUnwindSafe(f));
        if !matches!(end, Ok(Ok(_))) {
            self.first_failure.get_or_init(|| core.index);
            core.loops.iter().for_each(LoopHandle::stop);
        }
        end
    }
}
