//! Coroutines driven by hand.

mod support;

use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::{hint, mem, thread};

use coloop::{
    Builder, Cancelled, Events, PollFd, ResumeError, Status, co_create, co_poll, co_resume,
    co_self, co_yield_ct, sleep, yield_now,
};
use support::*;

#[test]
fn control_alternates_between_resumer_and_coroutine() {
    let log = Log::default();
    let coroutine = co_create(with!(log => move || {
        log.push("first");
        co_yield_ct();
        log.push("second");
    }))
    .unwrap();
    assert!(log.is_empty());
    assert_eq!(co_resume(&coroutine), Ok(Status::Suspended));
    assert_eq!(log.take(), ["first"]);
    assert_eq!(co_resume(&coroutine), Ok(Status::Finished));
    assert_eq!(log.take(), ["second"]);
    assert_eq!(co_resume(&coroutine), Err(ResumeError::Ended));
}

#[test]
fn nests_5000_deep_and_is_released_from_there() {
    fn descend(depth: usize, dropped: Rc<Cell<usize>>) {
        let me = co_self();
        let _count = defer(with!(dropped => move || dropped.update(|count| count + 1)));
        let _inner = (depth > 1).then(|| started(move || descend(depth - 1, dropped)));
        assert_eq!(co_self(), me);
        co_yield_ct();
    }
    let dropped = Rc::new(Cell::new(0));
    let outermost = started(with!(dropped => move || descend(5000, dropped)));
    assert_eq!((co_self(), dropped.get()), (None, 0));
    drop(outermost);
    assert_eq!(dropped.get(), 5000);
}

#[test]
fn co_self_can_resume_but_does_not_own() {
    let me = Rc::new(RefCell::new(None));
    let body = with!(me => move || {
        me.replace(co_self());
        co_yield_ct();
        co_yield_ct();
    });
    let coroutine = Builder::new().name("worker").co_create(body).unwrap();
    co_resume(&coroutine).unwrap();
    let me = me.take().unwrap();
    assert_eq!((&me, me.name()), (&*coroutine, Some("worker")));
    assert_eq!(co_resume(&me), Ok(Status::Suspended));
    drop(coroutine);
    assert_eq!((me.status(), co_resume(&me)), (Status::Released, Err(ResumeError::Ended)));
}

#[test]
fn a_stale_reference_never_names_a_later_coroutine() {
    let first = started(|| ());
    let stale = first.clone();
    drop(first);
    let second = co_create(|| ()).unwrap();
    assert_eq!(co_resume(&stale), Err(ResumeError::Ended));
    assert_eq!(second.status(), Status::Suspended);
}

#[test]
fn refuses_to_resume_itself_or_its_resumer() {
    let outer = started(|| {
        let outer = co_self().unwrap();
        assert_eq!(co_resume(&outer), Err(ResumeError::Running));
        drop(started(move || assert_eq!(co_resume(&outer), Err(ResumeError::Running))));
    });
    assert_eq!(outer.status(), Status::Finished);
}

#[test]
fn a_waiting_coroutine_returns_to_its_resumer_and_the_loop_takes_over() {
    let coroutine = co_create(|| {
        sleep(MS).unwrap();
        co_yield_ct();
        yield_now();
    })
    .unwrap();
    assert_eq!(co_resume(&coroutine), Ok(Status::Waiting));
    assert_eq!(co_resume(&coroutine), Err(ResumeError::OnEventLoop));
    turn_until(|| coroutine.status() == Status::Suspended);
    assert_eq!(co_resume(&coroutine), Ok(Status::Ready));
    assert_eq!(co_resume(&coroutine), Err(ResumeError::OnEventLoop));
    turn_once();
    assert_eq!(coroutine.status(), Status::Finished);
}

#[test]
fn a_task_belongs_to_the_loop() {
    coloop::run(|| {
        let main = co_self().unwrap();
        let other = coloop::spawn(move || co_resume(&main));
        co_yield_ct();
        assert!(other.is_finished());
        assert_eq!(other.join().unwrap(), Err(ResumeError::OnEventLoop));
    });
}

#[test]
fn yielding_outside_a_coroutine_names_the_mistake() {
    assert_contains(panic_message(co_yield_ct), "co_yield_ct was called outside a coroutine");
}

