//! Scopes whose parent is dropped, leaked, shut down or deadlocked.

mod support;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;
use std::{mem, panic};

use coloop::{
    Builder, Coroutine, Scope, Status, co_yield_ct, run, scope, shield, sleep, spawn, yield_now,
};
use support::*;

/// A coroutine with a child and a grandchild, each of which borrows from the one before. The
/// grandchild calls `f`.
fn three_generations(log: &Log, f: impl FnOnce() + 'static) -> Coroutine {
    let parent = with!(log => move || {
        let _parent = log.on_drop("parent");
        let child = || {
            let _child = log.on_drop("child");
            scope(|scope| drop(scope.spawn(|| (log.on_drop("grandchild"), f(), sleep(LONG)))));
        };
        scope(|scope| drop(scope.spawn(child)));
        log.push("must not go on");
    });
    started(parent)
}

#[test]
fn dropping_the_parent_unwinds_its_descendants_first() {
    let log = Log::default();
    let parent = three_generations(&log, || ());
    turn_for(2 * MS);
    drop(parent);
    assert_eq!(log.take(), ["grandchild", "child", "parent"]);
    turn_once();
    assert!(!has_timers());

    drop(three_generations(&log, || unreachable!()));
    assert_eq!(log.take(), ["parent"]);
    turn_once();
}

#[test]
fn a_descendant_may_drop_the_parent_that_it_borrows_from() {
    // Often enough for a count that stayed in the reused records to reach its limit.
    for panics in [false, true].repeat(20) {
        let (log, handle) = (Log::default(), Rc::new(RefCell::new(None)));
        let parent = three_generations(
            &log,
            with!(log, handle => move || {
                let _logs = log.on_drop("dropped the parent");
                let _parent = handle.take();
                assert!(!panics, "boom");
            }),
        );
        let watched = coloop::CoroutineRef::clone(&parent);
        handle.replace(Some(parent));
        turn_until(|| watched.status().has_ended());
        assert_eq!(log.take(), ["dropped the parent", "grandchild", "child", "parent"]);
    }
}

/// Starts a coroutine whose only child gets the handle to it, and the scope.
fn parent_of(
    log: &Log,
    child: impl for<'scope> FnOnce(Coroutine, &'scope Scope<'scope, '_>) + 'static,
) {
    let handle = Rc::new(Cell::new(None));
    let parent = with!(log, handle => move || {
        let _parent = log.on_drop("parent");
        scope(|scope| drop(scope.spawn(|| child(handle.take().unwrap(), scope))));
    });
    handle.set(Some(started(parent)));
}

#[test]
fn a_child_that_is_spawned_after_its_parent_was_dropped_never_runs() {
    let log = Log::default();
    parent_of(&log, |parent, scope| {
        drop(parent);
        scope.spawn(|| shield(|| sleep(LONG)));
    });
    turn_until(|| !log.is_empty());
    assert_eq!(log.take(), ["parent"]);
}

#[test]
fn shutdown_ends_a_parent_that_the_unwinding_of_its_child_has_dropped() {
    let log = Log::default();
    run(|| parent_of(&log, |_parent, _| _ = shield(|| sleep(LONG))));
    assert_eq!(log.take(), ["parent"]);
}

#[test]
fn a_dropped_parent_drops_any_number_of_closures_whose_destructors_suspend() {
    let log = Log::default();
    drop(started(with!(log => move || {
        let _parent = log.on_drop("parent");
        scope(|scope| {
            for _ in 0..40 {
                let suspends = defer(yield_now);
                scope.spawn(|| (suspends, log.push("ran")));
            }
        });
    })));
    turn_once();
    assert_eq!(log.take(), ["parent"]);
}

