//! Deadlines, cancel scopes, shields and checkpoints, and how they nest.

mod support;

use std::cell::Cell;
use std::error::Error;
use std::io::{self, Read, Write};
use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use coloop::net::TcpListener;
use coloop::sync::{RecvError, SendError};
use coloop::{
    CancelScope, Cancelled, Elapsed, Item, checkpoint, co_create, co_resume, run, shield, sleep,
    spawn, timeout, timeout_at, yield_now,
};
use support::*;

#[test]
fn a_timeout_that_cuts_nothing_returns_the_result_and_leaves_no_timer() {
    assert_eq!(run(|| timeout(LONG, || sleep(MS))), Ok(Ok(())));
    assert_eq!(run(|| timeout(Duration::MAX, || sleep(MS))), Ok(Ok(())));
    assert!(!has_timers());
    let late = || {
        shield(|| sleep(5 * MS)).unwrap();
        7
    };
    assert_eq!(run(|| timeout(MS, late)), Ok(7));
    assert_eq!(run(|| timeout_at(Instant::now() - MS, || 7)), Ok(7));
    assert_eq!(run(|| timeout(Duration::ZERO, || sleep(LONG))), Err(Elapsed));
}

#[test]
fn an_absolute_deadline_is_shared_and_never_early() {
    run(|| {
        let deadline = Instant::now() + 5 * MS;
        for _ in 0..3 {
            assert_eq!(timeout_at(deadline, || sleep(LONG)), Err(Elapsed));
            assert!(Instant::now() >= deadline);
        }
    });
}

#[test]
fn the_time_counts_from_the_call_and_not_from_the_first_wait() {
    let compute_then = |then: fn() -> Result<(), Cancelled>| {
        timeout(20 * MS, || {
            thread::sleep(30 * MS);
            then()
        })
    };
    run(|| {
        assert_eq!(compute_then(checkpoint), Err(Elapsed));
        // A burst of timeouts is over when its turn is.
        (0..10_000).for_each(|_| timeout(LONG, || ()).unwrap());
        sleep(MS).unwrap();
        assert_eq!(compute_then(|| sleep(5 * MS)), Err(Elapsed));
    });
    (0..10_000).for_each(|_| timeout(LONG, || ()).unwrap());
    assert_eq!(compute_then(checkpoint), Err(Elapsed), "between turns");
}

#[test]
fn a_timeout_in_a_burst_still_expires() {
    run(|| {
        for burst in [127, 128, 129, 300, 1000] {
            (0..burst).for_each(|_| timeout(LONG, || ()).unwrap());
            let start = Instant::now();
            assert_eq!(timeout(2 * MS, || sleep(LONG)), Err(Elapsed));
            assert!(start.elapsed() >= 2 * MS);
        }
    });
}

#[test]
fn only_the_timeout_that_owns_the_deadline_reports_it() {
    run(|| {
        let inner_expires = timeout(LONG, || (timeout(MS, || sleep(LONG)), sleep(MS)));
        assert_eq!(inner_expires, Ok((Err(Elapsed), Ok(()))));

        let inner = Cell::new(None);
        assert_eq!(timeout(MS, || inner.set(Some(timeout(LONG, || sleep(LONG))))), Err(Elapsed));
        assert_eq!(inner.take(), Some(Ok(Err(Cancelled))));

        // When both have passed, the outer is to blame, or its cancellation would seem to be over.
        let at = Instant::now() + MS;
        assert_eq!(
            timeout_at(at, || inner.set(Some(timeout_at(at, || sleep(LONG))))),
            Err(Elapsed)
        );
        assert_eq!(inner.take(), Some(Ok(Err(Cancelled))));

        let task = spawn(|| timeout(LONG, || sleep(LONG)));
        yield_now();
        task.cancel();
        assert_eq!(task.join().unwrap(), Ok(Err(Cancelled)));
    });
}

#[test]
fn a_cancellation_that_comes_after_the_last_failure_is_not_blamed() {
    let (outer, inner) = (CancelScope::new(), CancelScope::new());
    let body = || {
        inner.cancel();
        assert_eq!(sleep(LONG), Err(Cancelled));
        outer.cancel();
    };
    assert_eq!(run(|| outer.run(|| inner.run(body))), Ok(Err(Cancelled)));
}

