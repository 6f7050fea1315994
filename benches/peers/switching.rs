//! Switching, spawning and joining.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::Result;
use crate::measure::{on_may, on_tokio, race, spawn_on_may, time};
use crate::report::{Target, heading};

const SWITCHES: usize = 1_000_000;
const SPAWNS: usize = 30_000;

pub fn run() -> Result {
    heading("Switching, ns for each operation");
    race("resume + yield by hand", SWITCHES, &[("coloop", &by_hand), ("corosensei", &bare_switch)])
        .against("corosensei", Target::AtMost(2.5))
        .print();
    race(
        "the same, two in turn on one shared stack",
        SWITCHES,
        &[
            ("coloop", &shared::<0>),
            ("with 1 KiB of locals", &shared::<1024>),
            ("16 KiB", &shared::<16_384>),
        ],
    )
    .print();
    for (tasks, target) in [(100, 0.25), (10_000, 1.0)] {
        #[expect(clippy::redundant_closure, reason = "a function item is called through a shim")]
        let inlined = || {
            coloop_yield(
                tasks,
                #[inline(always)]
                || coloop::yield_now(),
            )
        };
        yield_race("yield_now", tasks, &inlined, Some(Target::AtMost(target)));
    }
    // A switch from inside a call upsets the prediction of two returns.
    yield_race("yield_now inside a call,", 100, &|| coloop_yield(100, yield_in_a_call), None);
    for (batch, target) in [(1, None), (100, Some(0.19)), (10_000, None), (SPAWNS, None)] {
        spawn_race::<false>("spawn + join", batch, target.map(Target::AtMost));
    }
    for batch in [100, 10_000, SPAWNS] {
        spawn_race::<true>("spawn + yield + join", batch, None);
    }
    Ok(())
}

fn by_hand() -> Duration {
    let coroutine =
        coloop::co_create(|| (0..SWITCHES).for_each(|_| coloop::co_yield_ct())).unwrap();
    time(|| {
        for _ in 0..=SWITCHES {
            coloop::co_resume(&coroutine).unwrap();
        }
    })
}

fn shared<const LOCALS: usize>() -> Duration {
    let stacks = coloop::SharedStacks::new(1, 256 << 10).unwrap();
    let body = || {
        let mut locals = [0_u8; LOCALS];
        for _ in 0..SWITCHES / 2 {
            black_box(&mut locals);
            coloop::co_yield_ct();
        }
    };
    // SAFETY: nothing else uses their locals.
    let create = |()| unsafe { coloop::Builder::new().co_create_shared(&stacks, body) }.unwrap();
    let pair = [(); 2].map(create);
    time(|| {
        for turn in 0..SWITCHES {
            coloop::co_resume(&pair[turn % 2]).unwrap();
        }
    })
}

fn bare_switch() -> Duration {
    let mut coroutine = corosensei::Coroutine::new(|yielder, ()| {
        (0..SWITCHES).for_each(|_| yielder.suspend(()));
    });
    let coroutine = black_box(&mut coroutine);
    time(|| {
        for _ in 0..=SWITCHES {
            coroutine.resume(());
        }
    })
}

fn yield_race(work: &str, tasks: usize, coloop: &dyn Fn() -> Duration, target: Option<Target>) {
    race(
        format!("{work} among {tasks}"),
        SWITCHES,
        &[("coloop", coloop), ("tokio", &|| tokio_yield(tasks)), ("may", &|| may_yield(tasks))],
    )
    .against("tokio", target)
    .print();
}

/// Times tasks from when the last has started until the last has done its work, which leaves out
/// spawning whatever order a runtime runs them in.
struct Field {
    tasks: usize,
    started: AtomicUsize,
    done: AtomicUsize,
    start: OnceLock<Instant>,
    elapsed: OnceLock<Duration>,
}

impl Field {
    fn new(tasks: usize) -> Arc<Self> {
        let (started, done, start, elapsed) = Default::default();
        Arc::new(Self { tasks, started, done, start, elapsed })
    }

    fn enter(&self) {
        if self.started.fetch_add(1, Relaxed) + 1 == self.tasks {
            self.start.get_or_init(Instant::now);
        }
    }

    fn is_open(&self) -> bool {
        self.start.get().is_some()
    }

    fn leave(&self) {
        if self.done.fetch_add(1, Relaxed) + 1 == self.tasks {
            self.elapsed.get_or_init(|| self.start.wait().elapsed());
        }
    }