#[test]
fn a_parent_that_catches_its_release_has_still_ended_its_children() {
    let log = Log::default();
    let parent = with!(log => move || {
        let borrowed = log.clone();
        let body = || {
            scope(|scope| {
                scope.spawn(|| (borrowed.on_drop("child"), sleep(LONG)));
                _ = panic::catch_unwind(co_yield_ct);
            });
        };
        assert!(panic::catch_unwind(panic::AssertUnwindSafe(body)).is_err());
        log.push("caught");
    });
    let parent = started(parent);
    turn_once();
    drop(parent);
    assert_eq!(log.take(), ["child", "caught"]);
}

#[test]
fn a_child_that_cannot_be_unwound_keeps_its_parents_frames() {
    let log = Log::default();
    let parent = with!(log => move || {
        let _borrowed = log.on_drop("must stay");
        scope(|scope| {
            drop(scope.spawn(|| {
                loop {
                    _ = panic::catch_unwind(|| sleep(LONG))
                }
            }))
        });
    });
    let parent = started(parent);
    let watched = coloop::CoroutineRef::clone(&parent);
    turn_once();
    drop(parent);
    assert_eq!((watched.status(), log.take()), (Status::Released, vec![]));
}

#[test]
fn a_forgotten_parent_goes_on_with_the_loop() {
    let log = Log::default();
    let parent = with!(log => move || {
        scope(|scope| {
            drop(scope.spawn(|| {
                sleep(MS).unwrap();
                log.push("child");
            }))
        });
        log.push("parent");
    });
    let parent = started(parent);
    let watched = coloop::CoroutineRef::clone(&parent);
    mem::forget(parent);
    turn_until(|| watched.status().has_ended());
    assert_eq!(log.take(), ["child", "parent"]);
}

#[test]
fn shutdown_unwinds_a_stubborn_family_from_the_youngest_up() {
    let log = Log::default();
    run(|| {
        spawn(with!(log => move || {
            let _parent = log.on_drop("parent");
            let child = || {
                let _child = log.on_drop("child");
                loop {
                    _ = shield(|| sleep(LONG));
                }
            };
            scope(|scope| drop(scope.spawn(child)));
        }));
    });
    assert_eq!(log.take(), ["child", "parent"]);
}

#[test]
fn shutdown_reaches_children_through_their_parent_and_so_not_through_its_shield() {
    let log = Log::default();
    run(|| {
        spawn(with!(log => move || {
            let child = |name| log.push(format!("{name}: {:?}", sleep(Duration::ZERO)));
            sleep(LONG).unwrap_err();
            scope(|scope| drop(scope.spawn(|| child("exposed"))));
            shield(|| {
                scope(|scope| {
                    scope.spawn(|| {
                        // Long enough for the turn to end.
                        std::thread::sleep(MS);
                        yield_now();
                        child("shielded");
                    });
                });
            });
        }));
    });
    assert_eq!(log.take(), ["exposed: Err(Cancelled)", "shielded: Ok(())"]);
}

#[test]
fn a_parent_that_is_leaked_cancels_its_children() {
    let log = Log::default();
    let parent = started(with!(log => move || {
        scope(|scope| {
            scope.spawn(|| log.push(format!("{:?}", sleep(LONG))));
            loop {
                _ = panic::catch_unwind(co_yield_ct);
            }
        })
    }));
    turn_once();
    drop(parent);
    turn_once();
    assert_eq!(log.take(), ["Err(Cancelled)"]);
}

#[test]
fn a_deadlock_in_a_scope_is_reported_and_unwinds_it() {
    let log = Log::default();
    let stuck = || {
        let child = || (log.on_drop("child"), coloop::sync::Condvar::new().wait());
        scope(|scope| drop(Builder::new().name("waiter").spawn_scoped(scope, child)));
    };
    for report in [Builder::new().run(stuck).unwrap_err().to_string(), panic_message(stuck)] {
        assert_contains(&report, "for the children of a scope");
        assert_contains(&report, "task \"waiter\"");
        assert_contains(&report, "for a condition variable");
    }
    assert_eq!(log.take(), ["child"; 2]);
}
