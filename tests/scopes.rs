//! Children that borrow: their end, their cancellation and their panics.

mod support;

use std::cell::Cell;
use std::mem;

use coloop::{
    CancelScope, Cancelled, Elapsed, run, scope, shield, sleep, spawn, timeout, yield_now,
};
use support::*;

#[test]
fn children_borrow_return_borrows_and_spawn_more() {
    let (words, count) = (["a", "bb"], Cell::new(0));
    let body = || {
        scope(|scope| {
            scope.spawn(|| {
                scope.spawn(|| {
                    sleep(MS).unwrap();
                    count.update(|count| count + 1);
                })
            });
            scope.spawn(|| &words[1]).join().unwrap()
        })
    };
    assert_eq!((run(body), count.get()), (&"bb", 1));
    assert_eq!((body(), count.get()), (&"bb", 2), "outside a coroutine");
}

#[test]
fn the_scope_waits_for_forgotten_children_and_for_the_destructors_of_results() {
    run(|| {
        let log = Log::default();
        scope(|scope| {
            mem::forget(scope.spawn(|| {
                sleep(MS).unwrap();
                log.push("forgotten");
            }));
            scope.spawn(|| {
                defer(|| {
                    sleep(5 * MS).unwrap();
                    log.push("result")
                })
            });
        });
        assert_eq!(log.take(), ["forgotten", "result"]);
    });
}

#[test]
fn a_deadline_reaches_all_descendants_and_is_blamed_for_their_waits() {
    fn tree(depth: u32, cut: &Cell<u32>) {
        if depth == 0 {
            assert_eq!(timeout(LONG, || sleep(LONG)), Ok(Err(Cancelled)));
            return cut.update(|cut| cut + 1);
        }
        scope(|scope| (0..3).for_each(|_| drop(scope.spawn(move || tree(depth - 1, cut)))));
    }
    let cut = Cell::new(0);
    assert_eq!(run(|| timeout(5 * MS, || tree(4, &cut))), Err(Elapsed));
    assert_eq!(cut.get(), 81);
}

#[test]
fn a_deadline_that_cuts_no_child_is_not_blamed() {
    let finishes_late = || scope(|scope| drop(scope.spawn(|| shield(|| sleep(5 * MS)))));
    assert_eq!(run(|| timeout(MS, finishes_late)), Ok(()));

    let outer = CancelScope::new();
    let cancels_itself = || {
        scope(|scope| {
            scope.spawn(|| {
                sleep(LONG).unwrap_err();
                outer.cancel();
            });
            yield_now();
            scope.cancel();
        });
    };
    assert_eq!(run(|| outer.run(cancels_itself)), Ok(()));
}

#[test]
fn children_of_a_cancelled_scope_start_cancelled_unless_it_is_shielded() {
    let child = || {
        let result = Cell::new(None);
        scope(|scope| drop(scope.spawn(|| result.set(Some(sleep(MS))))));
        result.get().unwrap()
    };
    let task = spawn(move || (child(), shield(child), child()));
    task.cancel();
    assert_eq!(task.join().unwrap(), (Err(Cancelled), Ok(()), Err(Cancelled)));
}

#[test]
fn a_child_that_comes_after_the_cancellation_still_blames_it() {
    for is_entered_first in [false, true] {
        let stop = CancelScope::new();
        let body = || {
            if !is_entered_first {
                stop.cancel();
            }
            scope(|scope| {
                stop.cancel();
                scope.spawn(|| assert_eq!(sleep(LONG), Err(Cancelled)));
            });
        };
        assert_eq!(run(|| stop.run(body)), Err(Cancelled));
    }
}