#[test]
fn a_join_that_gets_its_result_after_all_is_not_blamed() {
    let stop = CancelScope::new();
    let join = || spawn(with!(stop => move || stop.cancel())).join().is_ok();
    assert_eq!(run(|| stop.run(join)), Ok(true));
}

#[test]
fn regions_nest_a_thousand_deep_and_any_can_be_cancelled() {
    fn descend(scopes: &[CancelScope], cut: &Cell<usize>) {
        let Some((first, rest)) = scopes.split_first() else {
            return assert_eq!(sleep(LONG), Err(Cancelled));
        };
        if first.run(|| timeout(LONG, || descend(rest, cut)).unwrap()).is_err() {
            cut.set(rest.len());
        }
    }
    for chosen in [0, 499, 999] {
        let (scopes, cut) = (Vec::from_iter((0..1000).map(|_| CancelScope::new())), Cell::new(0));
        let body = || {
            spawn(with!(scopes => move || {
                scopes[chosen..].iter().rev().for_each(CancelScope::cancel)
            }));
            descend(&scopes, &cut);
        };
        coloop::Builder::new().stack_size(16 << 20).run(body).unwrap();
        assert_eq!(cut.get(), 999 - chosen);
    }
}

#[test]
fn a_shield_holds_cancellation_back_until_it_is_left() {
    run(|| {
        let stop = CancelScope::new();
        let result = stop.run(|| {
            shield(|| {
                assert_eq!(timeout(MS, || sleep(LONG)), Err(Elapsed));
                timeout(LONG, || {
                    shield(|| {
                        stop.cancel();
                        sleep(MS).unwrap();
                    })
                })
                .unwrap();
                sleep(MS).unwrap();
            });
            assert_eq!(sleep(LONG), Err(Cancelled));
            assert_eq!(shield(|| sleep(MS)), Ok(()));
            assert_eq!(checkpoint(), Err(Cancelled));
        });
        assert_eq!(result, Err(Cancelled));
    });
    assert_eq!(shield(|| 7), 7);
}

#[test]
fn a_cancellation_between_two_shields_reaches_only_that_stretch() {
    let between = CancelScope::new();
    let body = || {
        shield(|| {
            between.cancel();
            sleep(MS).unwrap();
        });
        sleep(LONG)
    };
    let task = || (shield(|| (between.run(body), sleep(MS))), sleep(MS));
    assert_eq!(run(task), ((Err(Cancelled), Ok(())), Ok(())));
}

#[test]
fn a_cancel_scope_covers_all_who_are_inside_and_all_who_come_later() {
    run(|| {
        let stop = CancelScope::new();
        assert_eq!(stop.run(|| 1), Ok(1));
        let inside = [(); 3].map(|()| spawn(with!(stop => move || stop.run(|| sleep(LONG)))));
        let has_left = spawn(with!(stop => move || (stop.run(yield_now), sleep(5 * MS))));
        yield_now();
        yield_now();
        assert!(!stop.is_cancelled());
        stop.cancel();
        assert_eq!(inside.map(|task| task.join().unwrap()), [Err(Cancelled); 3]);
        assert_eq!(has_left.join().unwrap(), (Ok(()), Ok(())));
        assert_eq!((stop.run(|| 1), stop.run(|| sleep(LONG))), (Ok(1), Err(Cancelled)));
    });
}

#[test]
fn a_panic_leaves_the_regions_that_it_crosses() {
    run(|| {
        let stop = CancelScope::new();
        let body = || {
            timeout(MS, || {
                stop.run(|| {
                    shield(|| {
                        stop.cancel();
                        panic!("boom");
                    })
                })
            })
        };
        assert_eq!(panic_message(body), "boom");
        assert_eq!(sleep(5 * MS), Ok(()));
        assert_eq!(timeout(MS, || sleep(LONG)), Err(Elapsed));
    });
}

