//! Waiting for futures, and awaiting tasks.

mod support;

use std::future::{self, poll_fn};
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Waker};
use std::{panic, thread};

use coloop::{Elapsed, Item, block_on, run, sleep, spawn, spawn_blocking, timeout, yield_now};
use support::*;
use tokio::sync::{Notify, oneshot};

#[test]
fn no_wake_up_from_another_thread_is_lost() {
    let (wakers, to_wake) = mpsc::channel::<Waker>();
    thread::spawn(move || to_wake.iter().for_each(Waker::wake));
    let check = || {
        let mut polls = 0;
        let count = poll_fn(|context| {
            polls += 1;
            wakers.send(context.waker().clone()).unwrap();
            if polls < 5000 { Poll::Pending } else { Poll::Ready(polls) }
        });
        assert_eq!(block_on(count), Ok(5000));
    };
    check();
    run(check);
}

#[test]
fn a_future_that_wakes_itself_lets_others_run_and_can_be_cancelled() {
    let spin_until = |is_done: &dyn Fn() -> bool| {
        block_on(poll_fn(|context| {
            context.waker().wake_by_ref();
            if is_done() { Poll::Ready(()) } else { Poll::Pending }
        }))
    };
    let check = || {
        let task = spawn(|| sleep(MS));
        spin_until(&|| task.is_finished()).unwrap();
        assert_eq!(timeout(MS, || spin_until(&|| false)), Err(Elapsed));
    };
    check();
    run(check);
}

#[test]
fn a_cancelled_wait_drops_the_future_unless_it_is_borrowed() {
    run(|| {
        let (sender, mut receiver) = oneshot::channel();
        assert_eq!(timeout(MS, || block_on(&mut receiver)), Err(Elapsed));
        spawn(|| sender.send(7));
        assert_eq!(block_on(receiver), Ok(Ok(7)));

        let (sender, receiver) = oneshot::channel::<()>();
        assert_eq!(timeout(MS, || block_on(receiver)), Err(Elapsed));
        assert!(sender.is_closed());
    });
}

#[test]
fn a_future_may_itself_wait_as_a_coroutine_does() {
    run(|| {
        let (sender, receiver) = oneshot::channel();
        let (mut sender, mut receiver) = (Some(sender), pin!(receiver));
        let woken_during_its_poll = poll_fn(|context| {
            let polled = receiver.as_mut().poll(context);
            if let Some(sender) = sender.take() {
                spawn_blocking(|| sender.send(7)).join().unwrap().unwrap();
                sleep(MS).unwrap();
            }
            polled
        });
        assert_eq!(block_on(woken_during_its_poll), Ok(Ok(7)));
    });
}

#[test]
fn futures_that_link_themselves_into_lists_work_on_a_shared_stack() {
    run(|| {
        let (stacks, notify) = (one_shared_stack(), Arc::new(Notify::new()));
        let wait = move |notify: Arc<Notify>| move || block_on(notify.notified());
        let tasks = [(); 10].map(|()| spawn_shared(&stacks, wait(Arc::clone(&notify))));
        yield_now();
        thread::spawn(move || (0..10).for_each(|_| notify.notify_one()));
        tasks.into_iter().for_each(|task| task.join().unwrap().unwrap());
    });
}

#[test]
fn the_timers_and_tasks_of_a_tokio_runtime_can_be_waited_for() {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_time().build().unwrap();
    let task = runtime.spawn(async {
        tokio::time::sleep(2 * MS).await;
        spawn_blocking(|| 7).await.unwrap()
    });
    assert_eq!(run(|| block_on(task)).unwrap().unwrap(), 7);
}

#[test]
fn async_code_awaits_a_task_in_a_coroutine_and_outside() {
    let check = || {
        let sum = async {
            let failed = spawn(|| panic::resume_unwind(Box::new("boom"))).await;
            assert!(failed.is_err_and(|error| error.is_panic()));
            spawn(|| sleep(MS).map(|()| 3)).await.unwrap().unwrap() + spawn(|| 4).await.unwrap()
        };
        assert_eq!(block_on(sum), Ok(7));
    };
    check();
    run(check);
}

#[test]
fn a_callback_that_waits_blocks_the_thread() {
    let log = Log::default();
    let wait = with!(log =>
        move |_: &Item, _| log.push(block_on(spawn_blocking(|| 7)).unwrap().unwrap()),
    );
    Item::new(wait).set_timeout(MS);
    turn_until(|| !log.is_empty());
    assert_eq!(log.take(), ["7"]);
}

#[test]
fn a_waker_that_panics_harms_neither_the_task_nor_the_loop() {
    run(|| {
        let (mut task, waker) = (spawn(|| 7), panicking_waker());
        assert!(pin!(&mut task).poll(&mut Context::from_waker(&waker)).is_pending());
        assert_eq!(task.join().unwrap(), 7);
    });
}

#[test]
fn a_waker_may_outlive_its_wait_and_its_thread() {
    let steal = || block_on(poll_fn(|context| Poll::Ready(context.waker().clone()))).unwrap();
    let work = move || {
        run(|| {
            let stale = steal();
            spawn(with!(stale => move || stale.wake()));
            assert_eq!(timeout(2 * MS, || block_on(future::pending::<()>())), Err(Elapsed));
            stale
        })
    };
    thread::spawn(work).join().unwrap().wake();
}
