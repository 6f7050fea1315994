//! The protocols between threads, in the interleavings and memory orders that loom can find. It
//! compiles the crate's own files. A lost wake-up shows as a deadlock.
#![allow(dead_code, reason = "the models use a part of each file")]

#[path = "../../src/cross/doorbell.rs"]
mod doorbell;
#[path = "../../src/cross/flag.rs"]
mod flag;
#[path = "../../src/cross/listener.rs"]
mod listener;
#[path = "../../src/cross/mailbox.rs"]
mod mailbox;
mod primitives;
#[path = "../../src/cross/promise.rs"]
mod promise;
#[path = "../../src/cross/queue.rs"]
mod queue;
#[path = "../support/mod.rs"]
mod support;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Wake, Waker};

use doorbell::{Bell, Doorbell, Rung};
use flag::Flag;
use listener::{Condition, Listener};
use loom::sync::atomic::AtomicUsize;
use loom::sync::{Condvar, Mutex};
use loom::thread;
use mailbox::Mailbox;
use promise::Promise;
use queue::{HasMessage, HasRoom, Queue, Refusal};

/// Three preemptions, unless `LOOM_MAX_PREEMPTIONS` says otherwise.
fn model(f: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(f);
}

/// An edge-triggered eventfd. It never wakes without a reason, which would hide a lost wake-up.
#[derive(Default)]
struct Edge {
    has_fired: Mutex<bool>,
    changed: Condvar,
}

impl Edge {
    fn wait(&self) {
        let mut has_fired = self.has_fired.lock().unwrap();
        while !std::mem::take(&mut *has_fired) {
            has_fired = self.changed.wait(has_fired).unwrap();
        }
    }
}

impl Bell for Edge {
    fn sound(&self) {
        *self.has_fired.lock().unwrap() = true;
        self.changed.notify_one();
    }
}

impl Wake for Edge {
    fn wake(self: Arc<Self>) {
        self.sound();
    }
}

fn mailbox<T>() -> Arc<Mailbox<T, Edge>> {
    Arc::new(Mailbox::new(Arc::new(Doorbell::new(Edge::default()))))
}

/// What a turn of the loop does: the letters, and whether they are the last.
fn turn<T>(mailbox: &Mailbox<T, Edge>) -> (Vec<T>, bool) {
    if mailbox.doorbell.fall_asleep() {
        mailbox.doorbell.bell.wait();
    }
    let mut letters = Vec::new();
    let is_last = mailbox.doorbell.answer() != Rung::No && mailbox.collect(&mut letters);
    (letters, is_last)
}

fn wait_until(condition: impl Condition) {
    let (edge, mut listener) = (Arc::new(Edge::default()), Listener::new(condition));
    while listener.listen(&Waker::from(Arc::clone(&edge))).is_pending() {
        edge.wait();
    }
}

fn send(queue: &Queue<u8>, message: u8) -> bool {
    loop {
        match queue.try_send(message) {
            Err((Refusal::NotNow, _)) => wait_until(HasRoom(queue)),
            sent => return sent.is_ok(),
        }
    }
}

fn recv(queue: &Queue<u8>) -> Option<u8> {
    loop {
        match queue.try_recv() {
            Err(Refusal::NotNow) => wait_until(HasMessage(queue)),
            received => return received.ok(),
        }
    }
}

#[test]
fn a_sleeping_loop_gets_every_letter() {
    model(|| {
        let mailbox = mailbox();
        for letter in [1, 2] {
            thread::spawn(with!(mailbox => move || mailbox.post(letter, |it| it).unwrap()));
        }
        let mut sum = 0;
        while sum < 3 {
            sum += turn(&mailbox).0.iter().sum::<u8>();
        }
    });
}

#[test]
fn a_letter_is_either_collected_or_returned_when_the_loop_stops() {
    model(|| {
        let mailbox = mailbox();
        let poster = thread::spawn(with!(mailbox => move || mailbox.post((), |it| it)));
        thread::spawn(with!(mailbox => move || mailbox.close()));
        let mut collected = 0;
        loop {
            let (letters, is_last) = turn(&mailbox);
            collected += letters.len();
            if is_last {
                break;
            }
        }
        assert_eq!(collected, usize::from(poster.join().unwrap().is_ok()));
    });
}

