//! Ten million sleeping coroutines on one shared stack. It needs 4.5 GB in a release build.
//!
//! ```text
//! cargo run --release --example ten_million [COUNT]
//! ```

mod common;

use std::error::Error;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, fs};

use coloop::{Builder, SharedStacks};

const STEPS: usize = 10;

fn main() -> ExitCode {
    common::exit_code(|| {
        let count = match env::args().nth(1) {
            Some(count) => count.parse().ok().filter(|&count| count >= STEPS),
            None => Some(10_000_000),
        };
        let count = count.ok_or("usage: ten_million [COUNT, at least 10]")?;
        let all_asleep = coloop::run(|| put_to_sleep(count))?;
        println!("all cancelled and ended in {:.1?}", all_asleep.elapsed());
        Ok(())
    })
}

/// Returns when the last has lain down.
fn put_to_sleep(count: usize) -> Result<Instant, Box<dyn Error>> {
    let stacks = SharedStacks::new(1, 256 << 10)?;
    let (start, bytes_before) = (Instant::now(), resident_bytes()?);
    let mut asleep = 0;
    for step in 1..=STEPS {
        while asleep < count * step / STEPS {
            let sleeper = || coloop::sleep(Duration::from_secs(3600));
            // SAFETY: the task lends nothing from its stack.
            unsafe { Builder::new().spawn_shared(&stacks, sleeper) }?;
            asleep += 1;
        }
        // Each of the new ones runs until it sleeps.
        coloop::yield_now();
        let bytes_each = resident_bytes()?.saturating_sub(bytes_before) / asleep;
        println!("{asleep:>9} asleep after {:>7.1?}, {bytes_each} bytes each", start.elapsed());
    }
    Ok(Instant::now())
}

fn resident_bytes() -> Result<usize, Box<dyn Error>> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).ok_or("no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse::<usize>()? * 1024)
}
