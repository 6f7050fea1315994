//! `run`, `spawn`, `join`, `sleep`, cancellation and deadlocks.

mod support;

use std::backtrace::Backtrace;
use std::cell::{Cell, RefCell};
use std::error::Error;
use std::rc::Rc;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{hint, io, panic, thread};

use coloop::{
    Builder, Cancelled, Item, JoinHandle, co_create, co_poll, co_resume, run, sleep, spawn,
    yield_now,
};
use support::*;

#[test]
fn run_borrows_returns_and_can_be_called_again() {
    let mut total = 0;
    for round in 1..=3 {
        total += run(|| total + spawn(move || round).join().unwrap());
    }
    assert_eq!(total, 11);
}

#[test]
fn tasks_take_turns_in_order() {
    let log = Log::default();
    run(|| {
        let tasks = ["a", "b", "c"].map(|name| {
            spawn(with!(log => move || {
                log.push(name);
                yield_now();
                log.push(name.to_uppercase());
            }))
        });
        log.push("main");
        tasks.into_iter().for_each(|task| task.join().unwrap());
    });
    assert_eq!(log.take(), ["main", "a", "b", "c", "A", "B", "C"]);
}

#[test]
fn results_of_any_size_arrive_and_unclaimed_ones_are_dropped_once() {
    let log = Log::default();
    run(|| {
        assert_eq!(spawn(|| [5_u128; 500]).join().unwrap(), [5; 500]);
        drop(spawn(with!(log => move || log.on_drop("detached first"))));
        let late = spawn(with!(log => move || (log.on_drop("detached later"), [0_u8; 100])));
        yield_now();
        assert_eq!(log.take(), ["detached first"]);
        drop(late);
        assert_eq!(log.take(), ["detached later"]);
    });
    assert!(log.is_empty());
}

#[test]
fn join_outside_a_coroutine_turns_the_loop() {
    assert_eq!(spawn(|| sleep(MS).map(|()| 7)).join().unwrap(), Ok(7));
}

#[test]
fn a_panic_reaches_join_with_its_payload() {
    run(|| {
        let error = spawn(|| panic::panic_any(42_i32)).join().unwrap_err();
        assert!(error.is_panic() && !error.is_cancelled());
        assert_eq!(error.into_panic().unwrap().downcast_ref(), Some(&42_i32));

        let error: Box<dyn Error + Send + Sync> =
            spawn(|| panic!("{}", hint::black_box(1))).join().unwrap_err().into();
        assert_eq!(error.to_string(), "the task panicked: 1");
    });
}

#[test]
fn a_panicking_task_cannot_suspend_and_so_poisons_no_other() {
    static LOCK: Mutex<()> = Mutex::new(());
    let log = Log::default();
    run(|| {
        let bystander = spawn(|| {
            let _guard = LOCK.lock().unwrap();
            yield_now();
            thread::panicking()
        });
        let panicking = spawn(with!(log => move || {
            let _cleanup = defer(|| {
                yield_now();
                log.push(sleep(MS) == Err(Cancelled));
            });
            panic!("boom");
        }));
        assert!(panicking.join().unwrap_err().is_panic());
        assert!(!bystander.join().unwrap());
    });
    assert_eq!(log.take(), ["true"]);
    assert!(!LOCK.is_poisoned());
}

#[test]
fn panics_in_unclaimed_results_and_payloads_stay_in_their_task() {
    let alive = run(|| {
        spawn(|| defer(|| panic!("in a result")));
        spawn(|| panic::panic_any(defer(|| panic!("in a payload"))));
        yield_now();
        spawn(|| true).join().unwrap()
    });
    assert!(alive);
}

#[test]
fn a_panic_in_main_continues_after_the_others_have_ended() {
    let log = Log::default();
    let message = panic_message(|| {
        run(|| {
            spawn(with!(log => move || log.push(sleep(LONG).is_err())));
            yield_now();
            panic!("boom")
        })
    });
    assert_eq!((message.as_str(), log.take()), ("boom", vec!["true".into()]));
}

