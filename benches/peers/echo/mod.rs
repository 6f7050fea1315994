//! Echo of 64 bytes over loopback, with the server and the client on a core each.

mod client;
pub mod cost;
mod servers;

use std::io::{self, Write};
use std::net::SocketAddr;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::{SigHandler, Signal, signal};
use socket2::{Domain, Socket, Type};

pub use self::client::load;
use self::servers::SERVERS;
use crate::Result;
use crate::allocations::allocations;
use crate::child::{Child, Core};
use crate::report::{Row, Target, heading};

/// Connections, rounds, and requests in a round. Short rounds meet the same noise.
const LOADS: [(usize, usize, usize); 3] =
    [(100, 25, 5000), (1000, 25, 10_000), (10_000, 5, 50_000)];

/// The client is dropped first, so the server outlives its connections.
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

/// Prints its address, and then answers each line of input with its count of allocations.
pub fn serve(runtime: &str) -> Result {
    let (_, server) =
        SERVERS.into_iter().find(|(name, _)| *name == runtime).ok_or("no such server")?;
    let listener = Socket::new(Domain::IPV4, Type::STREAM, None)?;
    listener.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into())?;
    listener.listen(i32::MAX)?;
    let listener = std::net::TcpListener::from(listener);
    answer_input_by_signal()?;
    println!("{}", listener.local_addr()?);
    Ok(server(listener)?)
}

/// A second thread would make each call into libc dearer than it is in a real one-thread server.
fn answer_input_by_signal() -> Result {
    extern "C" fn on_input(_: libc::c_int) {
        let mut line = io::Cursor::new([0; 32]);
        // SAFETY: these calls are async-signal-safe, and stay within `line`.
        unsafe {
            if libc::read(libc::STDIN_FILENO, line.get_mut().as_mut_ptr().cast(), 32) == 0 {
                libc::_exit(0);
            }
            _ = writeln!(line, "{}", allocations());
            libc::write(
                libc::STDOUT_FILENO,
                line.get_ref().as_ptr().cast(),
                line.position() as usize,
            );
        }
    }

    // SAFETY: the handler is async-signal-safe, and `F_SETOWN` takes a process id.
    unsafe {
        signal(Signal::SIGIO, SigHandler::Handler(on_input))?;
        Errno::result(libc::fcntl(libc::STDIN_FILENO, libc::F_SETOWN, libc::getpid()))?;
    }
    fcntl(io::stdin(), FcntlArg::F_SETFL(OFlag::O_ASYNC))?;
    Ok(())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn rates() -> Result {
    heading("Echo, thousands of requests a second");
    let mut rng = fastrand::Rng::with_seed(1);
    for (connections, rounds, requests) in LOADS {
        let mut rates = SERVERS.map(|_| Vec::new());
        // Where its memory happens to lie makes a process a few percent faster or slower, so each
        // server is started afresh in each place of the order.
        for first in 0..SERVERS.len() {
            let order = (first..first + SERVERS.len()).map(|index| index % SERVERS.len());
            let pairs =
                order.map(|index| Ok((index, Pair::start(SERVERS[index].0, connections, &[])?)));
            let mut pairs = pairs.collect::<Result<Vec<_>>>()?;
            for _ in 0..rounds {
                rng.shuffle(&mut pairs);
                for (index, pair) in &mut pairs {
                    rates[*index].push(pair.client.ask::<f64>(requests)? / 1000.0);
                }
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