    fn take_part(&self, yield_now: impl Fn()) {
        self.enter();
        while !self.is_open() {
            yield_now();
        }
        for _ in 0..SWITCHES / self.tasks {
            yield_now();
        }
        self.leave();
    }

    fn spawn_all<H>(self: &Arc<Self>, spawn: impl Fn(Arc<Self>) -> H) -> Vec<H> {
        (0..self.tasks).map(|_| spawn(Arc::clone(self))).collect()
    }
}

#[inline(never)]
fn yield_in_a_call() {
    coloop::yield_now();
}

fn coloop_yield(tasks: usize, yield_now: impl Fn() + Copy + 'static) -> Duration {
    let field = Field::new(tasks);
    coloop::run(|| {
        for task in field.spawn_all(|field| coloop::spawn(move || field.take_part(yield_now))) {
            task.join().unwrap();
        }
    });
    *field.elapsed.wait()
}

fn may_yield(tasks: usize) -> Duration {
    let field = Field::new(tasks);
    // From a coroutine, so that all are queued when the worker next looks. It does not look for
    // new ones while an old one keeps yielding.
    let spawn =
        |field: Arc<Field>| spawn_on_may(move || field.take_part(may::coroutine::yield_now));
    let (field, tasks) = on_may(move || (Arc::clone(&field), field.spawn_all(spawn)));
    tasks.into_iter().for_each(|task| task.join().unwrap());
    *field.elapsed.wait()
}

fn tokio_yield(tasks: usize) -> Duration {
    async fn take_part(field: Arc<Field>) {
        field.enter();
        while !field.is_open() {
            tokio::task::yield_now().await;
        }
        for _ in 0..SWITCHES / field.tasks {
            tokio::task::yield_now().await;
        }
        field.leave();
    }

    on_tokio(async move {
        let field = Field::new(tasks);
        for task in field.spawn_all(|field| tokio::spawn(take_part(field))) {
            task.await.unwrap();
        }
        *field.elapsed.wait()
    })
}

/// With `YIELDS`, every task of a batch is suspended at once, and so needs a stack of its own.
fn spawn_race<const YIELDS: bool>(work: &str, batch: usize, target: Option<Target>) {
    let coloop =
        || coloop::run(|| in_batches(batch, coloop_task::<YIELDS>, |task| task.join().unwrap()));
    let may = || on_may(move || in_batches(batch, may_task::<YIELDS>, |task| task.join().unwrap()));
    let tokio = || on_tokio(tokio_batches::<YIELDS>(batch));
    race(
        if batch < SPAWNS {
            format!("{work}, {batch} at a time")
        } else {
            format!("{work}, a cold burst of {batch}")
        },
        SPAWNS,
        &[("coloop", &coloop), ("tokio", &tokio), ("may", &may)],
    )
    .against("tokio", target)
    .print();
}

fn coloop_task<const YIELDS: bool>(value: usize) -> coloop::JoinHandle<usize> {
    coloop::spawn(move || {
        if YIELDS {
            coloop::yield_now();
        }
        value
    })
}

fn may_task<const YIELDS: bool>(value: usize) -> may::coroutine::JoinHandle<usize> {
    spawn_on_may(move || {
        if YIELDS {
            may::coroutine::yield_now();
        }
        value
    })
}

/// How many batches go untimed. A single batch is a burst, and finds every pool cold.
fn warm_up(batch: usize) -> usize {
    usize::from(batch < SPAWNS)
}

fn in_batches<H>(batch: usize, spawn: impl Fn(usize) -> H, join: impl Fn(H) -> usize) -> Duration {
    let mut tasks = Vec::with_capacity(batch);
    let mut start = Instant::now();
    for round in 0..warm_up(batch) + SPAWNS / batch {
        if round == warm_up(batch) {
            start = Instant::now();
        }
        tasks.extend((0..batch).map(&spawn));
        for task in tasks.drain(..) {
            black_box(join(task));
        }
    }
    start.elapsed()
}

async fn tokio_batches<const YIELDS: bool>(batch: usize) -> Duration {
    let task = |value| async move {
        if YIELDS {
            tokio::task::yield_now().await;
        }
        value
    };
    let mut tasks = Vec::with_capacity(batch);
    let mut start = Instant::now();
    for round in 0..warm_up(batch) + SPAWNS / batch {
        if round == warm_up(batch) {
            start = Instant::now();
        }
        tasks.extend((0..batch).map(|value| tokio::spawn(task(value))));
        for task in tasks.drain(..) {
            black_box(task.await.unwrap());
        }
    }
    start.elapsed()
}
