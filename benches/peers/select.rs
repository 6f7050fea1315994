//! One task that takes messages from whichever of several channels has one.
//!
//! In *busy*, a producer for each channel keeps it full. In *idle*, one producer sends to one
//! channel at a time and waits for an answer, so that every select has to wait.

use std::future::poll_fn;
use std::hint::black_box;
use std::task::Poll;
use std::time::{Duration, Instant};

use coloop::{select, sync};

use crate::Result;
use crate::measure::{on_may, on_tokio, race, spawn_on_may};
use crate::report::{Target, heading};

const MESSAGES: usize = 64_000;
const CAPACITY: usize = 64;

pub fn run() -> Result {
    heading("Select, ns for each message");
    contest::<2, false>();
    contest::<2, true>();
    contest::<64, false>();
    contest::<64, true>();
    Ok(())
}

fn contest<const N: usize, const IDLE: bool>() {
    race(
        format!("over {N} {} channels", if IDLE { "idle" } else { "busy" }),
        MESSAGES,
        &[("coloop", &ours::<N, IDLE>), ("tokio", &tokios::<N, IDLE>), ("may", &mays::<N, IDLE>)],
    )
    .against_fastest(Target::AtMost(0.5))
    .print();
}

/// Visits every channel, in an order that a branch predictor does not learn.
fn channel_for(message: usize, channels: usize) -> usize {
    (message.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40) % channels
}

fn ours<const N: usize, const IDLE: bool>() -> Duration {
    coloop::run(|| {
        let (senders, receivers): (Vec<_>, Vec<_>) =
            (0..N).map(|_| sync::channel(CAPACITY)).unzip();
        let (answer, answers) = sync::channel(1);
        let _kept_open = senders.clone();
        if IDLE {
            coloop::spawn(move || {
                for number in 0..MESSAGES {
                    senders[channel_for(number, N)].send(number).unwrap();
                    answers.recv().unwrap();
                }
            });
        } else {
            for sender in senders {
                coloop::spawn(move || {
                    for number in 0..MESSAGES / N {
                        sender.send(number).unwrap();
                    }
                });
            }
        }
        coloop::yield_now();
        let mut arms: Vec<_> = receivers.iter().map(select::recv).collect();
        let start = Instant::now();
        for _ in 0..MESSAGES {
            let message = match N {
                2 => select! {
                    message = select::recv(&receivers[0]) => message,
                    message = select::recv(&receivers[1]) => message,
                },
                _ => select::wait(&mut arms[..]).map(|(_, message)| message),
            };
            black_box(message.unwrap().unwrap());
            if IDLE {
                answer.send(()).unwrap();
            }
        }
        let elapsed = start.elapsed();
        coloop::yield_now();
        elapsed
    })
}

fn tokios<const N: usize, const IDLE: bool>() -> Duration {
    use tokio::sync::mpsc::channel;

    on_tokio(async {
        let (senders, mut receivers): (Vec<_>, Vec<_>) = (0..N).map(|_| channel(CAPACITY)).unzip();
        let (answer, mut answers) = channel(1);
        let _kept_open = senders.clone();
        if IDLE {
            tokio::spawn(async move {
                for number in 0..MESSAGES {
                    senders[channel_for(number, N)].send(number).await.unwrap();
                    answers.recv().await;
                }
            });
        } else {
            for sender in senders {
                tokio::spawn(async move {
                    for number in 0..MESSAGES / N {
                        sender.send(number).await.unwrap();
                    }
                });
            }
        }
        tokio::task::yield_now().await;
        let mut rng = fastrand::Rng::with_seed(0);
        let start = Instant::now();
        for _ in 0..MESSAGES {
            let message = match &mut receivers[..] {
                [first, second] => tokio::select! {
                    message = first.recv() => message,
                    message = second.recv() => message,
                },
                // What tokio-stream's `StreamMap` does, without its keys.
                all => {
                    poll_fn(|context| {
                        let first = rng.usize(..N);
                        let mut polls = (first..first + N).map(|at| all[at % N].poll_recv(context));
                        polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
                    })
                    .await
                }
            };
            black_box(message.unwrap());
            if IDLE {
                answer.send(()).await.unwrap();
            }
        }
        start.elapsed()
    })
}

/// may selects with a coroutine for each arm. These live for the whole loop, which is its cheapest
/// way. Its channels are unbounded.
fn mays<const N: usize, const IDLE: bool>() -> Duration {
    use may::sync::mpsc::channel;

    on_may(|| {
        let (senders, receivers): (Vec<_>, Vec<_>) = (0..N).map(|_| channel()).unzip();
        let (answer, answers) = channel();
        may::cqueue::scope(|arms| {
            for (token, receiver) in receivers.into_iter().enumerate() {
                arms.add(token, move |events| receiver.iter().for_each(|it| events.send(it)));
            }
            let start = Instant::now();
            if IDLE {
                spawn_on_may(move || {
                    for number in 0..MESSAGES {
                        senders[channel_for(number, N)].send(number).unwrap();
                        answers.recv().unwrap();
                    }
                });
            } else {
                for sender in senders {
                    spawn_on_may(move || (0..MESSAGES / N).for_each(|it| sender.send(it).unwrap()));
                }
            }
            for _ in 0..MESSAGES {
                black_box(arms.poll(None).unwrap().extra);
                if IDLE {
                    answer.send(()).unwrap();
                }
            }
            start.elapsed()
        })
    })
}
