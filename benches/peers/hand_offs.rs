//! Two tasks that wake each other in turn: the least work that a wait can surround.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use coloop::sync::{Condvar, Receiver, RecvError, channel};

use crate::Result;
use crate::measure::{on_may, on_tokio, race, spawn_on_may};
use crate::report::{Target, heading};

const TRIPS: usize = 100_000;
const LIMIT: Duration = Duration::from_secs(5);

pub fn run() -> Result {
    heading("Hand-offs, ns for each round trip");
    race(
        "two channels of capacity 1",
        TRIPS,
        &[
            ("coloop", &coloop_channels),
            ("tokio", &tokio_channels::<false>),
            ("may", &may_channels),
        ],
    )
    .against("tokio", Target::AtMost(0.10))
    .print();
    race(
        "the same, each receive in a timeout",
        TRIPS,
        &[
            ("coloop", &coloop_timed_channels),
            ("tokio", &tokio_channels::<true>),
            ("may", &may_timed_channels),
        ],
    )
    .against("tokio", Target::AtMost(0.08))
    .print();
    // A switch from inside a call upsets the prediction of returns.
    race(
        "untimed, receiving inside a call",
        TRIPS,
        &[
            ("coloop", &coloop_channels_in_calls),
            ("tokio", &tokio_channels::<false>),
            ("may", &may_channels),
        ],
    )
    .against_fastest(None)
    .print();
    condvar_race::<false>("two condition variables", 0.065);
    condvar_race::<true>("the same, timed", 0.095);
    Ok(())
}

fn condvar_race<const TIMED: bool>(work: &str, target: f64) {
    race(
        work,
        TRIPS,
        &[
            ("coloop", &coloop_condvars::<TIMED>),
            ("tokio's Notify", &tokio_notify::<TIMED>),
            ("tokio's channels", &tokio_channels::<false>),
        ],
    )
    .against("tokio's channels", Target::AtMost(target))
    .print();
}

/// A macro, so that a receive is compiled into its loop as it is in a user's.
macro_rules! coloop_round_trips {
    (|$receiver:ident| $receive:expr) => {
        coloop::run(|| {
            let ((ask, questions), (answer, answers)) = (channel(1), channel(1));
            coloop::spawn(move || {
                let $receiver = &questions;
                while let Ok(number) = $receive {
                    answer.send(number).unwrap();
                }
            });
            let ($receiver, start) = (&answers, Instant::now());
            for number in 0..TRIPS {
                ask.send(number).unwrap();
                black_box($receive.unwrap());
            }
            start.elapsed()
        })
    };
}

fn coloop_channels() -> Duration {
    coloop_round_trips!(|receiver| receiver.recv())
}

fn coloop_timed_channels() -> Duration {
    coloop_round_trips!(|receiver| coloop::timeout(LIMIT, || receiver.recv()).unwrap())
}

fn coloop_channels_in_calls() -> Duration {
    #[inline(never)]
    fn receive(receiver: &Receiver<usize>) -> std::result::Result<usize, RecvError> {
        receiver.recv()
    }
    coloop_round_trips!(|receiver| receive(receiver))
}

fn tokio_channels<const TIMED: bool>() -> Duration {
    use tokio::sync::mpsc::channel;

    macro_rules! receive {
        ($receiver:ident) => {
            if TIMED {
                tokio::time::timeout(LIMIT, $receiver.recv()).await.unwrap()
            } else {
                $receiver.recv().await
            }
        };
    }
    on_tokio(async {
        let ((ask, mut questions), (answer, mut answers)) = (channel(1), channel(1));
        tokio::spawn(async move {
            while let Some(number) = receive!(questions) {
                answer.send(number).await.unwrap();
            }
        });
        let start = Instant::now();
        for number in 0..TRIPS {
            ask.send(number).await.unwrap();
            black_box(receive!(answers).unwrap());
        }
        start.elapsed()
    })
}

/// may's channels are unbounded, and only its many-sender ones have timeouts.
macro_rules! may_round_trips {
    ($kind:ident, $receive:ident($($limit:expr)?)) => {
        on_may(|| {
            use may::sync::$kind::channel;
            let ((ask, questions), (answer, answers)) = (channel(), channel());
            spawn_on_may(move || {
                while let Ok(number) = questions.$receive($($limit)?) {
                    answer.send(number).unwrap();
                }
            });
            let start = Instant::now();
            for number in 0..TRIPS {
                ask.send(number).unwrap();
                black_box(answers.$receive($($limit)?).unwrap());
            }
            start.elapsed()
        })
    };
}

fn may_channels() -> Duration {
    may_round_trips!(spsc, recv())
}

fn may_timed_channels() -> Duration {
    may_round_trips!(mpsc, recv_timeout(LIMIT))
}

fn coloop_condvars<const TIMED: bool>() -> Duration {
    macro_rules! wait {
        ($condvar:ident) => {
            if TIMED {
                assert!(!$condvar.wait_timeout(LIMIT).unwrap().timed_out());
            } else {
                $condvar.wait().unwrap();
            }
        };
    }
    let (asked, answered) = (Condvar::new(), Condvar::new());
    coloop::run(|| {
        coloop::scope(|scope| {
            scope.spawn(|| {
                for _ in 0..TRIPS {
                    wait!(asked);
                    answered.signal();
                }
            });
            coloop::yield_now();
            let start = Instant::now();
            for _ in 0..TRIPS {
                asked.signal();
                wait!(answered);
            }
            start.elapsed()
        })
    })
}

fn tokio_notify<const TIMED: bool>() -> Duration {
    use tokio::sync::Notify;

    macro_rules! wait {
        ($notify:expr) => {
            if TIMED {
                tokio::time::timeout(LIMIT, $notify.notified()).await.unwrap();
            } else {
                $notify.notified().await;
            }
        };
    }
    on_tokio(async {
        let ours = Arc::new((Notify::new(), Notify::new()));
        let theirs = Arc::clone(&ours);
        tokio::spawn(async move {
            for _ in 0..TRIPS {
                wait!(theirs.0);
                theirs.1.notify_one();
            }
        });
        let start = Instant::now();
        for _ in 0..TRIPS {
            ours.0.notify_one();
            wait!(ours.1);
        }
        start.elapsed()
    })
}