#[test]
fn a_loop_gives_up_on_its_handles_only_after_their_last_letter() {
    model(|| {
        let mailbox = mailbox();
        mailbox.add_sender();
        thread::spawn(with!(mailbox => move || {
            mailbox.post((), |it| it).unwrap();
            mailbox.remove_sender();
        }));
        let mut collected = 0;
        while mailbox.is_expecting() {
            collected += turn(&mailbox).0.len();
        }
        assert_eq!(collected, 1);
    });
}

#[test]
fn a_flag_wakes_its_coroutine_and_shows_it_the_work_of_each_waker() {
    model(|| {
        let (flag, work) = (Arc::new(Flag::new(7, mailbox())), Arc::new(AtomicUsize::new(0)));
        for _ in 0..2 {
            thread::spawn(with!(flag, work => move || {
                work.fetch_add(1, Relaxed);
                flag.raise(|| false);
            }));
        }
        loop {
            flag.lower();
            if work.load(Relaxed) == 2 {
                break;
            }
            if !flag.is_raised() {
                while turn(&flag.mailbox).0.is_empty() {}
            }
        }
    });
}

#[test]
fn a_signal_is_never_mistaken_for_a_mere_letter() {
    model(|| {
        let doorbell = Arc::new(Doorbell::new(Edge::default()));
        thread::spawn(with!(doorbell => move || doorbell.ring()));
        thread::spawn(with!(doorbell => move || doorbell.ring_from_signal_handler()));
        while doorbell.answer() != Rung::BySignal {
            if doorbell.fall_asleep() {
                doorbell.bell.wait();
            }
        }
    });
}

#[test]
fn a_full_channel_delivers_in_order_and_then_its_end() {
    model(|| {
        let queue = Arc::new(Queue::new(1));
        thread::spawn(with!(queue => move || {
            assert!(send(&queue, 1) && send(&queue, 2));
            queue.close();
        }));
        assert_eq!([(); 3].map(|()| recv(&queue)), [Some(1), Some(2), None]);
    });
}

#[test]
fn two_receivers_are_both_woken() {
    model(|| {
        let queue = Arc::new(Queue::new(2));
        let receivers = [(); 2].map(|()| thread::spawn(with!(queue => move || recv(&queue))));
        assert!(send(&queue, 1) && send(&queue, 2));
        assert_eq!(receivers.map(|it| it.join().unwrap().unwrap()).iter().sum::<u8>(), 3);
    });
}

#[test]
fn a_waiter_that_gives_up_never_takes_the_only_wake_up_with_it() {
    model(|| {
        let queue = Arc::new(Queue::new(1));
        let mut quitter = Listener::new(HasMessage(&*queue));
        assert!(quitter.listen(Waker::noop()).is_pending());
        let receiver = thread::spawn(with!(queue => move || recv(&queue)));
        thread::spawn(with!(queue => move || send(&queue, 1)));
        drop(quitter);
        assert_eq!(receiver.join().unwrap(), Some(1));
    });
    model(|| {
        let queue = Arc::new(Queue::new(1));
        let mut quitter = Listener::new(HasRoom(&*queue));
        assert!(send(&queue, 1) && quitter.listen(Waker::noop()).is_pending());
        let sender = thread::spawn(with!(queue => move || send(&queue, 2)));
        thread::spawn(with!(queue => move || recv(&queue)));
        drop(quitter);
        assert!(sender.join().unwrap());
    });
}

#[test]
fn a_job_is_either_done_or_withdrawn_and_its_waiter_hears_which() {
    model(|| {
        let promise = Arc::new(Promise::new());
        let [worker, _] = [Some(7), None].map(|result| {
            thread::spawn(with!(promise =>
                move || promise.claim().then(|| promise.settle(result)),
            ))
        });
        wait_until(&*promise);
        assert_eq!(promise.take(), worker.join().unwrap().map(|()| 7));
    });
}
