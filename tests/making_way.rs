//! Code that never has to wait, or whose waits all fail, still lets the others run.

mod support;

use std::cell::Cell;
use std::rc::Rc;
use std::thread;
use std::time::Duration;

use coloop::sync::{self, Mutex, RecvError};
use coloop::{Elapsed, checkpoint, run, scope, select, sleep, spawn, timeout, yield_now};
use support::*;

#[test]
fn operations_that_never_have_to_wait_still_meet_the_deadline_and_let_others_run() {
    run(|| {
        let (mutex, (sender, receiver)) = (Mutex::new(()), sync::unbounded());
        let busy: [&dyn Fn() -> bool; 4] = [
            &|| mutex.lock().is_ok(),
            &|| sender.send(()).is_ok() && receiver.recv().is_ok(),
            &|| select::wait(select::after(Duration::ZERO)).is_ok(),
            &|| checkpoint().is_ok(),
        ];
        for operation in busy {
            assert_eq!(timeout(2 * MS, || while operation() {}), Err(Elapsed));
            let other = spawn(|| sleep(MS));
            while !other.is_finished() {
                assert!(operation());
            }
        }
    });
}

#[test]
fn ignoring_the_error_does_not_freeze_the_loop() {
    run(|| {
        let (other, (_sender, receiver)) = (spawn(|| sleep(10 * MS)), sync::channel::<()>(1));
        let stubborn = || {
            while !other.is_finished() {
                assert_eq!(receiver.recv(), Err(RecvError::Cancelled));
            }
        };
        assert_eq!(timeout(Duration::ZERO, stubborn), Err(Elapsed));
    });
}

#[test]
fn a_task_that_ignores_the_error_makes_way_after_a_few() {
    let failures = Rc::new(Cell::new(0));
    run(|| {
        let (_sender, receiver) = sync::channel::<()>(1);
        for kind in 0..2 {
            let task = spawn(with!(failures, receiver => move || {
                while failures.get() < 1000 {
                    let has_failed = match kind {
                        0 => receiver.recv().is_err(),
                        _ => Mutex::new(()).lock().is_err(),
                    };
                    failures.update(|count| count + u32::from(has_failed));
                }
            }));
            task.cancel();
            yield_now();
            assert!(failures.replace(1000) < 20);
            task.join().unwrap();
            failures.set(0);
        }
    });
}

#[test]
fn a_worker_with_slow_jobs_makes_way_after_each_once_its_pace_is_known() {
    let (sender, jobs) = sync::unbounded();
    (0..30).for_each(|job| sender.send(job).unwrap());
    drop(sender);
    run(|| {
        spawn(with!(jobs => move || jobs.iter().for_each(|_| thread::sleep(MS))));
        let mut left = vec![jobs.len()];
        while !jobs.is_empty() {
            yield_now();
            left.push(jobs.len());
        }
        assert!(left[1] >= 12 && left[1..].windows(2).all(|it| it[0] - it[1] == 1), "{left:?}");
    });
}

#[test]
fn inside_a_scope_the_thread_makes_way_as_a_coroutine_does() {
    let mutex = Mutex::new(());
    let steps: [&dyn Fn(); 4] =
        [&yield_now, &|| sleep(Duration::ZERO).unwrap(), &|| checkpoint().unwrap(), &|| {
            drop(mutex.lock())
        }];
    for step in steps {
        scope(|scope| {
            let child = scope.spawn(|| sleep(MS));
            while !child.is_finished() {
                step();
            }
            assert_eq!(child.join().unwrap(), Ok(()));
        });
    }
}
