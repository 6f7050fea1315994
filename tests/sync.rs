//! Condition variables, locks, semaphores and wait groups.

mod support;

use std::rc::Rc;
use std::time::Instant;

use coloop::sync::{Condvar, Mutex, RwLock, Semaphore, WaitGroup};
use coloop::{Builder, Cancelled, Item, run, scope, sleep, spawn, yield_now};
use support::*;

#[test]
fn a_signal_wakes_the_longest_waiter_and_a_broadcast_all_in_order() {
    let (condvar, log) = (Condvar::new(), Log::default());
    run(|| {
        scope(|scope| {
            condvar.signal();
            for name in ["a", "b", "c", "d"] {
                let (condvar, log) = (&condvar, &log);
                scope.spawn(move || {
                    condvar.wait().unwrap();
                    log.push(name);
                });
            }
            yield_now();
            assert!(log.is_empty(), "an earlier signal is not remembered");
            condvar.signal();
            yield_now();
            assert_eq!(log.take(), ["a"]);
            condvar.broadcast();
        });
    });
    assert_eq!(log.take(), ["b", "c", "d"]);
}

#[test]
fn a_timed_wait_says_whether_it_timed_out() {
    let condvar = Rc::new(Condvar::new());
    run(|| {
        let start = Instant::now();
        assert!(condvar.wait_timeout(2 * MS).unwrap().timed_out());
        assert!(start.elapsed() >= 2 * MS);
        spawn(with!(condvar => move || condvar.signal()));
        assert!(!condvar.wait_timeout(LONG).unwrap().timed_out());
    });
    assert!(!has_timers());
}

#[test]
fn a_signal_passes_over_a_cancelled_waiter_and_stays_with_one_cancelled_after_it() {
    let condvar = Condvar::new();
    run(|| {
        scope(|scope| {
            let waiters = [(); 3].map(|()| scope.spawn(|| condvar.wait()));
            yield_now();
            waiters[0].cancel();
            condvar.signal();
            waiters[1].cancel();
            waiters[2].cancel();
            let results = waiters.map(|waiter| waiter.join().unwrap());
            assert_eq!(results, [Err(Cancelled), Ok(()), Err(Cancelled)]);
        });
    });
}

#[test]
fn what_a_dropped_waiter_was_granted_goes_to_the_next() {
    let (condvar, mutex) = (Rc::new(Condvar::new()), Rc::new(Mutex::new(())));
    let (log, guard) = (Log::default(), mutex.try_lock());
    let for_signal = |name| {
        started(with!(condvar, log => move || {
            condvar.wait().unwrap();
            log.push(name);
        }))
    };
    let for_lock = |name| {
        started(with!(mutex, log => move || {
            let _held = mutex.lock();
            log.push(name);
        }))
    };
    let dropped = [for_signal("dropped"), for_lock("dropped")];
    let _next = [for_signal("signalled"), for_signal("not signalled"), for_lock("locked")];
    condvar.signal();
    drop(guard);
    drop(dropped);
    turn_once();
    assert_eq!(log.take(), ["signalled", "locked"]);
    assert!(mutex.try_lock().is_some());
}

#[test]
fn a_broadcast_to_a_dropped_waiter_wakes_no_later_one() {
    let condvar = Rc::new(Condvar::new());
    let wait = || started(with!(condvar => move || condvar.wait()));
    let dropped = wait();
    condvar.broadcast();
    let later = wait();
    drop(dropped);
    turn_once();
    assert_eq!(later.status(), coloop::Status::Waiting);
}

#[test]
fn a_mutex_goes_in_order_of_arrival_and_nobody_barges() {
    let mutex = Mutex::new(Vec::new());
    run(|| {
        scope(|scope| {
            let guard = mutex.lock().unwrap();
            for name in ["a", "b", "c"] {
                let mutex = &mutex;
                scope.spawn(move || {
                    let mut names = mutex.lock().unwrap();
                    names.push(name);
                    yield_now();
                    names.push(name);
                });
            }
            yield_now();
            drop(guard);
            assert!(mutex.try_lock().is_none());
            mutex.lock().unwrap().push("main");
        });
    });
    assert_eq!(mutex.into_inner(), ["a", "a", "b", "b", "c", "c", "main"]);
}

#[test]
fn a_panic_unlocks_and_does_not_poison() {
    let (mutex, lock) = (Rc::new(Mutex::new(1)), Rc::new(RwLock::new(2)));
    run(|| {
        let holder = with!(mutex, lock => move || {
            let _held = (mutex.lock(), lock.write(), sleep(MS));
            panic!("boom")
        });
        spawn(holder);
        yield_now();
        assert_eq!(*mutex.lock().unwrap() + *lock.read().unwrap(), 3);
    });
}

#[test]
fn readers_share_and_a_waiting_writer_holds_later_ones_back() {
    let (lock, log) = (RwLock::new(0), Log::default());
    let read = || {
        let value = lock.read().unwrap();
        log.push(format!("reads {}", *value));
        yield_now();
        log.push("done");
    };
    run(|| {
        scope(|scope| {
            let guard = lock.read().unwrap();
            scope.spawn(|| *lock.write().unwrap() += 1);
            scope.spawn(read);
            scope.spawn(read);
            yield_now();
            assert!(log.is_empty() && lock.try_read().is_none() && lock.try_write().is_none());
            drop(guard);
        });
    });
    assert_eq!(log.take(), ["reads 1", "reads 1", "done", "done"]);
}