#[test]
fn a_panic_continues_in_the_resumer() {
    let coroutine = co_create(|| panic!("boom")).unwrap();
    assert_eq!(panic_message(|| co_resume(&coroutine)), "boom");
    assert_eq!((coroutine.status(), co_self()), (Status::Panicked, None));
}

#[test]
fn a_panic_under_the_loop_ends_only_that_coroutine() {
    let coroutine = started(|| {
        yield_now();
        panic!("boom");
    });
    turn_once();
    assert_eq!(coroutine.status(), Status::Panicked);
}

#[test]
fn dropping_runs_the_destructors_of_the_closure_or_the_stack() {
    let log = Log::default();
    let captured = log.on_drop("captured");
    drop(co_create(move || drop(captured)).unwrap());
    assert_eq!(log.take(), ["captured"]);

    let coroutine = started(with!(log => move || {
        let _outer = log.on_drop("outer");
        let _inner = log.on_drop("inner");
        co_yield_ct();
        log.push("unreachable");
    }));
    assert!(log.is_empty());
    drop(coroutine);
    assert_eq!(log.take(), ["inner", "outer"]);
}

#[test]
fn dropping_withdraws_the_descriptor_and_the_timer() {
    let log = Log::default();
    let (reader, mut writer) = io::pipe().unwrap();
    let entry = PollFd::new(&reader, Events::IN);
    let waiter = |name: &'static str, timeout| {
        started(with!(log => move || {
            co_poll(&mut [entry, entry], timeout).unwrap();
            log.push(name);
        }))
    };
    drop(waiter("released", Some(LONG)));
    assert!(!has_timers());
    let successor = waiter("successor", None);
    writer.write_all(b"x").unwrap();
    turn_until(|| successor.status().has_ended());
    assert_eq!(log.take(), ["successor"]);
    // No descriptor wait is left over to hide a deadlock.
    let error = Builder::new().run(|| co_poll(&mut [], None)).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::Deadlock);
}

#[test]
fn one_dropped_on_the_active_list_is_not_resumed() {
    let log = Log::default();
    let yielder = |name: &'static str| {
        started(with!(log => move || {
            yield_now();
            log.push(name);
        }))
    };
    let [first, second, third] = ["first", "second", "third"].map(yielder);
    drop(second);
    turn_once();
    assert_eq!(log.take(), ["first", "third"]);
    drop((first, third));
}

#[test]
fn one_that_drops_its_own_handle_is_released_when_it_next_suspends() {
    let log = Log::default();
    let handle = Rc::new(RefCell::new(None));
    let coroutine = co_create(with!(log, handle => move || {
        let _local = log.on_drop("local");
        drop(handle.take());
        log.push("still running");
        _ = sleep(LONG);
        log.push("unreachable");
    }))
    .unwrap();
    let reference = coroutine.clone();
    handle.replace(Some(coroutine));
    assert_eq!(co_resume(&reference), Ok(Status::Released));
    assert_eq!(log.take(), ["still running", "local"]);
    assert!(!has_timers());
}

#[test]
fn waits_fail_and_yields_return_while_it_is_released() {
    let log = Log::default();
    drop(started(with!(log => move || {
        let _cleanup = defer(|| {
            co_yield_ct();
            yield_now();
            log.push(sleep(LONG) == Err(Cancelled));
        });
        co_yield_ct();
    })));
    assert_eq!(log.take(), ["true"]);
}

#[test]
fn one_that_catches_the_unwind_is_unwound_again() {
    let log = Log::default();
    drop(started(with!(log => move || {
        let _local = log.on_drop("local");
        log.push(panic::catch_unwind(co_yield_ct).is_err());
        yield_now();
        log.push("unreachable");
    })));
    turn_once();
    assert_eq!(log.take(), ["true", "local"]);
}

