//! Timing short operations on a noisy machine.

use std::time::{Duration, Instant};

use crate::report::Row;

const ROUNDS: usize = 15;

/// A name, and a function that does the work once and returns the time of its measured part.
pub type Contender<'a> = (&'static str, &'a dyn Fn() -> Duration);

pub fn time(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// The contenders' best times for one of `operations`, in nanoseconds. They take turns, so that a
/// slow spell of the machine meets them all.
pub fn race(work: impl Into<String>, operations: usize, contenders: &[Contender<'_>]) -> Row {
    let mut best = vec![Duration::MAX; contenders.len()];
    for _ in 0..ROUNDS {
        for (best, (_, contender)) in best.iter_mut().zip(contenders) {
            *best = contender().min(*best);
        }
    }
    let nanos = best.iter().map(|best| best.as_nanos() as f64 / operations as f64);
    Row::new(work, contenders.iter().map(|(name, _)| *name).zip(nanos))
}

/// Runs `future` as a task: the future given to `block_on` itself is woken by a slower path.
pub fn on_tokio<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(runtime.spawn(future)).unwrap()
}

pub fn spawn_on_may<T: Send + 'static>(
    f: impl FnOnce() -> T + Send + 'static,
) -> may::coroutine::JoinHandle<T> {
    // SAFETY: the benchmarks' coroutines use no thread-locals and little stack, as may requires.
    unsafe { may::coroutine::spawn(f) }
}

pub fn on_may<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> T {
    spawn_on_may(f).join().unwrap()
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