#[test]
fn spawned_tasks_and_resumed_coroutines_inherit_nothing() {
    run(|| {
        let (stop, log) = (CancelScope::new(), Log::default());
        stop.cancel();
        let nested = co_create(with!(log => move || log.push(sleep(MS).is_ok()))).unwrap();
        let task = stop
            .run(|| {
                co_resume(&nested).unwrap();
                spawn(|| sleep(5 * MS))
            })
            .unwrap();
        assert_eq!(task.join().unwrap(), Ok(()));
        assert_eq!(log.take(), ["true"]);
    });
}

#[test]
fn a_reused_record_remembers_no_cancellation() {
    run(|| {
        for _ in 0..3 {
            let cancelled = spawn(|| timeout(MS, || shield(|| sleep(2 * MS)).and(sleep(LONG))));
            cancelled.cancel();
            assert_eq!(cancelled.join().unwrap(), Ok(Err(Cancelled)));
            assert_eq!(spawn(|| timeout(LONG, || sleep(MS))).join().unwrap(), Ok(Ok(())));
        }
    });
}

#[test]
fn incoming_reports_a_cancellation_once_and_ends() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (mut incoming, errors) = (listener.incoming(), Cell::new(0));
    assert_eq!(run(|| timeout(MS, || errors.set(incoming.by_ref().count()))), Err(Elapsed));
    let _client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    assert!(errors.get() == 1 && incoming.next().unwrap().is_ok());
}

#[test]
fn reads_and_writes_that_keep_timing_out_lose_no_byte() {
    const LEN: usize = 8 << 20;
    run(|| {
        let (mut writer, mut reader) = pair();
        let data: Rc<[u8]> = (0..LEN).map(|at| (at % 251) as u8).collect();
        spawn(with!(data => move || {
            let mut sent = 0;
            while sent < LEN {
                let result = timeout(Duration::ZERO, || writer.write(&data[sent..]));
                sent += result.map_or(0, Result::unwrap);
                sleep(MS / 10).unwrap();
            }
        }));
        let (mut received, mut buffer) = (Vec::<u8>::new(), vec![0; 1 << 20]);
        while received.len() < LEN {
            if let Ok(len) = timeout(Duration::ZERO, || reader.read(&mut buffer)) {
                received.extend(&buffer[..len.unwrap()]);
            }
        }
        assert!(received == *data);
    });
}

#[test]
fn cancellation_is_recognised_through_every_error_and_wrapper() {
    let joined = run(|| {
        let stop = CancelScope::new();
        let error = Cell::new(None);
        _ = stop.run(|| (stop.cancel(), error.set(spawn(|| ()).join().err())));
        error.take().unwrap()
    });
    let cancellations: [Box<dyn Error + Send + Sync>; 6] = [
        Box::new(Cancelled),
        Box::new(RecvError::Cancelled),
        Box::new(SendError::Cancelled(1)),
        Box::new(joined),
        Box::new(io::Error::from(RecvError::Cancelled)),
        Box::new(io::Error::from(SendError::Cancelled(1))),
    ];
    for error in cancellations {
        assert!(Cancelled::is_cause_of(&*error), "{error}");
        assert!(Cancelled::is_cause_of(&io::Error::other(io::Error::other(error))));
    }
    for (error, kind) in [
        (io::Error::from(Elapsed), io::ErrorKind::TimedOut),
        (RecvError::Closed.into(), io::ErrorKind::UnexpectedEof),
        (SendError::Closed(1).into(), io::ErrorKind::BrokenPipe),
    ] {
        assert!(!Cancelled::is_cause_of(&error) && error.kind() == kind, "{error}");
    }
}

#[test]
fn a_callback_cannot_enter_a_timeout_and_is_outside_the_threads() {
    let log = Log::default();
    Item::new(with!(log => move |_, _| {
        log.push(panic_message(|| timeout(LONG, || ())));
        log.push(format!("{:?}", (checkpoint(), shield(|| sleep(MS)))));
    }))
    .set_timeout(2 * MS);
    let stop = CancelScope::new();
    stop.cancel();
    assert_eq!(stop.run(|| turn_until(|| !log.is_empty())), Ok(()));
    let log = log.take();
    assert_contains(&log[0], "inside a callback");
    assert_eq!(log[1], "(Ok(()), Ok(()))");
}
