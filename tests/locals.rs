//! Coroutine-locals: whose copy is whose, and when it is dropped.

mod support;

use std::cell::{Cell, RefCell};
use std::thread;

use coloop::{CoroutineLocal, co_self, co_yield_ct, run, sleep, spawn, yield_now};
use support::*;

static NUMBER: CoroutineLocal<Cell<u32>> = CoroutineLocal::new(Cell::default);
static FIRST: CoroutineLocal<AtEnd> = CoroutineLocal::new(AtEnd::default);
static SECOND: CoroutineLocal<AtEnd> = CoroutineLocal::new(AtEnd::default);

type AtEnd = RefCell<Option<Defer<Box<dyn FnOnce()>>>>;

fn at_end(local: &'static CoroutineLocal<AtEnd>, f: impl FnOnce() + 'static) {
    local.with(|it| it.replace(Some(defer(Box::new(f)))));
}

#[test]
fn each_coroutine_and_the_thread_has_its_own_copy_even_on_a_reused_record() {
    NUMBER.with(|number| number.set(99));
    let keep = |value| {
        NUMBER.with(|number| {
            assert_eq!(number.replace(value), 0);
            yield_now();
            drop(started(|| NUMBER.with(|number| number.set(77))));
            assert_eq!((number.get(), NUMBER.with(Cell::get)), (value, value));
        });
    };
    run(|| {
        let stacks = one_shared_stack();
        for _ in 0..3 {
            let private = [1, 2].map(|value| spawn(move || keep(value)));
            let shared = [3, 4].map(|value| spawn_shared(&stacks, move || keep(value)));
            private.into_iter().chain(shared).for_each(|task| task.join().unwrap());
        }
    });
    assert_eq!(NUMBER.with(Cell::get), 99);
}

#[test]
fn a_destructor_runs_in_its_coroutine_may_wait_and_is_done_before_the_join() {
    let log = Log::default();
    let task = spawn(with!(log => move || {
        let me = co_self();
        at_end(&FIRST, move || log.push(co_self() == me && sleep(MS).is_ok()));
        7
    }));
    assert_eq!((task.join().unwrap(), log.take()), (7, vec!["true".into()]));
}

#[test]
fn destructors_run_after_a_panic_a_release_and_a_thread() {
    let log = Log::default();
    let set = |name| with!(log => move || at_end(&FIRST, move || log.push(name)));
    let (panics, released) = (set("panic"), set("release"));
    assert!(
        spawn(move || {
            panics();
            panic!("boom");
        })
        .join()
        .is_err()
    );
    drop(started(move || (released(), co_yield_ct())));
    assert_eq!(log.take(), ["panic", "release"]);

    let (sender, receiver) = std::sync::mpsc::channel();
    thread::spawn(|| at_end(&FIRST, move || sender.send(()).unwrap())).join().unwrap();
    assert_eq!(receiver.try_recv(), Ok(()));
}

#[test]
fn a_destructors_panic_is_the_tasks_and_the_other_values_are_still_dropped() {
    for (panics, other) in [(&FIRST, &SECOND), (&SECOND, &FIRST)] {
        let log = Log::default();
        let task = spawn(with!(log => move || {
            at_end(panics, || panic!("boom"));
            at_end(other, with!(log => move || log.push("other")));
            log.on_drop("result")
        }));
        assert_contains(task.join().err().unwrap(), "boom");
        assert_eq!(log.take(), ["other", "result"]);
    }
}

#[test]
fn values_that_destructors_make_are_dropped_too() {
    let log = Log::default();
    let make_second = with!(log => move || at_end(&SECOND, move || log.push("second")));
    spawn(with!(make_second => move || at_end(&FIRST, make_second))).join().unwrap();
    drop(spawn(move || defer(make_second)));
    turn_once();
    assert_eq!(log.take(), ["second"; 2]);

    let revives_itself = spawn(|| at_end(&FIRST, || FIRST.with(|_| ())));
    assert_contains(revives_itself.join().unwrap_err(), "during or after its destructor");
}

#[test]
fn a_handle_dropped_while_a_destructor_waits_still_drops_the_result() {
    let log = Log::default();
    let task = spawn(with!(log => move || (at_end(&FIRST, yield_now), log.on_drop("result"))));
    run(move || drop(task));
    assert_eq!(log.take(), ["result"]);
}
