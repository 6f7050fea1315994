//! Channels: capacity, order, closing, and what cancellation and release leave behind.

mod support;

use std::cell::RefCell;
use std::rc::Rc;

use coloop::sync::{RecvError, SendError, Sender, TryRecvError, TrySendError, channel, unbounded};
use coloop::{run, scope, sleep, spawn, yield_now};
use support::*;

const CAPACITIES: [usize; 4] = [0, 1, 3, usize::MAX];

#[test]
fn a_channel_holds_as_many_as_its_capacity() {
    for capacity in [0, 1, 3] {
        let (sender, receiver) = channel(capacity);
        (0..capacity).for_each(|number| sender.try_send(number).unwrap());
        assert_eq!(sender.try_send(9), Err(TrySendError::Full(9)));
        assert_eq!((sender.len(), sender.capacity()), (capacity, Some(capacity)));
        assert!(receiver.try_iter().eq(0..capacity) && receiver.is_empty());
        assert_eq!(receiver.try_recv(), Err(TryRecvError::Empty));
    }
    let (sender, receiver) = unbounded();
    for _ in 0..2 {
        (0..100_000).for_each(|number| sender.try_send(number).unwrap());
        assert!(sender.capacity().is_none() && receiver.try_iter().eq(0..100_000));
    }
}

#[test]
fn an_unbounded_channel_gives_back_the_room_of_a_burst_as_it_goes_on() {
    in_own_process(|| {
        let ((sender, receiver), before) = (unbounded(), heap_bytes());
        for burst in [1_000_000].into_iter().chain([1; 16]) {
            (0..burst).for_each(|number: u64| sender.try_send(number).unwrap());
            assert!(receiver.try_iter().eq(0..burst));
        }
        assert!(heap_bytes() < before + (128 << 10));
    });
}

#[test]
fn many_to_many_delivers_each_message_once_and_in_each_senders_order() {
    for capacity in CAPACITIES {
        let ((sender, receiver), all) = (channel(capacity), RefCell::new(Vec::new()));
        run(|| {
            scope(|scope| {
                for from in 0..5 {
                    let sender = sender.clone();
                    scope.spawn(move || (0..200).for_each(|at| sender.send((from, at)).unwrap()));
                    scope.spawn(|| {
                        let got = Vec::from_iter(receiver.iter().inspect(|_| yield_now()));
                        assert!(
                            (0..5).all(|from| got.iter().filter(|it| it.0 == from).is_sorted())
                        );
                        all.borrow_mut().extend(got);
                    });
                }
                drop(sender);
            });
        });
        let mut all = all.take();
        all.sort_unstable();
        assert!(all.into_iter().eq((0..5).flat_map(|from| (0..200).map(move |at| (from, at)))));
    }
}

#[test]
fn waiting_receivers_are_served_in_order_and_nobody_barges() {
    for capacity in CAPACITIES {
        let (sender, receiver) = channel(capacity);
        run(|| {
            let waiters = [(); 3].map(|()| spawn(with!(receiver => move || receiver.recv())));
            yield_now();
            (1..=3).for_each(|number| sender.try_send(number).unwrap());
            assert_eq!((receiver.try_recv(), receiver.len()), (Err(TryRecvError::Empty), 0));
            if sender.try_send(4).is_ok() {
                assert_eq!(receiver.try_recv(), Ok(4));
            }
            assert_eq!(waiters.map(|waiter| waiter.join().unwrap()), [Ok(1), Ok(2), Ok(3)]);
        });
    }
}

#[test]
fn waiting_senders_are_served_in_order_and_nobody_barges() {
    for capacity in [0, 1, 3] {
        let (sender, receiver) = channel(capacity);
        run(|| {
            let senders =
                Vec::from_iter((0..6).map(|n| spawn(with!(sender => move || sender.send(n)))));
            yield_now();
            assert_eq!(senders.iter().filter(|it| it.is_finished()).count(), capacity);
            assert_eq!(receiver.try_recv(), Ok(0));
            assert_eq!(sender.try_send(9), Err(TrySendError::Full(9)));
            assert!(receiver.try_iter().eq(1..6));
            assert!(senders.into_iter().all(|it| it.join().unwrap().is_ok()));
        });
    }
}

#[test]
fn closing_returns_waiting_messages_and_leaves_the_rest_to_be_received() {
    run(|| {
        let (sender, receiver) = channel(1);
        sender.send(1).unwrap();
        let waiting = spawn(with!(sender => move || sender.send(2)));
        yield_now();
        receiver.close();
        assert!(sender.is_closed() && receiver.is_closed());
        assert_eq!(sender.send(3), Err(SendError::Closed(3)));
        assert_eq!(sender.try_send(4).unwrap_err().into_inner(), 4);
        assert_eq!((receiver.recv(), receiver.recv()), (Ok(1), Err(RecvError::Closed)));
        assert_eq!(receiver.try_recv(), Err(TryRecvError::Closed));
        assert_eq!(waiting.join().unwrap(), Err(SendError::Closed(2)));
    });
}

