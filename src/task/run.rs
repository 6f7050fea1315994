//! Driving the loop until one task has ended, and then ending all the others.

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::time::Duration;

use crate::coroutine::{self, Options, Record, Status};
use crate::event_loop::{self, Turner};
use crate::time::Moment;

/// How long cancelled tasks have to return by themselves.
const GRACE: Duration = Duration::from_millis(100);

#[track_caller]
pub(super) fn run_to_end<T>(options: Options, f: impl FnOnce() -> T) -> io::Result<T> {
    let turner = Turner::claim("run")?;
    coroutine::create_borrowing(options, f, |main| {
        event_loop::schedule(main.record());
        let has_ended = || {
            if turner.take_stop_request() {
                main.record().cancel();
            }
            main.record().status().has_ended()
        };
        let driven = panic::catch_unwind(AssertUnwindSafe(|| turner.turn_until(has_ended)));
        if cfg!(panic = "abort")
            && let Ok(Err(error)) = &driven
        {
            // `main` borrows from our caller and cannot be unwound, so there is no returning.
            panic!("{error}");
        }
        // After a deadlock or a callback's panic, `main` must not go on as if it had a future.
        event_loop::release(main.record());
        let drained = panic::catch_unwind(AssertUnwindSafe(|| drain(&turner)));
        unwind_tasks();
        turner.trim_all();

        if let Some(panic) = main.record().take_panic() {
            panic::resume_unwind(panic);
        }
        for step in [driven, drained] {
            step.unwrap_or_else(|panic| panic::resume_unwind(panic))?;
        }
        Ok(main.take().expect("main has neither panicked nor been released"))
    })?
}

/// Cancels the tasks, those that they spawn meanwhile too, and runs them for the grace period.
fn drain(turner: &Turner) -> io::Result<()> {
    let mut deadline = None;
    loop {
        turner.end_handles();
        let tasks = live_tasks();
        if tasks.is_empty() || deadline.is_some_and(|deadline| Moment::now() >= deadline) {
            return Ok(());
        }
        // A task's children hear of it from that task, unless it has shielded them.
        let inherits = |task: &Record| {
            task.parent().is_some_and(|it| it.is_task() && !it.status().has_ended())
        };
        tasks.into_iter().filter(|task| !inherits(task)).for_each(|task| task.cancel());
        if turner.is_stuck() {
            return Ok(());
        }
        turner.turn(deadline.or(Some(Moment::PAST)))?;
        // Counted from here, so that it does not matter how many tasks the first turn had to wake.
        deadline.get_or_insert_with(|| Moment::now().plus(GRACE));
    }
}

fn unwind_tasks() {
    // Destructors may spawn.
    while let tasks = live_tasks()
        && !tasks.is_empty()
    {
        tracing::warn!(count = tasks.len(), "unwinding tasks that did not end when cancelled");
        tasks.iter().for_each(event_loop::release);
    }
}

/// With any coroutine that has been dropped, and lingers for its children.
fn live_tasks() -> Vec<Rc<Record>> {
    let mut records = coroutine::live();
    // One can be running only on a stack that has been leaked.
    records.retain(|it| (it.is_task() || it.is_released()) && it.status() != Status::Running);
    records
}
