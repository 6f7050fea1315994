//! Channels between threads.

mod support;

use std::pin::pin;
use std::sync::Arc;
use std::task::Context;
use std::thread;

use coloop::remote::{self, Receiver, Sender};
use coloop::select::remote::{recv, send};
use coloop::sync::{RecvError, SendError, TryRecvError, TrySendError};
use coloop::{block_on, run, select, spawn, timeout, yield_now};
use support::*;

#[test]
fn it_holds_exactly_its_capacity_however_it_is_drained() {
    let (sender, receiver) = remote::channel(3);
    let (mut sent, mut received) = (0, 0);
    for to_take in [1, 3, 2, 1, 1, 3] {
        while sender.try_send(sent).is_ok() {
            sent += 1;
        }
        assert_eq!((sender.len(), sender.try_send(9)), (3, Err(TrySendError::Full(9))));
        for _ in 0..to_take {
            assert_eq!(receiver.try_recv(), Ok(received));
            received += 1;
        }
    }
    assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
    assert_contains(panic_message(|| remote::channel::<()>(0)), "at least one");
}

#[test]
fn closing_wakes_both_sides_and_loses_nothing() {
    run(|| {
        let (sender, receiver) = remote::channel(1);
        sender.send(1).unwrap();
        let blocked = spawn(with!(sender => move || sender.send(2)));
        yield_now();
        thread::spawn(move || sender.close());
        assert_eq!(blocked.join().unwrap(), Err(SendError::Closed(2)));
        assert_eq!((receiver.recv(), receiver.recv()), (Ok(1), Err(RecvError::Closed)));

        let (sender, receiver) = remote::unbounded::<()>();
        spawn(|| thread::spawn(|| drop(sender)));
        assert_eq!(receiver.recv(), Err(RecvError::Closed));
    });
}

#[test]
fn sending_to_a_loop_that_has_ended_returns_the_message() {
    let (sender, receiver) = remote::unbounded();
    let message = Arc::new(());
    sender.send(Arc::clone(&message)).unwrap();
    thread::spawn(|| run(|| drop(spawn(move || (coloop::sleep(LONG), drop(receiver))))))
        .join()
        .unwrap();
    assert_eq!(Arc::strong_count(&message), 1);
    assert!(Arc::ptr_eq(&sender.send(Arc::clone(&message)).unwrap_err().into_inner(), &message));
}

#[test]
fn a_waiter_that_is_woken_and_then_gone_passes_its_turn_on() {
    run(|| {
        let (sender, receiver) = remote::channel(1);
        let dropped = started(with!(receiver => move || receiver.recv()));
        let second = spawn(with!(receiver => move || receiver.recv()));
        yield_now();
        sender.send(1).unwrap();
        drop(dropped);
        assert_eq!(second.join().unwrap(), Ok(1));

        sender.send(2).unwrap();
        let [cancelled, second] = [3, 4].map(|it| spawn(with!(sender => move || sender.send(it))));
        yield_now();
        cancelled.cancel();
        assert_eq!(receiver.try_recv(), Ok(2));
        assert_eq!(cancelled.join().unwrap(), Err(SendError::Cancelled(3)));
        assert_eq!((second.join().unwrap(), receiver.recv()), (Ok(()), Ok(4)));
    });
}

#[test]
fn a_select_that_chooses_another_arm_passes_its_turn_on() {
    run(|| {
        for _ in 0..20 {
            let ((far, receiver), (near, local)) = (remote::channel(1), coloop::sync::channel(1));
            let choose = with!(receiver =>
                move || select::wait((recv(&receiver), select::recv(&local))),
            );
            let (choosing, plain) = (spawn(choose), spawn(move || receiver.recv()));
            yield_now();
            near.send(()).unwrap();
            far.send(1).unwrap();
            assert_eq!(choosing.join().unwrap(), Ok(select::Either::Right(Some(()))));
            assert_eq!(plain.join().unwrap(), Ok(1));
        }
    });
}

#[test]
fn a_waiter_that_was_leaked_with_its_thread_takes_no_wake_up() {
    let (sender, receiver) = remote::channel(1);
    let leak = with!(receiver => move || {
        spawn(move || receiver.recv());
        turn_once();
    });
    thread::spawn(leak).join().unwrap();
    spawn(with!(sender => move || sender.send(7)));
    assert_eq!(receiver.recv(), Ok(7));
}

