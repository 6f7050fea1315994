//! Echo of 64 bytes over loopback, with the server and the client on a core each.

mod client;
mod servers;

use std::net::SocketAddr;
use std::{io, process, thread};

use socket2::{Domain, Socket, Type};

pub use self::client::load;
use self::servers::SERVERS;
use crate::Result;
use crate::child::{Child, Core};
use crate::report::{Row, Target, heading};

const ROUNDS: usize = 41;
const REQUESTS_PER_ROUND: usize = 20_000;

struct Pair {
    client: Child,
    server: Child,
}

impl Pair {
    fn start(runtime: &str, connections: usize, wrapper: &[&str]) -> Result<Self> {
        let mut server = Child::start(Core::Measured, wrapper, &["--echo-server", runtime])?;
        let address: String = server.answer()?;
        let args = ["--echo-client", &address, &connections.to_string()];
        let mut client = Child::start(Core::Client, &[], &args)?;
        client.ask::<f64>(connections)?;
        Ok(Self { client, server })
    }
}

pub fn serve(runtime: &str) -> Result {
    let (_, server) =
        SERVERS.into_iter().find(|(name, _)| *name == runtime).ok_or("no such server")?;
    let listener = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    listener.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into())?;
    listener.listen(i32::MAX)?;
    let listener = std::net::TcpListener::from(listener);
    println!("{}", listener.local_addr()?);
    thread::spawn(|| {
        io::stdin().lines().for_each(|_| println!("0"));
        process::exit(0);
    });
    Ok(server(listener)?)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn rates() -> Result {
    heading("Echo, thousands of requests a second");
    for connections in [100, 1000, 10_000] {
        let mut pairs = Vec::new();
        for (runtime, _) in SERVERS {
            pairs.push(Pair::start(runtime, connections, &[])?);
        }
        let mut rates = SERVERS.map(|_| Vec::new());
        for _ in 0..ROUNDS {
            for (pair, rates) in pairs.iter_mut().zip(&mut rates) {
                rates.push(pair.client.ask::<f64>(REQUESTS_PER_ROUND)? / 1000.0);
            }
        }
        let names = SERVERS.map(|(name, _)| name);
        let mut row = Row::new(
            format!("{connections} connections"),
            names.into_iter().zip(rates.clone().map(median)),
        );
        for (peer, least) in [(1, 0.98), (2, 1.0), (3, 1.0)] {
            let ratios = rates[0].iter().zip(&rates[peer]).map(|(ours, theirs)| ours / theirs);
            row = row.with_ratio(names[peer], median(ratios.collect()), Target::AtLeast(least));
        }
        row.print();
    }
    Ok(())
}

pub fn cost() -> Result {
    Ok(())
}