#[test]
fn backtraces_cross_the_switch() {
    #[inline(never)]
    fn on_the_thread() -> String {
        hint::black_box(run(in_the_task))
    }
    #[inline(never)]
    fn in_the_task() -> String {
        let trace = Rc::new(Cell::new(String::new()));
        let capture = with!(trace => move || trace.set(Backtrace::force_capture().to_string()));
        co_resume(&co_create(capture).unwrap()).unwrap();
        trace.take()
    }
    let trace = on_the_thread();
    assert_contains(&trace, "::in_the_task\n");
    assert_contains(&trace, "::on_the_thread\n");
}

#[test]
fn sleep_is_never_early_wherever_in_a_tick_it_starts() {
    run(|| {
        // Keeps the loop turning, so that it sees every tick begin.
        spawn(|| while sleep(Duration::ZERO).is_ok() {});
        for micros in (1..3000).step_by(61) {
            let (duration, start) = (Duration::from_micros(micros), Instant::now());
            sleep(duration).unwrap();
            assert!(start.elapsed() >= duration);
        }
    });
}

#[test]
fn sleepers_wake_in_order_after_a_stall_and_long_ones_sleep_on() {
    let log = Log::default();
    run(|| {
        let forever = spawn(|| sleep(Duration::MAX));
        let sleepers = [5, 20, 70, 140].map(|millis| {
            spawn(with!(log => move || sleep(millis * MS).map(|()| log.push(millis))))
        });
        yield_now();
        thread::sleep(150 * MS);
        sleepers.into_iter().for_each(|sleeper| sleeper.join().unwrap().unwrap());
        assert!(!forever.is_finished());
    });
    assert_eq!(log.take(), ["5", "20", "70", "140"]);
}

#[test]
fn sleep_until_is_never_early_and_takes_a_past_deadline() {
    let deadline = Instant::now() + 3 * MS;
    for _ in 0..2 {
        run(|| coloop::sleep_until(deadline)).unwrap();
        assert!(Instant::now() >= deadline);
    }
}

#[test]
fn sleep_outside_a_coroutine_blocks_the_thread() {
    let (task, start) = (spawn(|| ()), Instant::now());
    sleep(3 * MS).unwrap();
    assert!(start.elapsed() >= 3 * MS && !task.is_finished());
}

#[test]
fn cancellation_ends_the_present_wait_and_every_later_one() {
    run(|| {
        let task = spawn(|| {
            assert_eq!(sleep(LONG), Err(Cancelled));
            assert_eq!(sleep(Duration::ZERO), Err(Cancelled));
            assert_cancelled(co_poll(&mut [], None));
            let error = spawn(|| sleep(LONG)).join().unwrap_err();
            assert!(error.is_cancelled());
            assert_cancelled(Err::<(), _>(error.into()));
        });
        yield_now();
        task.cancel();
        task.join().unwrap();
        // Records are reused, cancellation is not.
        assert_eq!(spawn(|| sleep(MS)).join().unwrap(), Ok(()));
    });
}

#[test]
fn a_wait_that_completed_before_the_cancellation_keeps_its_result() {
    run(|| {
        let inner = spawn(|| (yield_now(), 7).1);
        let outer = spawn(|| inner.join());
        yield_now();
        yield_now();
        assert!(!outer.is_finished());
        outer.cancel();
        assert_eq!(outer.join().unwrap().unwrap(), 7);
    });
}

#[test]
fn run_cancels_and_drains_the_other_tasks() {
    let log = Log::default();
    run(|| {
        spawn(with!(log => move || log.push(format!("asleep {:?}", sleep(LONG)))));
        yield_now();
        spawn(with!(log => move || log.push(format!("unstarted {:?}", sleep(LONG)))));
    });
    let mut events = log.take();
    events.sort();
    assert_eq!(events, ["asleep Err(Cancelled)", "unstarted Err(Cancelled)"]);
    assert!(!has_timers());
}