#[test]
fn a_child_is_under_the_regions_of_the_scope_and_not_of_the_spawner() {
    run(|| {
        scope(|scope| {
            let stop = CancelScope::new();
            stop.cancel();
            let free = stop.run(|| scope.spawn(|| sleep(MS))).unwrap();
            assert_eq!(free.join().unwrap(), Ok(()));
            let covered = shield(|| scope.spawn(|| sleep(LONG)));
            scope.cancel();
            assert_eq!(sleep(LONG), Err(Cancelled));
            assert_eq!(shield(|| covered.join()).unwrap(), Err(Cancelled));
        });
        assert_eq!(sleep(MS), Ok(()));
    });
}

#[test]
fn cancellation_crosses_ten_thousand_generations() {
    fn descend(left: u32, stop: &CancelScope) {
        if left == 0 {
            stop.cancel();
            return assert_eq!(sleep(LONG), Err(Cancelled));
        }
        scope(|scope| drop(scope.spawn(|| descend(left - 1, stop))));
    }
    let stop = CancelScope::new();
    assert_eq!(run(|| stop.run(|| descend(10_000, &stop))), Err(Cancelled));
}

#[test]
fn a_childs_panic_cancels_the_others_and_continues_in_the_parent() {
    let log = Log::default();
    let message = panic_message(|| {
        run(|| {
            scope(|scope| {
                let sibling = scope.spawn(|| {
                    sleep(LONG).unwrap_err();
                    shield(|| sleep(2 * MS)).unwrap();
                    log.push("cleaned up");
                    panic!("second");
                });
                scope.spawn(|| panic!("first"));
                sibling.join().expect("this panic must not hide its cause")
            })
        })
    });
    assert_eq!((message.as_str(), log.take()), ("first", vec!["cleaned up".into()]));
}

#[test]
fn a_panic_that_was_joined_does_not_continue() {
    let joined = run(|| scope(|scope| scope.spawn(|| panic!("boom")).join().unwrap_err()));
    assert_eq!(message_of(joined.into_panic().unwrap()), "boom");
}

#[test]
fn a_panic_continues_however_the_handle_goes() {
    for forgets in [false, true] {
        for is_late in [false, true] {
            let body = || {
                scope(|scope| {
                    let child = scope.spawn(|| panic!("boom"));
                    if is_late {
                        yield_now();
                    }
                    if forgets { mem::forget(child) } else { drop(child) }
                });
            };
            assert_eq!(panic_message(|| run(body)), "boom");
        }
    }
    let in_result = || scope(|scope| drop(scope.spawn(|| defer(|| panic!("in a destructor")))));
    assert_eq!(panic_message(|| run(in_result)), "in a destructor");
}

#[test]
fn the_parents_panic_cancels_the_children_and_waits_for_them() {
    let log = Log::default();
    let body = || {
        let _borrowed = log.on_drop("parent");
        scope(|scope| {
            scope.spawn(|| {
                sleep(LONG).unwrap_err();
                shield(|| sleep(2 * MS)).unwrap();
                log.push(format!("child, panicking: {}", std::thread::panicking()));
            });
            panic!("boom")
        })
    };
    assert_eq!(panic_message(|| run(body)), "boom");
    assert_eq!(log.take(), ["child, panicking: false", "parent"]);
}

#[test]
fn during_a_panic_the_children_are_dropped_unstarted() {
    let log = Log::default();
    let body = || {
        let _clean_up = defer(|| {
            let owned = log.on_drop("dropped");
            scope(|scope| {
                drop(scope.spawn(|| {
                    log.push("ran");
                    drop(owned);
                }))
            });
            log.push("returned");
        });
        panic!("boom")
    };
    assert_eq!(panic_message(|| run(body)), "boom");
    assert_eq!(panic_message(body), "boom", "outside a coroutine");
    assert_eq!(log.take(), ["dropped", "returned"].repeat(2));
}

#[test]
fn a_long_lived_scope_keeps_nothing_of_children_that_have_ended() {
    run(|| {
        scope(|scope| {
            for _ in 0..1000 {
                scope.spawn(|| ());
                yield_now();
            }
            assert_eq!(format!("{scope:?}"), "Scope { children: 0 }");
        });
    });
}
