//! Many tasks at one lock, semaphore or channel.

use std::hint::black_box;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::Result;
use crate::measure::{Contender, on_may, on_tokio, race, spawn_on_may, time};
use crate::report::{Target, heading};

const OPERATIONS: usize = 200_000;
const PERMITS: usize = 10;
const CAPACITY: usize = 128;

pub fn run() -> Result {
    heading("Contention, ns for each lock, permit or message");
    for (n, target) in [(100, Some(Target::AtMost(0.5))), (2000, None)] {
        let contest = |work: &str, contenders: &[Contender<'_>]| {
            race(format!("{work}, {n} tasks"), OPERATIONS, contenders)
                .against_fastest(target)
                .print();
        };
        contest(
            "mutex held across a yield",
            &[
                ("coloop", &|| coloop_mutex(n)),
                ("tokio", &|| tokio_mutex(n)),
                ("may", &|| may_mutex(n)),
            ],
        );
        contest(
            "semaphore of 10, likewise",
            &[
                ("coloop", &|| coloop_semaphore(n)),
                ("tokio", &|| tokio_semaphore(n)),
                ("may", &|| may_semaphore(n)),
            ],
        );
        // may has no bounded channel.
        contest(
            "bounded channel to one",
            &[("coloop", &|| coloop_fan_in(n, CAPACITY)), ("tokio", &|| tokio_bounded(n))],
        );
        contest(
            "unbounded channel to one",
            &[
                ("coloop", &|| coloop_fan_in(n, usize::MAX)),
                ("tokio", &|| tokio_unbounded(n)),
                ("may", &|| may_fan_in(n)),
            ],
        );
    }
    race(
        "mutex that nobody else wants",
        OPERATIONS,
        &[("coloop", &coloop_free), ("tokio", &tokio_free), ("may", &may_free)],
    )
    .against_fastest(None)
    .print();
    Ok(())
}

/// Times `tasks` tasks that each `work` for their share of the operations, and `consume` beside
/// them. A first round goes untimed, to fill the runtime's pools.
fn coloop_crowd(
    tasks: usize,
    work: impl FnOnce(usize) + Clone + 'static,
    consume: impl Fn(),
) -> Duration {
    let spawn = |_| {
        let work = work.clone();
        coloop::spawn(move || work(OPERATIONS / tasks))
    };
    let round = || {
        let tasks: Vec<_> = (0..tasks).map(spawn).collect();
        consume();
        tasks.into_iter().for_each(|task| task.join().unwrap());
    };
    coloop::run(|| (round(), time(round)).1)
}

fn may_crowd(
    tasks: usize,
    work: impl FnOnce(usize) + Clone + Send + 'static,
    consume: impl Fn() + Send + 'static,
) -> Duration {
    on_may(move || {
        let spawn = |_| {
            let work = work.clone();
            spawn_on_may(move || work(OPERATIONS / tasks))
        };
        let round = || {
            let tasks: Vec<_> = (0..tasks).map(spawn).collect();
            consume();
            tasks.into_iter().for_each(|task| task.join().unwrap());
        };
        (round(), time(round)).1
    })
}

/// As `coloop_crowd`. A macro, since an async closure's future cannot be required to be `Send`.
macro_rules! tokio_crowd {
    ($tasks:ident, |$shared:ident| $step:expr $(, $consume:expr)?) => {
        on_tokio(async move {
            let mut start = Instant::now();
            for _ in 0..2 {
                start = Instant::now();
                let spawn = |_| {
                    let $shared = $shared.clone();
                    tokio::spawn(async move {
                        for _ in 0..OPERATIONS / $tasks {
                            $step;
                        }
                    })
                };
                let tasks: Vec<_> = (0..$tasks).map(spawn).collect();
                $($consume;)?
                for task in tasks {
                    task.await.unwrap();
                }
            }
            start.elapsed()
        })
    };
}

