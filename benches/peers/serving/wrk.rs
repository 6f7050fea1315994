//! HTTP under wrk, with the handler of the `http_server` example.

use std::process::Command;

use super::rates::paired_row;
use super::servers::SERVERS;
use super::{Load, Pattern, Service, start_server};
use crate::Result;
use crate::child::on_core;
use crate::report::{Target, heading};

const ROUNDS: usize = 7;

pub fn run() -> Result {
    heading("HTTP under wrk, thousands of requests a second and milliseconds");
    if let Err(error) = Command::new("wrk").arg("--version").output() {
        println!("skipped: cannot run wrk: {error}");
        return Ok(());
    }
    let mut rng = fastrand::Rng::with_seed(1);
    let loads = [100, 5000].map(|count| Load::new(Service::Http, Pattern::Requests, count));
    for load in loads.into_iter().chain(loads.map(Load::on_one_core)) {
        let [mut rates, mut tails] = [(); 2].map(|()| SERVERS.map(|_| Vec::new()));
        let mut order = [0, 1, 2, 3];
        for _ in 0..ROUNDS {
            rng.shuffle(&mut order);
            for index in order {
                let (rate, tail) = measure(SERVERS[index].0, load)?;
                rates[index].push(rate);
                tails[index].push(tail);
            }
        }
        let cores = if load.shares_core { "one core" } else { "a core each" };
        let work = |what: &str| format!("{what}, {} connections, {cores}", load.connections);
        let (highest, lowest) = (Some(Target::AtLeast(1.0)), Some(Target::AtMost(1.0)));
        paired_row(&work("rate"), &rates, [None, highest, highest]).print();
        paired_row(&work("p99"), &tails, [None, lowest, lowest]).print();
    }
    Ok(())
}

/// The rate and the 99th percentile of a fresh server.
fn measure(runtime: &str, load: Load) -> Result<(f64, f64)> {
    let (_server, port) = start_server(runtime, load.service, &[])?;
    let seconds = if load.connections > 1000 { 2 } else { 1 };
    let args = format!("-t1 -c{} -d{seconds} --latency http://127.0.0.1:{port}/", load.connections);
    let output = on_core(load.core(), || Command::new("wrk").args(args.split(' ')).output())?;
    let report = String::from_utf8(output.stdout)?;
    let field = |label: &str| {
        let value = report.lines().find_map(|line| line.trim().strip_prefix(label));
        value.filter(|_| !report.contains("errors")).ok_or(format!("wrk reported:\n{report}"))
    };
    let tail = field("99%")?.trim();
    let (number, unit) = tail.split_at(tail.find(char::is_alphabetic).ok_or("no unit")?);
    let millis = match unit {
        "us" => 0.001,
        "ms" => 1.0,
        _ => 1000.0,
    };
    Ok((field("Requests/sec:")?.trim().parse::<f64>()? / 1000.0, number.parse::<f64>()? * millis))
}
