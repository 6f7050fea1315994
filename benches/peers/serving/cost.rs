//! What a server costs, counted rather than timed.

use std::time::Duration;
use std::{env, fs, hint, process, thread};

use super::client::HTTP_REQUEST;
use super::servers::SERVERS;
use super::{Load, Pair, Pattern, Service, http};
use crate::Result;
use crate::child::{Child, Core};
use crate::report::{Row, Target, heading};

const REQUESTS: usize = 50_000;
/// How many system calls there are depends on how the two cores keep pace, which varies.
const REQUESTS_AT_FULL_SPEED: usize = 400_000;

pub fn run() -> Result {
    let half_of_tokio = |row: Row| row.against("tokio", Target::AtMost(0.5));
    let print =
        |row: Result<Row>| row.map_or_else(|error| println!("skipped: {error}"), Row::print);

    heading("Echo, the server's cost for each request");
    for connections in [100, 1000] {
        let load = Load::new(Service::Echo, Pattern::Requests, connections);
        row("allocations", load, allocations)?.within(Target::AtMost(0.0)).print();
        print(row("system calls", load, system_calls).map(|it| it.within(Target::AtMost(2.05))));
        print(row("instructions", load, instructions).map(half_of_tokio));
    }

    heading("HTTP, instructions outside the handler for each request");
    for connections in [100, 5000] {
        let load = Load::new(Service::Http, Pattern::Requests, connections);
        let outside =
            |handler| row("instructions", load, |it, _| Ok(instructions(it, load)? - handler));
        print(handler_instructions().and_then(outside).map(half_of_tokio));
    }

    heading("An idle server, wake-ups in two seconds");
    let load = Load::new(Service::Echo, Pattern::Requests, 10_000);
    row("wake-ups", load, idle_wake_ups)?.within(Target::AtMost(0.0)).print();
    Ok(())
}

fn row(what: &str, load: Load, measure: impl Fn(&str, Load) -> Result<f64>) -> Result<Row> {
    let figures = SERVERS.into_iter().map(|(name, _)| Ok((name, measure(name, load)?)));
    let figures = figures.collect::<Result<Vec<_>>>()?;
    Ok(Row::new(format!("{what}, {} connections", load.connections), figures))
}

fn idle_wake_ups(runtime: &str, load: Load) -> Result<f64> {
    let pair = Pair::start(runtime, load, &[])?;
    let sleeps_after = |pause: Duration| -> Result<f64> {
        thread::sleep(pause);
        let mut sum = 0.0;
        for thread in fs::read_dir(format!("/proc/{}/task", pair.server.id()))? {
            let status = fs::read_to_string(thread?.path().join("status"))?;
            let count = status.lines().find_map(|it| it.strip_prefix("voluntary_ctxt_switches:"));
            sum += count.ok_or("the kernel counts no switches")?.trim().parse::<f64>()?;
        }
        Ok(sum)
    };
    let before = sleeps_after(Duration::from_millis(100))?;
    Ok(sleeps_after(Duration::from_secs(2))? - before)
}

fn allocations(runtime: &str, load: Load) -> Result<f64> {
    let mut pair = Pair::start(runtime, load, &[])?;
    pair.client.ask::<f64>(REQUESTS)?;
    let before: f64 = pair.server.ask("")?;
    pair.client.ask::<f64>(REQUESTS)?;
    Ok((pair.server.ask::<f64>("")? - before) / REQUESTS as f64)
}

/// At full speed. Under strace the server would fall behind, and find more events in each batch.
fn system_calls(runtime: &str, load: Load) -> Result<f64> {
    per_request(&PERF, REQUESTS_AT_FULL_SPEED, |wrapper, count| {
        serve(runtime, load, wrapper, count)
    })
}

/// In user space.
fn instructions(runtime: &str, load: Load) -> Result<f64> {
    per_request(&CALLGRIND, REQUESTS, |wrapper, count| serve(runtime, load, wrapper, count))
}

fn serve(runtime: &str, load: Load, wrapper: &[&str], requests: usize) -> Result {
    Pair::start(runtime, load, wrapper)?.client.ask::<f64>(load.connections + requests).map(drop)
}

fn handler_instructions() -> Result<f64> {
    per_request(&CALLGRIND, REQUESTS, |wrapper, count| {
        Child::start(Core::Measured, wrapper, &["--handler", &count.to_string()]).map(drop)
    })
}

/// Calls the HTTP handler and nothing else.
pub fn call_handler(requests: &str) -> Result {
    let mut connection = http::Connection::new();
    connection.room()[..HTTP_REQUEST.len()].copy_from_slice(HTTP_REQUEST);
    for _ in 0..requests.parse()? {
        connection.receive(HTTP_REQUEST.len(), true);
        hint::black_box(&mut connection).output.clear();
    }
    Ok(())
}

/// A program that runs another and counts something.
struct Counter {
    command: &'static [&'static str],
    output_option: &'static str,
    total_in: fn(&str) -> Option<&str>,
}

const PERF: Counter = Counter {
    command: &["perf", "stat", "--field-separator=,", "--event", "raw_syscalls:sys_enter"],
    output_option: "--output",
    total_in: |line| line.contains("sys_enter").then(|| line.split(',').next())?,
};

const CALLGRIND: Counter = Counter {
    command: &["valgrind", "--quiet", "--tool=callgrind"],
    output_option: "--callgrind-out-file",
    total_in: |line| line.strip_prefix("summary: "),
};

/// Calls `work` with and without requests, so that starting and connecting cancel out.
fn per_request(
    counter: &Counter,
    requests: usize,
    work: impl Fn(&[&str], usize) -> Result,
) -> Result<f64> {
    let path = env::temp_dir().join(format!("coloop-bench-{}", process::id()));
    let output = format!("{}={}", counter.output_option, path.display());
    let total = |requests: usize| -> Result<f64> {
        work(&[counter.command, &[&output]].concat(), requests)?;
        let report = fs::read_to_string(&path)?;
        fs::remove_file(&path)?;
        Ok(report
            .lines()
            .find_map(counter.total_in)
            .ok_or("the tool reported no total")?
            .parse()?)
    };
    Ok((total(requests)? - total(0)?) / requests as f64)
}
