//! Running blocking code on other threads.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use std::{fmt, io};

use super::join::JoinHandle;
use crate::coroutine::discard;
use crate::cross::Pool;
use crate::event_loop::{Cost, begin_operation, is_cancellable};

/// Runs `f` on a thread of the [global pool](BlockingPool::global), where it may block.
///
/// # Panics
///
/// If the pool has no thread and cannot start one. [`BlockingPool::spawn`] returns that as an
/// error.
///
/// # Examples
///
/// ```
/// use std::{thread, time::Duration};
///
/// coloop::run(|| {
///     let job = coloop::spawn_blocking(|| {
///         thread::sleep(Duration::from_millis(5));
///         "slept"
///     });
///     // Other tasks run meanwhile.
///     assert_eq!(job.join().unwrap(), "slept");
/// });
/// ```
#[track_caller]
pub fn spawn_blocking<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    match BlockingPool::global().spawn(f) {
        Ok(job) => job,
        Err(error) => panic!("cannot spawn a blocking job: {error}"),
    }
}

/// Threads for code that blocks. They are started on demand up to a limit, past which jobs queue in
/// order, and each ends after it has been idle for a while.
///
/// Clones share the threads. Jobs outlive the pool and the loop that spawned them, but not the
/// process: nothing waits for a job whose handle was dropped.
///
/// ```
/// use std::time::Duration;
/// use coloop::remote::BlockingPool;
///
/// let database = BlockingPool::new(4, Duration::from_secs(60));
/// let query = database.spawn(|| vec!["row"])?;
/// let rows = coloop::run(|| query.join())?;
/// assert_eq!((rows, database.threads()), (vec!["row"], 1));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
pub struct BlockingPool(Arc<Pool>);

impl BlockingPool {
    /// A pool of up to `most_threads`, each of which ends after it has been idle for `keep_alive`.
    ///
    /// # Panics
    ///
    /// If `most_threads` is zero.
    #[track_caller]
    pub fn new(most_threads: usize, keep_alive: Duration) -> Self {
        assert!(most_threads > 0, "a blocking pool needs at least one thread");
        Self(Pool::new(most_threads, keep_alive))
    }

    /// The pool of [`spawn_blocking`], [`fs`](crate::fs) and name resolution, which all loops
    /// share: up to 512 threads, kept for 10 seconds.
    pub fn global() -> &'static Self {
        static GLOBAL: LazyLock<BlockingPool> =
            LazyLock::new(|| BlockingPool::new(512, Duration::from_secs(10)));
        &GLOBAL
    }

    /// Runs `f` on one of the threads.
    ///
    /// # Errors
    ///
    /// [`QuotaExceeded`](io::ErrorKind::QuotaExceeded) if the pool has no thread and cannot start
    /// one.
    pub fn spawn<T: Send + 'static>(
        &self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<JoinHandle<T>> {
        let (job, duty) = JoinHandle::new(None);
        // A destructor may panic too.
        let work = AssertUnwindSafe(move || duty.work(f)());
        self.0.submit(Box::new(move || panic::catch_unwind(work).unwrap_or_else(discard)))?;
        Ok(job)
    }

    /// How many threads it has now, busy or idle.
    pub fn threads(&self) -> usize {
        self.0.threads()
    }
}

impl fmt::Debug for BlockingPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BlockingPool")
            .field("threads", &self.threads())
            .field("most_threads", &self.0.most_threads)
            .field("keep_alive", &self.0.keep_alive)
            .finish()
    }
}

/// Calls `f` on the global pool and waits for it. Where a wait would block the thread anyway, it is
/// called there. A cancellation withdraws it, or if it has started, drops its result.
#[track_caller]
pub(crate) fn unblock<T: Send + 'static>(
    f: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    struct WithdrawOnDrop<T>(JoinHandle<T>);
    impl<T> Drop for WithdrawOnDrop<T> {
        fn drop(&mut self) {
            self.0.withdraw();
        }
    }

    if !is_cancellable() {
        return f();
    }
    begin_operation(Cost::SystemCall)?;
    let job = WithdrawOnDrop(BlockingPool::global().spawn(f)?);
    job.0.wait()?;
    job.0.take_result()?
}