#[test]
fn a_waker_that_panics_costs_nobody_a_message_or_a_wake_up() {
    run(|| {
        let (waker, (sender, receiver)) = (panicking_waker(), remote::channel(1));
        sender.send(1).unwrap();
        let mut sending = pin!(sender.send_async(2));
        assert!(sending.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        assert_eq!(receiver.recv(), Ok(1));

        let mut receiving = [(); 2].map(|()| Box::pin(receiver.recv_async()));
        let mut queue_up = |index: usize| {
            assert!(receiving[index].as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        };
        queue_up(0);
        spawn(with!(sender => move || sender.send(3)));
        assert_eq!(receiver.recv(), Ok(3));
        queue_up(1);
        spawn(with!(sender => move || sender.close()));
        assert_eq!(receiver.recv(), Err(RecvError::Closed));
    });
}

#[test]
fn a_thread_that_waits_runs_its_own_tasks_meanwhile() {
    let (sender, receiver) = remote::channel(1);
    spawn(move || coloop::sleep(MS).map(|()| sender.send(7)));
    assert_eq!(receiver.recv(), Ok(7));
}

type Message = (usize, u32);

fn send_in_style(style: usize, sender: &Sender<Message>, message: Message) {
    let mut unsent = Some(message);
    while let Some(message) = unsent {
        match style {
            0 => sender.send(unsent.take().unwrap()).unwrap(),
            1 => block_on(sender.send_async(unsent.take().unwrap())).unwrap().unwrap(),
            2 => _ = select::wait((send(sender, &mut unsent), select::after(MS / 10))),
            _ => _ = timeout(MS / 10, || unsent = sender.send(message).err().map(|_| message)),
        }
    }
}

fn recv_in_style(style: usize, receiver: &Receiver<Message>) -> Option<Message> {
    loop {
        let received = match style {
            0 => Ok(receiver.recv()),
            1 => Ok(block_on(receiver.recv_async()).unwrap()),
            2 => return select::wait(&mut [recv(receiver), recv(receiver)][..]).unwrap().1,
            _ => timeout(MS / 10, || receiver.recv()),
        };
        if let Ok(received) = received {
            return received.ok();
        }
    }
}

#[test]
fn every_message_arrives_once_and_in_order_between_all_kinds_of_waiter() {
    const EACH: u32 = 1500;
    fn on_thread<T: Send + 'static>(
        index: usize,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> thread::JoinHandle<T> {
        thread::spawn(move || if index.is_multiple_of(2) { run(f) } else { f() })
    }
    for capacity in [1, 7, usize::MAX] {
        let (sender, receiver) = remote::channel(capacity);
        for index in 0..4 {
            let (sender, mut rng) = (sender.clone(), fastrand::Rng::with_seed(index as u64));
            on_thread(index, move || {
                (0..EACH).for_each(|it| send_in_style(rng.usize(..4), &sender, (index, it)));
            });
        }
        drop(sender);
        let receivers = [0, 1, 2, 3].map(|index| {
            let (receiver, mut rng) = (receiver.clone(), fastrand::Rng::with_seed(index as u64));
            on_thread(index, move || {
                std::iter::from_fn(|| recv_in_style(rng.usize(..4), &receiver)).collect::<Vec<_>>()
            })
        });
        let mut all = Vec::new();
        for received in receivers.map(|it| it.join().unwrap()) {
            assert!((0..4).all(|index| received.iter().filter(|it| it.0 == index).is_sorted()));
            all.extend(received);
        }
        all.sort_unstable();
        assert!(all.into_iter().eq((0..4).flat_map(|index| (0..EACH).map(move |it| (index, it)))));
    }
}

#[test]
fn waits_across_threads_leak_nothing() {
    assert_leaks_nothing(|_| {
        let (sender, receiver) = remote::channel(1);
        let thread = thread::spawn(move || (0..3).try_for_each(|it| sender.send(it)));
        let handle = coloop::EventLoop::current().unwrap().handle();
        handle.spawn(|| coloop::sleep(LONG)).unwrap();
        assert_eq!(run(|| receiver.iter().count()), 3);
        coloop::EventLoop::current().unwrap().handle().spawn(|| ()).unwrap();
        thread.join().unwrap().unwrap();
    });
}
