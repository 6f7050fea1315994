//! Work that crosses threads: channels, blocking jobs, spawning onto another loop, and scaling.

use std::hint::black_box;
use std::sync::{Barrier, mpsc};
use std::time::{Duration, Instant};
use std::{io, thread};

use coloop::remote::{self, BlockingPool, Cores};
use tokio::sync::mpsc as tokio_mpsc;

use crate::Result;
use crate::child::{Core, on_core};
use crate::measure::{on_may, on_tokio, race, time};
use crate::report::{Row, Target, heading};

const MESSAGES: usize = 300_000;
const TRIPS: usize = 2000;

pub fn run() -> Result {
    heading("Between threads, nanoseconds");
    let twice_as_fast = Target::AtMost(0.5);
    for capacity in [16, 128, 1024] {
        let (ours, theirs) = (|| throughput(capacity), || throughput_on_tokio(capacity));
        let work = format!("a message, capacity {capacity}");
        race(work, MESSAGES, &[("coloop", &ours), ("tokio", &theirs)])
            .against("tokio", twice_as_fast)
            .print();
    }
    let unbounded = || throughput(usize::MAX);
    race(
        "a message, unbounded",
        MESSAGES,
        &[("coloop", &unbounded), ("tokio", &unbounded_on_tokio), ("may", &unbounded_on_may)],
    )
    .against("tokio", twice_as_fast)
    .against("may", None)
    .print();
    race(
        "a round trip over two channels",
        TRIPS,
        &[("coloop", &ping_pong), ("tokio", &ping_pong_on_tokio)],
    )
    .against("tokio", None)
    .print();
    race(
        "spawn onto another loop + join",
        TRIPS,
        &[("coloop", &visit), ("tokio", &visit_on_tokio)],
    )
    .against("tokio", None)
    .print();

    for (core, cores) in [(Core::Both, "two cores"), (Core::Measured, "one core")] {
        for batch in [1, 100] {
            let ours = || on_core(core, || blocking(batch));
            let theirs = || on_core(core, || blocking_on_tokio(batch));
            let work = format!("spawn_blocking, {batch} at a time, {cores}");
            race(work, TRIPS, &[("coloop", &ours), ("tokio", &theirs)])
                .against("tokio", Target::AtMost(1.0))
                .print();
        }
    }

    heading("CPU-bound tasks, the speed of two loops or workers over that of one");
    let mut best = [[Duration::MAX; 2]; 2];
    for _ in 0..9 {
        for (best, compute) in best.iter_mut().zip([compute, compute_on_tokio]) {
            *best = [1, 2].map(|loops| best[loops - 1].min(on_core(Core::Both, || compute(loops))));
        }
    }
    let speed_ups = best.map(|[one, two]| one.div_duration_f64(two));
    Row::new("200 tasks", ["coloop", "tokio"].into_iter().zip(speed_ups))
        .within(Target::AtLeast(1.9))
        .print();
    Ok(())
}

/// Runs `far` on the other core, and returns the time of `near`.
fn across(far: impl FnOnce() + Send, near: impl FnOnce()) -> Duration {
    let start = Barrier::new(2);
    thread::scope(|scope| {
        scope.spawn(|| {
            on_core(Core::Client, || {
                start.wait();
                far();
            })
        });
        start.wait();
        time(near)
    })
}

fn throughput(capacity: usize) -> Duration {
    let (sender, receiver) = remote::channel(capacity);
    across(
        move || coloop::run(|| (0..MESSAGES).for_each(|it| sender.send(it).unwrap())),
        || assert_eq!(coloop::run(|| receiver.iter().count()), MESSAGES),
    )
}

/// tokio's receivers take a batch at a time, which is their fastest way.
macro_rules! drain {
    ($receiver:ident) => {
        || {
            on_tokio(async move {
                let (mut count, mut batch) = (0, Vec::new());
                while $receiver.recv_many(&mut batch, 1024).await > 0 {
                    count += batch.drain(..).count();
                }
                assert_eq!(count, MESSAGES);
            })
        }
    };
}

fn throughput_on_tokio(capacity: usize) -> Duration {
    let (sender, mut receiver) = tokio_mpsc::channel(capacity);
    let send = async move {
        for message in 0..MESSAGES {
            sender.send(message).await.unwrap();
        }
    };
    across(|| on_tokio(send), drain!(receiver))
}

fn unbounded_on_tokio() -> Duration {
    let (sender, mut receiver) = tokio_mpsc::unbounded_channel();
    let send = async move { (0..MESSAGES).for_each(|it| sender.send(it).unwrap()) };
    across(|| on_tokio(send), drain!(receiver))
}

