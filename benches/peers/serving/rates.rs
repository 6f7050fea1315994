//! How many requests a second each server answers.

use super::servers::SERVERS;
use super::{Load, Pair, Pattern, Service};
use crate::Result;
use crate::measure::median;
use crate::report::{Row, Target, heading};

pub fn echo() -> Result {
    heading("Echo, thousands of requests a second");
    for (connections, rounds, requests) in
        [(100, 25, 5000), (1000, 25, 10_000), (10_000, 5, 50_000)]
    {
        let load = Load::new(Service::Echo, Pattern::Requests, connections);
        compare(&format!("{connections} connections"), load, rounds, requests)?.print();
    }
    Ok(())
}

/// The target is met by being ahead of both peers, or else within 2% of the bare loop.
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
    ] {
        compare(work, load, 20, requests)?.print();
    }
    Ok(())
}

/// Short rounds of `requests` meet the same noise.
fn compare(work: &str, load: Load, rounds: usize, requests: usize) -> Result<Row> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut rates = SERVERS.map(|_| Vec::new());
    // Where its memory happens to lie makes a process a few percent faster or slower, so each
    // server is started afresh in each place of the order.
    for first in 0..SERVERS.len() {
        let order = (first..first + SERVERS.len()).map(|index| index % SERVERS.len());
        let pairs = order.map(|index| Ok((index, Pair::start(SERVERS[index].0, load, &[])?)));
        let mut pairs = pairs.collect::<Result<Vec<_>>>()?;
        for _ in 0..rounds {
            rng.shuffle(&mut pairs);
            for (index, pair) in &mut pairs {
                rates[*index].push(pair.client.ask::<f64>(requests)? / 1000.0);
            }
        }
    }
    let targets = [0.98, 1.0, 1.0].map(|least| Some(Target::AtLeast(least)));
    Ok(paired_row(work, &rates, targets))
}

/// Medians of each server's figures, and of the ratios of coloop's to the others' within a round.
pub(super) fn paired_row(work: &str, figures: &[Vec<f64>; 4], targets: [Option<Target>; 3]) -> Row {
    let names = SERVERS.map(|(name, _)| name);
    let row = Row::new(work, names.into_iter().zip(figures.clone().map(median)));
    (1..).zip(targets).fold(row, |row, (peer, target)| {
        let ratios = figures[0].iter().zip(&figures[peer]).map(|(ours, theirs)| ours / theirs);
        row.with_ratio(names[peer], median(ratios), target)
    })
}
