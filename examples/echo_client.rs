//! Load for an echo server: one message under way on each connection, and every echo checked.
//!
//! ```text
//! cargo run --release --example echo_client [ADDR [CONNECTIONS [SECONDS [BYTES]]]]
//! ```

mod common;

use std::env;
use std::error::Error;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::process::ExitCode;
use std::str::FromStr;
use std::time::{Duration, Instant};

use coloop::net::TcpStream;

const USAGE: &str = "usage: echo_client [ADDR [CONNECTIONS [SECONDS [BYTES]]]]";
const PATIENCE: Duration = Duration::from_secs(10);
/// A message that one write may not take whole is sent while its echo is read.
const ALWAYS_FITS: usize = 4096;

fn main() -> ExitCode {
    common::exit_code(|| {
        let address: SocketAddr = argument(1, "127.0.0.1:7000")?;
        let connections: usize = argument(2, "100")?;
        let duration = Duration::try_from_secs_f64(argument(3, "3")?)?;
        let bytes: usize = argument(4, "64")?;
        if connections == 0 || bytes == 0 {
            return Err(format!("CONNECTIONS and BYTES cannot be zero\n{USAGE}").into());
        }
        common::raise_descriptor_limit()?;
        coloop::run(|| load(address, connections, duration, bytes))
    })
}

fn argument<T: FromStr<Err: Error>>(position: usize, default: &str) -> Result<T, String> {
    let text = env::args().nth(position).unwrap_or_else(|| default.into());
    text.parse().map_err(|error| format!("{text:?}: {error}\n{USAGE}"))
}

fn load(
    address: SocketAddr,
    connections: usize,
    duration: Duration,
    bytes: usize,
) -> Result<(), Box<dyn Error>> {
    let streams = (0..connections).map(|_| TcpStream::connect_timeout(&address, PATIENCE));
    let streams = streams
        .collect::<io::Result<Vec<_>>>()
        .map_err(|error| format!("cannot connect to {address}: {error}"))?;

    let start = Instant::now();
    let mut tasks = Vec::new();
    for (id, stream) in streams.into_iter().enumerate() {
        let message: Vec<u8> = (id..).take(bytes).map(|byte| byte as u8).collect();
        tasks.push(
            coloop::Builder::new().spawn(move || converse(&stream, &message, start, duration))?,
        );
    }
    let mut latencies = Vec::new();
    for task in tasks {
        latencies.extend(task.join()??);
    }
    let rate = latencies.len() as f64 / start.elapsed().as_secs_f64();

    latencies.sort_unstable();
    let percentile = |share: f64| latencies[((latencies.len() - 1) as f64 * share) as usize];
    println!(
        "{} requests of {bytes} bytes on {connections} connections: {rate:.0} a second",
        latencies.len()
    );
    let [p50, p90, p99, p999, max] = [0.5, 0.9, 0.99, 0.999, 1.0].map(percentile);
    println!(
        "latency: p50 {p50:.1?}, p90 {p90:.1?}, p99 {p99:.1?}, p99.9 {p999:.1?}, max {max:.1?}"
    );
    Ok(())
}

/// Returns the latency of each request, of which there is at least one.
fn converse(
    mut stream: &TcpStream,
    message: &[u8],
    start: Instant,
    duration: Duration,
) -> io::Result<Vec<Duration>> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let mut echo = vec![0; message.len()];
    let mut latencies = Vec::new();
    loop {
        let sent = Instant::now();
        if message.len() <= ALWAYS_FITS {
            stream.write_all(message)?;
        } else {
            // If this fails, so does the read.
            let (mut writer, message) = (stream.try_clone()?, message.to_vec());
            coloop::Builder::new().spawn(move || writer.write_all(&message))?;
        }
        stream.read_exact(&mut echo)?;
        if echo != message {
            return Err(io::Error::other("the echo differs from the message"));
        }
        latencies.push(sent.elapsed());
        if sent - start >= duration {
            return Ok(latencies);
        }
    }
}
