//! Scopes, their cancellation, and coroutine-locals.

use std::cell::Cell;
use std::hint::black_box;
use std::time::{Duration, Instant};

use coloop::CoroutineLocal;
use tokio::task::JoinSet;

use crate::Result;
use crate::measure::{on_tokio, race, time};
use crate::report::heading;

const LONG: Duration = Duration::from_secs(3600);
const OPERATIONS: usize = 100_000;

pub fn run() -> Result {
    heading("Scopes, ns for each child or use");
    for children in [1000, 10_000, 100_000, 300_000] {
        race(
            format!("cancel and await {children} sleeping children"),
            children,
            &[("coloop", &|| cancel_scope(children)), ("tokio", &|| abort_join_set(children))],
        )
        .against("tokio", None)
        .print();
    }
    race(
        "spawn and await children, 100 at a time",
        OPERATIONS,
        &[("coloop", &short_scopes), ("tokio", &short_join_sets)],
    )
    .against("tokio", None)
    .print();
    race("read a local", OPERATIONS, &[("coloop", &coloop_local), ("tokio", &tokio_local)])
        .against("tokio", None)
        .print();
    Ok(())
}

fn cancel_scope(children: usize) -> Duration {
    coloop::run(|| {
        let start = coloop::scope(|scope| {
            (0..children).for_each(|_| drop(scope.spawn(|| coloop::sleep(LONG))));
            coloop::yield_now();
            let start = Instant::now();
            scope.cancel();
            start
        });
        start.elapsed()
    })
}

fn abort_join_set(children: usize) -> Duration {
    on_tokio(async move {
        let mut set = JoinSet::new();
        (0..children).for_each(|_| drop(set.spawn(async { tokio::time::sleep(LONG).await })));
        // The queue is first in, first out, so the children are asleep when this has run.
        tokio::spawn(async {}).await.unwrap();
        let start = Instant::now();
        set.shutdown().await;
        start.elapsed()
    })
}

fn short_scopes() -> Duration {
    let hundred =
        |_| coloop::scope(|it| (0..100).for_each(|n| drop(it.spawn(move || black_box(n)))));
    coloop::run(|| time(|| (0..OPERATIONS / 100).for_each(hundred)))
}

fn short_join_sets() -> Duration {
    on_tokio(async {
        let (mut set, start) = (JoinSet::new(), Instant::now());
        for _ in 0..OPERATIONS / 100 {
            (0..100).for_each(|n| drop(set.spawn(async move { black_box(n) })));
            while set.join_next().await.is_some() {}
        }
        start.elapsed()
    })
}

fn coloop_local() -> Duration {
    static LOCAL: CoroutineLocal<Cell<u64>> = CoroutineLocal::new(|| Cell::new(1));
    coloop::run(|| time(|| (0..OPERATIONS).for_each(|_| _ = black_box(LOCAL.with(Cell::get)))))
}

fn tokio_local() -> Duration {
    tokio::task_local! {
        static LOCAL: Cell<u64>;
    }
    let read_all = || (0..OPERATIONS).for_each(|_| _ = black_box(LOCAL.with(Cell::get)));
    on_tokio(LOCAL.scope(Cell::new(1), async move { time(read_all) }))
}