#[test]
fn a_stack_that_cannot_be_unwound_is_never_reused() {
    let address = Rc::new(Cell::new(std::ptr::null()));
    drop(started(with!(address => move || {
        let (local, pipe) = ([7_u64; 64], io::pipe().unwrap());
        let mut fds = [PollFd::new(&pipe.0, Events::IN)];
        address.set(&raw const local);
        loop {
            _ = panic::catch_unwind(AssertUnwindSafe(|| co_poll(&mut fds, Some(LONG))));
            hint::black_box(&local);
        }
    })));
    let scribblers: Vec<_> =
        (0..200).map(|_| started(|| (hint::black_box([0_u8; 8192]), co_yield_ct()).1)).collect();
    drop(scribblers);
    let error = Builder::new().run(|| co_poll(&mut [], None)).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::Deadlock, "its wait was not withdrawn");
    // SAFETY: that the local is still there is what the crate promises.
    assert_eq!(unsafe { *address.get() }, [7; 64]);
}

#[test]
fn works_in_a_destructor_while_the_thread_panics() {
    let log = Log::default();
    panic_message(|| {
        let _released = started(with!(log => move || {
            let _local = log.on_drop("released");
            co_yield_ct();
        }));
        let _driven = defer(|| {
            log.push(format!("{:?}", started(co_yield_ct).status()));
            log.push(format!("{:?}", coloop::run(|| sleep(MS))));
        });
        panic!("boom")
    });
    assert_eq!(log.take(), ["Suspended", "Ok(())", "released"]);
    assert!(!thread::panicking());
}

#[test]
fn closures_of_any_size_and_alignment_arrive_intact() {
    #[repr(align(256))]
    struct Aligned(u8);
    let (aligned, large) = (Aligned(9), [3_u8; 20_000]);
    let coroutine = started(move || {
        let aligned = hint::black_box(&aligned);
        assert!((&raw const *aligned).is_aligned());
        assert_eq!((aligned.0, large), (9, [3; 20_000]));
    });
    assert_eq!(coroutine.status(), Status::Finished);
}

#[test]
fn a_forgotten_handle_leaves_the_coroutine_to_the_loop() {
    let log = Log::default();
    mem::forget(started(with!(log => move || log.push(sleep(MS).is_ok()))));
    turn_until(|| !log.is_empty());
    assert_eq!(log.take(), ["true"]);
}

#[test]
fn a_release_is_not_lost_inside_the_drop_of_another_coroutine() {
    let log = Log::default();
    drop(started(with!(log => move || {
        let waits_when_dropped = defer(co_yield_ct);
        drop(co_create(move || drop(waits_when_dropped)));
        log.push("unreachable");
    })));
    assert!(log.is_empty());
}

#[test]
fn a_program_that_never_uses_the_loop_is_never_sent_to_it() {
    let coroutine = started(|| {
        for _ in 0..50 {
            thread::sleep(MS / 10);
            co_poll(&mut [], Some(std::time::Duration::ZERO)).unwrap();
        }
    });
    assert_eq!(coroutine.status(), Status::Finished);
}

#[test]
fn suspending_on_another_librarys_stack_is_refused() {
    let messages = coloop::run(|| {
        let stack = corosensei::stack::DefaultStack::default();
        corosensei::on_stack(stack, || {
            // What need not suspend works, even past its quantum.
            for _ in 0..20 {
                thread::sleep(MS / 10);
                co_poll(&mut [], Some(std::time::Duration::ZERO)).unwrap();
            }
            [panic_message(yield_now), panic_message(co_yield_ct), panic_message(|| sleep(MS))]
        })
    });
    messages.iter().for_each(|message| assert_contains(message, "another library's stack"));
}

#[test]
fn one_that_catches_the_unwind_and_never_waits_is_still_released() {
    let log = Log::default();
    drop(started(with!(log => move || {
        let _local = log.on_drop("local");
        _ = panic::catch_unwind(co_yield_ct);
        while co_poll(&mut [], Some(std::time::Duration::ZERO)).is_ok() {}
    })));
    assert_eq!(log.take(), ["local"]);
}

#[test]
fn one_that_queues_itself_while_it_is_released_leaves_no_stale_entry() {
    drop(started(|| {
        assert!(panic::catch_unwind(co_yield_ct).is_err());
        coloop::yield_now();
    }));
    let reuses_the_record = co_create(|| ()).unwrap();
    turn_once();
    assert_eq!(reuses_the_record.status(), Status::Suspended);
}