#[test]
fn run_unwinds_tasks_that_ignore_cancellation() {
    let log = Log::default();
    let stubborn = run(|| {
        spawn(with!(log => move || {
            let spawned = log.on_drop("spawned by a destructor");
            let _respawn = defer(|| drop(spawn(move || drop(spawned))));
            let _local = log.on_drop("local");
            loop {
                _ = sleep(LONG);
            }
        }))
    });
    assert_eq!(log.take(), ["local", "spawned by a destructor"]);
    assert!(stubborn.join().unwrap_err().is_cancelled());
}

#[test]
fn run_returns_although_every_task_spawns_another() {
    fn respawn(live: Rc<()>) {
        spawn(move || respawn(Rc::clone(&live)));
    }
    let live = Rc::new(());
    run(|| respawn(Rc::clone(&live)));
    assert_eq!(Rc::strong_count(&live), 1);
}

#[test]
fn a_panic_in_dropping_an_unstarted_task_does_not_end_the_shutdown() {
    let log = Log::default();
    run(|| {
        spawn(with!(log => move || {
            let (bomb, last) = (defer(|| panic!("boom")), log.on_drop("last"));
            let _respawn = defer(|| drop((spawn(move || drop(bomb)), spawn(move || drop(last)))));
            loop {
                yield_now();
            }
        }));
    });
    assert_eq!(log.take(), ["last"]);
}

#[test]
fn a_deadlock_is_reported_with_who_waits_where() {
    let log = Log::default();
    let error = Builder::new()
        .run(|| {
            let _local = log.on_drop("main unwound");
            let first: Rc<RefCell<Option<JoinHandle<()>>>> = Rc::default();
            let join_first = with!(first => move || _ = first.take().unwrap().join());
            let second = Builder::new().name("second").spawn(join_first).unwrap();
            first.replace(Builder::new().name("first").spawn(|| _ = second.join()).ok());
            let _by_hand = co_create(|| ());
            _ = co_poll(&mut [], None);
        })
        .unwrap_err();
    let line = line!() - 3;
    assert_eq!(error.kind(), io::ErrorKind::Deadlock);
    let report = error.to_string();
    let entry = |start: &str| report.lines().find(|line| line.trim().starts_with(start)).unwrap();
    assert_contains(entry("task \"first\""), "to join task \"second\"");
    assert_contains(entry("task \"second\""), "to join task \"first\"");
    assert_contains(entry("task \"main\""), &format!("waits at tests/tasks.rs:{line}:"));
    assert_contains(entry("coroutine (created at tests/tasks.rs:"), "waits for co_resume");
    assert_eq!(log.take(), ["main unwound"]);
}

#[test]
fn a_large_deadlock_is_summarised() {
    let report = panic_message(|| {
        run(|| {
            (0..99).for_each(|_| _ = spawn(|| co_poll(&mut [], None)));
            co_poll(&mut [], None)
        })
    });
    assert!(report.starts_with("deadlock") && report.ends_with("and 68 more"), "{report}");
}

#[test]
fn an_armed_item_is_not_a_deadlock_until_it_has_fired() {
    let (log, (reader, writer)) = (Log::default(), io::pipe().unwrap());
    Item::new(with!(log => move |_, _| log.push("descriptor")))
        .watch(&reader, coloop::Events::IN)
        .unwrap();
    let mut writer = Some(writer);
    Item::new(move |_, _| drop(writer.take())).set_timeout(2 * MS);
    let error = Builder::new().run(|| co_poll(&mut [], None)).unwrap_err();
    assert_eq!((error.kind(), log.take()), (io::ErrorKind::Deadlock, vec!["descriptor".into()]));
}

#[test]
fn absurd_stack_sizes_are_refused() {
    for size in [0, 1, (32 << 10) - 1, (1 << 30) + 1, usize::MAX] {
        let builder = Builder::new().stack_size(size);
        let errors = [
            builder.clone().spawn(|| ()).unwrap_err(),
            builder.clone().co_create(|| ()).unwrap_err(),
            builder.run(|| ()).unwrap_err(),
        ];
        for error in errors {
            assert_eq!(error.kind(), io::ErrorKind::InvalidInput);
            assert_contains(error, &format!("stack size of {size} bytes"));
        }
    }
}