fn coloop_mutex(tasks: usize) -> Duration {
    let mutex = Rc::new(coloop::sync::Mutex::new(0_usize));
    let work = move |share| {
        for _ in 0..share {
            let mut count = mutex.lock().unwrap();
            coloop::yield_now();
            *count += 1;
        }
    };
    coloop_crowd(tasks, work, || ())
}

fn tokio_mutex(tasks: usize) -> Duration {
    let mutex = Arc::new(tokio::sync::Mutex::new(0_usize));
    tokio_crowd!(tasks, |mutex| {
        let mut count = mutex.lock().await;
        tokio::task::yield_now().await;
        *count += 1;
    })
}

fn may_mutex(tasks: usize) -> Duration {
    let mutex = Arc::new(may::sync::Mutex::new(0_usize));
    let work = move |share| {
        for _ in 0..share {
            let mut count = mutex.lock().unwrap();
            may::coroutine::yield_now();
            *count += 1;
        }
    };
    may_crowd(tasks, work, || ())
}

fn coloop_semaphore(tasks: usize) -> Duration {
    let semaphore = Rc::new(coloop::sync::Semaphore::new(PERMITS));
    let work = move |share| {
        for _ in 0..share {
            let _permit = semaphore.acquire().unwrap();
            coloop::yield_now();
        }
    };
    coloop_crowd(tasks, work, || ())
}

fn tokio_semaphore(tasks: usize) -> Duration {
    let semaphore = Arc::new(tokio::sync::Semaphore::new(PERMITS));
    tokio_crowd!(tasks, |semaphore| {
        let _permit = semaphore.acquire().await.unwrap();
        tokio::task::yield_now().await;
    })
}

fn may_semaphore(tasks: usize) -> Duration {
    let semaphore = Arc::new(may::sync::Semphore::new(PERMITS));
    let work = move |share| {
        for _ in 0..share {
            semaphore.wait();
            may::coroutine::yield_now();
            semaphore.post();
        }
    };
    may_crowd(tasks, work, || ())
}

fn coloop_fan_in(tasks: usize, capacity: usize) -> Duration {
    let (sender, receiver) = coloop::sync::channel(capacity);
    let work = move |share| {
        for number in 0..share {
            sender.send(number).unwrap();
        }
    };
    coloop_crowd(tasks, work, || {
        for _ in 0..OPERATIONS {
            black_box(receiver.recv().unwrap());
        }
    })
}

fn tokio_bounded(tasks: usize) -> Duration {
    let (sender, mut receiver) = tokio::sync::mpsc::channel(CAPACITY);
    tokio_crowd!(
        tasks,
        |sender| sender.send(tasks).await.unwrap(),
        for _ in 0..OPERATIONS {
            black_box(receiver.recv().await.unwrap());
        }
    )
}

fn tokio_unbounded(tasks: usize) -> Duration {
    let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
    tokio_crowd!(
        tasks,
        |sender| sender.send(tasks).unwrap(),
        for _ in 0..OPERATIONS {
            black_box(receiver.recv().await.unwrap());
        }
    )
}

fn may_fan_in(tasks: usize) -> Duration {
    let (sender, receiver) = may::sync::mpsc::channel();
    let work = move |share| (0..share).for_each(|number| sender.send(number).unwrap());
    may_crowd(tasks, work, move || {
        for _ in 0..OPERATIONS {
            black_box(receiver.recv().unwrap());
        }
    })
}

fn coloop_free() -> Duration {
    let mutex = black_box(coloop::sync::Mutex::new(0_usize));
    coloop::run(|| time(|| (0..OPERATIONS).for_each(|_| *black_box(&mutex).lock().unwrap() += 1)))
}

fn tokio_free() -> Duration {
    on_tokio(async {
        let (mutex, start) = (tokio::sync::Mutex::new(0_usize), Instant::now());
        for _ in 0..OPERATIONS {
            *black_box(&mutex).lock().await += 1;
        }
        start.elapsed()
    })
}

fn may_free() -> Duration {
    let mutex = may::sync::Mutex::new(0_usize);
    on_may(move || time(|| (0..OPERATIONS).for_each(|_| *black_box(&mutex).lock().unwrap() += 1)))
}
