//! How many requests a second each server answers.

use super::servers::{LARGE_BUFFER, SERVERS, SMALL_BUFFER};
use super::{Load, Pair, Pattern, Service};
use crate::Result;
use crate::child::Child;
use crate::measure::median;
use crate::report::{Row, Target, heading};

/// Of the bare loop's rate, of tokio's and of may's.
const LEAST: [f64; 3] = [0.98, 1.0, 1.0];

pub fn echo() -> Result {
    heading("Echo, thousands of requests a second");
    for (connections, rounds, requests) in
        [(100, 25, 5000), (1000, 25, 10_000), (10_000, 5, 50_000)]
    {
        let load = Load::new(Service::Echo, Pattern::Requests, connections);
        let targets = LEAST.map(|least| Some(Target::AtLeast(least)));
        paired_row(
            &format!("{connections} connections"),
            &compare(load, rounds, requests)?,
            targets,
        )
        .print();
    }
    Ok(())
}

pub fn other_io() -> Result {
    use Pattern::{Churn, Requests, Stream};
    heading("Other I/O, thousands of requests a second");
    for (work, load, requests) in [
        // Connecting costs the client more than the server, so two cores would time the client.
        (
            "churn, on one core with its client",
            Load::new(Service::Echo, Churn, 50).on_one_core(),
            500,
        ),
        ("UDP echo, 100 clients", Load::new(Service::Udp, Requests, 100), 4000),
        ("Unix echo, 100 connections", Load::new(Service::Unix, Requests, 100), 8000),
        ("Unix echo, 2,000 connections", Load::new(Service::Unix, Requests, 2000), 10_000),
        ("1 MiB streams, 8 connections", Load::new(Service::Stream, Stream, 8), 48),
        ("proxy, 64 bytes, 100 connections", Load::new(Service::Proxy, Requests, 100), 3000),
        ("proxy, 1 MiB, 8 connections", Load::new(Service::Proxy, Stream, 8), 48),
        // Unlike wrk, this client is quicker than the servers.
        ("HTTP, 100 connections", Load::new(Service::Http, Requests, 100), 3000),
        ("HTTP, 5,000 connections", Load::new(Service::Http, Requests, 5000), 10_000),
    ] {
        let rates = compare(load, 20, requests)?;
        let [bare, tokio, may] = [1, 2, 3].map(|peer| ratio(&rates, peer) >= LEAST[peer - 1]);
        let target = "ahead of both peers, or within 2% of epoll";
        paired_row(work, &rates, [None; 3]).with_verdict(target, bare || (tokio && may)).print();
    }
    Ok(())
}

/// Echo through hooked `read` and `write`. `start` starts the server of one of `libraries`,
/// with a buffer of so many bytes.
pub fn echo_beside_native(
    libraries: &[&'static str],
    start: &dyn Fn(usize, usize) -> Result<Child>,
) -> Result {
    heading("Echo through hooks, thousands of requests a second");
    let names = [libraries, &["coloop", "epoll"]].concat();
    let echo = |connections| Load::new(Service::Echo, Pattern::Requests, connections);
    for (work, load, rounds, requests) in [
        ("100 connections", echo(100), 15, 5000),
        // A socket that has idled between two rounds costs the hooks more for two requests.
        ("1,000 connections, 10 requests each", echo(1000), 10, 10_000),
        ("1,000 connections, 50 each", echo(1000), 5, 50_000),
        ("10,000 connections, 10 each", echo(10_000), 1, 100_000),
        ("churn, on one core", Load::new(Service::Echo, Pattern::Churn, 50).on_one_core(), 10, 500),
        ("1 MiB streams", Load::new(Service::Stream, Pattern::Stream, 8), 10, 48),
    ] {
        let buffer = if load.service == Service::Stream { LARGE_BUFFER } else { SMALL_BUFFER };
        let rates = take_turns(names.len(), rounds, requests, |index| {
            if index >= libraries.len() {
                return Pair::start(names[index], load, &[]);
            }
            let mut server = start(index, buffer)?;
            let port = server.answer()?;
            Pair::with_server((server, port), load)
        })?;
        let target =
            |name| (name == "libco" && load.connections == 1000).then_some(Target::AtLeast(1.35));
        let targets = names[1..].iter().copied().map(target);
        row_of(work, &names, &rates, targets).print();
    }
    Ok(())
}

fn compare(load: Load, rounds: usize, requests: usize) -> Result<Vec<Vec<f64>>> {
    take_turns(SERVERS.len(), rounds, requests, |index| Pair::start(SERVERS[index].0, load, &[]))
}

/// Short rounds of `requests` meet the same noise.
fn take_turns(
    servers: usize,
    rounds: usize,
    requests: usize,
    start: impl Fn(usize) -> Result<Pair>,
) -> Result<Vec<Vec<f64>>> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut rates = vec![Vec::new(); servers];
    // Where its memory happens to lie makes a process a few percent faster or slower, so each
    // server is started afresh in each place of the order.
    for first in 0..servers {
        let order = (first..first + servers).map(|index| index % servers);
        let pairs = order.map(|index| Ok((index, start(index)?)));
        let mut pairs = pairs.collect::<Result<Vec<_>>>()?;
        for _ in 0..rounds {
            rng.shuffle(&mut pairs);
            for (index, pair) in &mut pairs {
                rates[*index].push(pair.client.ask::<f64>(requests)? / 1000.0);
            }
        }
    }
    Ok(rates)
}

fn ratio(figures: &[Vec<f64>], peer: usize) -> f64 {
    median(figures[0].iter().zip(&figures[peer]).map(|(ours, theirs)| ours / theirs))
}

pub(super) fn paired_row(work: &str, figures: &[Vec<f64>], targets: [Option<Target>; 3]) -> Row {
    row_of(work, &SERVERS.map(|(name, _)| name), figures, targets)
}

/// Medians of each server's figures, and of the ratios of the first's to the others' within a
/// round.
fn row_of(
    work: &str,
    names: &[&'static str],
    figures: &[Vec<f64>],
    targets: impl IntoIterator<Item = Option<Target>>,
) -> Row {
    let row = Row::new(work, names.iter().copied().zip(figures.iter().cloned().map(median)));
    (1..)
        .zip(targets)
        .fold(row, |row, (peer, target)| row.with_ratio(names[peer], ratio(figures, peer), target))
}
