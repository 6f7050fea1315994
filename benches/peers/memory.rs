//! Memory for each sleeping coroutine: resident pages and page tables.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, process};

use crate::Result;
use crate::child::{Child, Core};
use crate::measure::{on_may, on_tokio, spawn_on_may};
use crate::report::{Row, Target, heading};

const LONG: Duration = Duration::from_secs(3600);
const SHORT: Duration = Duration::from_millis(10);

static ASLEEP: AtomicUsize = AtomicUsize::new(0);

pub fn run() -> Result {
    heading("Memory, bytes for each sleeping coroutine");
    let mut figures = Vec::new();
    // may takes two mappings for each stack, so the default vm.max_map_count stops it near 32,000.
    for (runtime, count) in [("coloop", "1000000"), ("tokio", "1000000"), ("may", "30000")] {
        let mut child = Child::start(Core::Measured, &[], &["--sleepers", runtime, count])?;
        figures.push((runtime, child.answer()?));
    }
    Row::new("1000000 asleep (may: 30000)", figures).within(Target::AtMost(5120.0)).print();

    let mut child = Child::start(Core::Measured, &[], &["--sleepers", "shared", "10000000"])?;
    Row::new("10000000 asleep on shared stacks", [("coloop", child.answer()?)])
        .within(Target::AtMost(450.0))
        .print();
    Ok(())
}

/// Puts `count` coroutines to sleep, prints what each one costs, and exits.
pub fn hold(runtime: &str, count: &str) -> Result {
    let count: usize = count.parse()?;
    let before = bytes_in_use();
    let exit_if_all_asleep = move || {
        if ASLEEP.load(Relaxed) == count {
            println!("{}", (bytes_in_use() - before) / count as f64);
            process::exit(0);
        }
    };
    let lie_down = || ASLEEP.fetch_add(1, Relaxed);
    match runtime {
        "coloop" | "shared" => coloop::run(|| {
            let stacks = coloop::SharedStacks::new(1, 256 << 10)?;
            let sleeper = move || (lie_down(), coloop::sleep(LONG));
            for _ in 0..count {
                match runtime {
                    // SAFETY: it lends nothing from its stack.
                    "shared" => unsafe { coloop::Builder::new().spawn_shared(&stacks, sleeper) },
                    _ => coloop::Builder::new().spawn(sleeper),
                }?;
            }
            loop {
                coloop::sleep(SHORT)?;
                exit_if_all_asleep();
            }
        }),
        "tokio" => on_tokio(async move {
            for _ in 0..count {
                tokio::spawn(async move { (lie_down(), tokio::time::sleep(LONG).await) });
            }
            loop {
                tokio::time::sleep(SHORT).await;
                exit_if_all_asleep();
            }
        }),
        "may" => on_may(move || {
            (0..count).for_each(|_| {
                drop(spawn_on_may(move || (lie_down(), may::coroutine::sleep(LONG))))
            });
            loop {
                may::coroutine::sleep(SHORT);
                exit_if_all_asleep();
            }
        }),
        _ => Err(format!("there is no runtime {runtime}").into()),
    }
}

fn bytes_in_use() -> f64 {
    let status = fs::read_to_string("/proc/self/status").expect("/proc is mounted");
    let kib = status
        .lines()
        .filter_map(|line| line.strip_prefix("VmRSS:").or(line.strip_prefix("VmPTE:")))
        .map(|value| value.trim_end_matches("kB").trim().parse::<f64>().expect("a number of kB"));
    kib.sum::<f64>() * 1024.0
}