#[test]
fn a_waiter_that_gives_up_lets_those_behind_it_through() {
    let lock = Rc::new(RwLock::new(()));
    let _reading = lock.try_read().unwrap();
    let reader = || started(with!(lock => move || lock.read().map(drop)));

    let (writer, behind) = (started(with!(lock => move || lock.write().map(drop))), reader());
    drop(writer);
    turn_once();
    assert!(behind.status().has_ended());

    let writer = spawn(with!(lock => move || lock.write().map(drop)));
    turn_once();
    let behind = reader();
    writer.cancel();
    turn_once();
    assert_eq!(writer.join().unwrap(), Err(Cancelled));
    turn_once();
    assert!(behind.status().has_ended());
}

#[test]
fn a_semaphore_serves_in_order_and_counts_every_permit() {
    let (semaphore, log) = (Semaphore::new(2), Log::default());
    run(|| {
        scope(|scope| {
            for count in [3, 1, 0, 2] {
                let (semaphore, log) = (&semaphore, &log);
                scope.spawn(move || {
                    (semaphore.acquire_many(count).unwrap().forget(), log.push(count))
                });
            }
            yield_now();
            assert!(log.is_empty() && semaphore.try_acquire().is_none());
            semaphore.add_permits(3);
            yield_now();
            assert_eq!(log.take(), ["3", "1", "0"]);
            assert_eq!(semaphore.available_permits(), 1);
            semaphore.add_permits(6);
        });
    });
    assert!(semaphore.try_acquire_many(6).is_none());
    assert_eq!(semaphore.try_acquire_many(5).map(|_held| semaphore.available_permits()), Some(0));
    assert_contains(panic_message(|| semaphore.add_permits(usize::MAX)), "at most usize::MAX");
    assert_eq!(semaphore.available_permits(), 5);
}

#[test]
fn a_permit_granted_before_the_cancellation_is_kept_and_a_free_one_is_refused() {
    let semaphore = Rc::new(Semaphore::new(0));
    run(|| {
        let task = spawn(with!(semaphore => move || {
            (
                semaphore.acquire_owned(),
                semaphore.acquire().map(drop),
                semaphore.try_acquire().is_some(),
            )
        }));
        yield_now();
        semaphore.add_permits(2);
        task.cancel();
        let (granted, refused, tried) = task.join().unwrap();
        assert!(granted.is_ok() && refused.is_err() && tried);
        assert_eq!(semaphore.available_permits(), 1);
    });
    let owned = [(); 3].map(|()| semaphore.try_acquire_owned());
    assert_eq!(owned.map(|permit| permit.is_some()), [true, true, false]);
    assert_eq!(semaphore.available_permits(), 2);
}

#[test]
fn a_wait_group_waits_for_every_member_and_can_be_used_again() {
    run(|| {
        let (group, log) = (WaitGroup::new(), Log::default());
        for _ in 0..2 {
            group.wait().unwrap();
            let member = group.add();
            spawn(with!(member => move || {
                sleep(MS).unwrap();
                drop(member);
                panic!("boom");
            }));
            spawn(with!(log => move || {
                sleep(3 * MS).unwrap();
                log.push("last");
                drop(member);
            }));
            let other = spawn(with!(group => move || group.wait()));
            assert_eq!(group.len(), 2);
            group.wait().unwrap();
            assert_eq!((log.take(), other.join().unwrap()), (vec!["last".into()], Ok(())));
        }
    });
}

#[test]
fn outside_a_coroutine_a_wait_turns_the_loop_and_a_callback_may_signal() {
    let condvar = Rc::new(Condvar::new());
    Item::new(with!(condvar => move |_, _| condvar.signal())).set_timeout(MS);
    assert_eq!(condvar.wait(), Ok(()));
    assert!(condvar.wait_timeout(MS).unwrap().timed_out());
    assert_contains(panic_message(|| condvar.wait()), "the thread waits at tests/sync.rs");
}

#[test]
fn a_callbacks_panic_through_a_wait_outside_loses_no_permit() {
    let semaphore = Rc::new(Semaphore::new(0));
    Item::new(with!(semaphore => move |_, _| {
        semaphore.add_permits(1);
        panic!("boom");
    }))
    .set_timeout(MS);
    assert_eq!(panic_message(|| semaphore.acquire().is_ok()), "boom");
    assert_eq!(semaphore.available_permits(), 1);
}

#[test]
fn locking_twice_is_reported_as_a_deadlock() {
    let mutex = Mutex::new(());
    let report = Builder::new().run(|| drop((mutex.lock(), mutex.lock()))).unwrap_err();
    assert_contains(&report, "waits at tests/sync.rs");
    assert_contains(&report, "for a lock");
    assert!(mutex.try_lock().is_some());
}

#[test]
fn a_destructor_during_a_panic_gets_a_free_lock_and_cannot_wait_for_a_held_one() {
    let (mutex, log) = (Mutex::new(()), Log::default());
    let body = || {
        let _clean_up = defer(|| {
            let first = mutex.lock();
            log.push(format!("{:?}", (first.is_ok(), mutex.lock().is_ok())));
        });
        panic!("boom")
    };
    assert_eq!(
        (panic_message(|| run(body)), log.take()),
        ("boom".into(), vec!["(true, false)".into()])
    );
}
