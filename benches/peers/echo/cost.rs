//! What one echo request costs the server, counted rather than timed.

use std::{env, fs, process};

use super::Pair;
use super::servers::SERVERS;
use crate::Result;
use crate::report::{Row, Target, heading};

const CONNECTIONS: [usize; 2] = [100, 1000];
const REQUESTS: usize = 50_000;
/// How many system calls there are depends on how the two cores keep pace, which varies.
const REQUESTS_AT_FULL_SPEED: usize = 400_000;

pub fn run() -> Result {
    heading("Echo, the server's cost for each request");
    for connections in CONNECTIONS {
        let row = |what: &str, measure: fn(&str, usize) -> Result<f64>| -> Result<Row> {
            let figures = SERVERS.map(|(name, _)| Ok((name, measure(name, connections)?)));
            let figures = figures.into_iter().collect::<Result<Vec<_>>>()?;
            Ok(Row::new(format!("{what}, {connections} connections"), figures))
        };
        row("allocations", allocations)?.within(Target::AtMost(0.0)).print();
        for row in [
            row("system calls", system_calls).map(|row| row.within(Target::AtMost(2.05))),
            row("instructions", instructions).map(|row| row.against("tokio", Target::AtMost(0.5))),
        ] {
            row.map_or_else(|error| println!("skipped: {error}"), Row::print);
        }
    }
    Ok(())
}

fn allocations(runtime: &str, connections: usize) -> Result<f64> {
    let mut pair = Pair::start(runtime, connections, &[])?;
    pair.client.ask::<f64>(REQUESTS)?;
    let before: f64 = pair.server.ask("")?;
    pair.client.ask::<f64>(REQUESTS)?;
    Ok((pair.server.ask::<f64>("")? - before) / REQUESTS as f64)
}

/// At full speed. Under strace the server would fall behind, and find more events in each batch.
fn system_calls(runtime: &str, connections: usize) -> Result<f64> {
    const EVENT: &str = "raw_syscalls:sys_enter";
    let perf = ["perf", "stat", "--field-separator=,", "--event", EVENT];
    count_with(&perf, "--output", runtime, connections, REQUESTS_AT_FULL_SPEED, |line| {
        line.contains(EVENT).then(|| line.split(',').next())?
    })
}

/// In user space.
fn instructions(runtime: &str, connections: usize) -> Result<f64> {
    let callgrind = ["valgrind", "--quiet", "--tool=callgrind"];
    count_with(&callgrind, "--callgrind-out-file", runtime, connections, REQUESTS, |line| {
        line.strip_prefix("summary: ")
    })
}

/// Runs the server under `tool` twice, so that starting and connecting cancel out.
fn count_with(
    tool: &[&str],
    output_option: &str,
    runtime: &str,
    connections: usize,
    requests: usize,
    total_in: fn(&str) -> Option<&str>,
) -> Result<f64> {
    let path = env::temp_dir().join(format!("coloop-bench-{}", process::id()));
    let output = format!("{output_option}={}", path.display());
    let total = |requests: usize| -> Result<f64> {
        Pair::start(runtime, connections, &[tool, &[&output]].concat())?
            .client
            .ask::<f64>(requests)?;
        let report = fs::read_to_string(&path)?;
        fs::remove_file(&path)?;
        Ok(report.lines().find_map(total_in).ok_or("the tool reported no total")?.parse()?)
    };
    Ok((total(connections + requests)? - total(connections)?) / requests as f64)
}