#[test]
fn the_last_sender_closes_the_channel_and_what_was_promised_still_arrives() {
    run(|| {
        let (sender, receiver) = channel(0);
        let waiters = [(); 2].map(|()| spawn(with!(receiver => move || receiver.recv())));
        drop(sender.clone());
        yield_now();
        sender.send(1).unwrap();
        drop(sender);
        assert_eq!(waiters.map(|waiter| waiter.join().unwrap()), [Ok(1), Err(RecvError::Closed)]);
    });
}

#[test]
fn the_last_receiver_drops_the_messages_whose_destructors_may_use_the_channel() {
    struct Message(Sender<Message>, Log);
    impl Drop for Message {
        fn drop(&mut self) {
            self.1.push(format!("{} {}", self.0.is_closed(), self.0.len()));
        }
    }
    let ((sender, receiver), log) = (unbounded(), Log::default());
    (0..2).for_each(|_| sender.send(Message(sender.clone(), log.clone())).unwrap());
    drop(receiver.clone());
    assert!(log.is_empty());
    drop(receiver);
    assert_eq!(log.take(), ["true 0"; 2]);
}

#[test]
fn a_cancelled_operation_did_not_happen_and_a_served_one_did() {
    run(|| {
        let (sender, receiver) = channel(0);
        let senders = [1, 2].map(|number| spawn(with!(sender => move || sender.send(number))));
        yield_now();
        senders[0].cancel();
        assert_eq!(Vec::from_iter(receiver.try_iter()), [2]);
        senders[1].cancel();
        assert_eq!(senders.map(|it| it.join().unwrap()), [Err(SendError::Cancelled(1)), Ok(())]);

        let receivers = [(); 2].map(|()| spawn(with!(receiver => move || receiver.recv())));
        yield_now();
        receivers[0].cancel();
        sender.try_send(3).unwrap();
        receivers[1].cancel();
        assert_eq!(sender.try_send(4), Err(TrySendError::Full(4)));
        assert_eq!(receivers.map(|it| it.join().unwrap()), [Err(RecvError::Cancelled), Ok(3)]);
    });
}

#[test]
fn a_cancelled_caller_neither_sends_nor_receives_although_it_could() {
    let (sender, receiver) = channel(2);
    sender.send(1).unwrap();
    let task = spawn(with!(receiver => move || (sender.send(2), receiver.recv())));
    task.cancel();
    assert_eq!(task.join().unwrap(), (Err(SendError::Cancelled(2)), Err(RecvError::Cancelled)));
    assert_eq!(Vec::from_iter(receiver), [1]);
}

#[test]
fn a_message_promised_to_a_dropped_receiver_goes_to_another_or_back() {
    let ((sender, receiver), log) = (channel(1), Log::default());
    let wait = || started(with!(receiver, log => move || log.push(receiver.recv().unwrap())));
    let (dropped, _next) = (wait(), wait());
    sender.try_send(1).unwrap();
    drop(dropped);
    turn_once();
    assert_eq!(log.take(), ["1"]);

    let (dropped, _kept) = (wait(), wait());
    (2..=4).for_each(|number| sender.try_send(number).unwrap());
    let _sending = started(with!(sender => move || sender.send(5)));
    drop(dropped);
    turn_once();
    assert_eq!(log.take(), ["2"]);
    assert_eq!((receiver.recv(), receiver.len()), (Ok(3), 1), "the capacity holds again");
    assert!(receiver.try_iter().eq(4..=5));
}

#[test]
fn a_dropped_sender_takes_its_message_along_unless_it_has_been_received() {
    let ((sender, receiver), message) = (channel(0), Rc::new(()));
    let send = || started(with!(sender, message => move || sender.send(message)));
    drop(send());
    assert_eq!((Rc::strong_count(&message), receiver.try_recv()), (1, Err(TryRecvError::Empty)));
    let (served, _other) = (send(), send());
    let received = receiver.try_recv();
    drop(served);
    assert!(Rc::strong_count(&message) == 3 && received.is_ok() && receiver.try_recv().is_ok());
}

#[test]
fn messages_may_be_empty_large_or_borrowed() {
    fn relay<T: Clone + PartialEq>(message: T) {
        let (sender, receiver) = channel(0);
        scope(|scope| {
            let copy = message.clone();
            scope.spawn(move || (0..3).for_each(|_| assert!(sender.send(copy.clone()).is_ok())));
            assert_eq!(receiver.iter().filter(|it| *it == message).count(), 3);
        });
    }
    run(|| (relay(()), relay([7_u8; 5000]), relay(String::from("local").as_str())));
}

#[test]
fn the_thread_receives_from_tasks_by_turning_the_loop() {
    let (sender, receiver) = channel(0);
    spawn(move || {
        (0..3).for_each(|number| {
            sleep(MS).unwrap();
            sender.send(number).unwrap()
        })
    });
    assert!(receiver.into_iter().eq(0..3));
}
