//! Making a call on another thread, for those that block inside the C library or on no descriptor.

use std::sync::LazyLock;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{SigSet, SigmaskHow};

use super::call::{Outcome, errno_of};
use crate::coroutine::may_suspend;
use crate::event_loop::EventLoop;
use crate::remote::BlockingPool;

/// As many threads as the program would have had. Its own pools could be full of jobs that wait for
/// these.
static POOL: LazyLock<BlockingPool> =
    LazyLock::new(|| BlockingPool::new(usize::MAX, Duration::from_secs(10)));

/// Fails with `ECANCELED` if the caller is cancelled. `f` then runs on, so it must own its data.
pub(super) fn offload<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> Outcome<T> {
    if !may_suspend() {
        return Ok(f());
    }
    EventLoop::current().map_err(errno_of)?;
    // The program does not know of these threads, so they must not take its signals.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    let job = POOL.spawn(f);
    mask.thread_set_mask()?;
    let job = job.map_err(|error| match errno_of(error) {
        // It would pass for a timeout.
        Errno::EAGAIN => Errno::ENOMEM,
        errno => errno,
    })?;
    job.wait().inspect_err(|_| job.cancel()).map_err(|_| Errno::ECANCELED)?;
    Ok(job.join().expect("a C function does not panic"))
}