/// may has one scheduler in a process, so its sender is a plain thread.
fn unbounded_on_may() -> Duration {
    let (sender, receiver) = may::sync::mpsc::channel();
    across(
        move || (0..MESSAGES).for_each(|it| sender.send(it).unwrap()),
        || assert_eq!(on_may(move || receiver.iter().count()), MESSAGES),
    )
}

fn ping_pong() -> Duration {
    let ((ask, questions), (answer, answers)) = (remote::channel(1), remote::channel(1));
    let trip = move |number| {
        ask.send(number).unwrap();
        assert_eq!(answers.recv(), Ok(number));
    };
    across(
        || coloop::run(|| questions.iter().for_each(|it| answer.send(it).unwrap())),
        || coloop::run(|| (0..TRIPS).for_each(trip)),
    )
}

fn ping_pong_on_tokio() -> Duration {
    let ((ask, mut questions), (answer, mut answers)) =
        (tokio_mpsc::channel(1), tokio_mpsc::channel(1));
    let far = async move {
        while let Some(number) = questions.recv().await {
            answer.send(number).await.unwrap();
        }
    };
    let near = async move {
        for number in 0..TRIPS {
            ask.send(number).await.unwrap();
            assert_eq!(answers.recv().await, Some(number));
        }
    };
    across(|| on_tokio(far), || on_tokio(near))
}

fn visit() -> Duration {
    let (sender, handles) = mpsc::channel();
    let far = || {
        sender.send(coloop::EventLoop::current().unwrap().handle()).unwrap();
        _ = coloop::run(|| coloop::sleep(Duration::MAX));
    };
    across(far, || {
        let handle = handles.recv().unwrap();
        coloop::run(|| (0..TRIPS).for_each(|_| handle.spawn(|| ()).unwrap().join().unwrap()));
        handle.stop();
    })
}

fn visit_on_tokio() -> Duration {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (handle, (stop, stopped)) = (runtime.handle().clone(), tokio::sync::oneshot::channel());
    let near = async move {
        for _ in 0..TRIPS {
            handle.spawn(async {}).await.unwrap();
        }
        stop.send(()).unwrap();
    };
    across(|| runtime.block_on(stopped).unwrap(), || on_tokio(near))
}

/// A new pool, as tokio has a new one, so that its threads are on the right cores.
fn blocking(batch: usize) -> Duration {
    let pool = BlockingPool::new(512, Duration::from_millis(20));
    let round = |_| {
        let jobs: Vec<_> = (0..batch).map(|_| pool.spawn(|| ()).unwrap()).collect();
        jobs.into_iter().for_each(|job| job.join().unwrap());
    };
    coloop::run(|| {
        round(0);
        time(|| (0..TRIPS / batch).for_each(round))
    })
}

fn blocking_on_tokio(batch: usize) -> Duration {
    on_tokio(async move {
        let mut start = Instant::now();
        for round in 0..=TRIPS / batch {
            for job in (0..batch).map(|_| tokio::task::spawn_blocking(|| ())).collect::<Vec<_>>() {
                job.await.unwrap();
            }
            if round == 0 {
                start = Instant::now();
            }
        }
        start.elapsed()
    })
}

const TASKS: usize = 200;
const STEPS: usize = 100;

/// About ten microseconds.
fn step(seed: u64) -> u64 {
    (0..8000).fold(black_box(seed), |it, _| it.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(7))
}

fn compute(loops: usize) -> Duration {
    let task = || {
        (0..STEPS).fold(1, |seed, _| {
            coloop::yield_now();
            step(seed)
        })
    };
    let share = |_: remote::Core<'_>| {
        let tasks: Vec<_> = (0..TASKS / loops).map(|_| coloop::spawn(task)).collect();
        tasks.into_iter().map(|task| Ok(task.join()?)).collect::<io::Result<Vec<u64>>>()
    };
    time(|| _ = black_box(Cores::new(loops).run(share).unwrap()))
}

fn compute_on_tokio(workers: usize) -> Duration {
    let task = || async {
        let mut seed = 1;
        for _ in 0..STEPS {
            tokio::task::yield_now().await;
            seed = step(seed);
        }
        seed
    };
    time(|| {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(workers).build().unwrap();
        let tasks: Vec<_> = (0..TASKS).map(|_| runtime.spawn(task())).collect();
        tasks.into_iter().for_each(|task| _ = black_box(runtime.block_on(task).unwrap()));
    })
}
