//! Servers under load over loopback, each in a process of its own.

mod client;
pub mod cost;
#[path = "../../../examples/http_server/http.rs"]
mod http;
mod process;
pub mod rates;
mod servers;
pub mod wrk;

use std::io;
use std::net::SocketAddr;

use socket2::{Domain, SockAddr, Socket, Type};

pub use self::process::serve;
use crate::Result;
use crate::child::{Child, Core};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Service {
    Echo,
    Unix,
    Udp,
    /// Echo with a large buffer.
    Stream,
    Proxy,
    Http,
}

impl Service {
    const ALL: [Self; 6] =
        [Self::Echo, Self::Unix, Self::Udp, Self::Stream, Self::Proxy, Self::Http];

    fn open(self) -> io::Result<Socket> {
        match self {
            Self::Unix => Socket::new(Domain::UNIX, Type::STREAM, None),
            Self::Udp => Socket::new(Domain::IPV4, Type::DGRAM, None),
            _ => {
                let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
                // Connections inherit it from their listener.
                socket.set_tcp_nodelay(true).map(|()| socket)
            }
        }
    }

    fn address(self, port: u16) -> SockAddr {
        match self {
            Self::Unix => SockAddr::unix(format!("\0coloop-bench-{port}")).expect("it is short"),
            _ => SocketAddr::from(([127, 0, 0, 1], port)).into(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
enum Pattern {
    /// A small request and its answer, again and again.
    Requests,
    /// A new connection for each request.
    Churn,
    /// 1 MiB at a time.
    Stream,
}

#[derive(Clone, Copy)]
struct Load {
    service: Service,
    pattern: Pattern,
    connections: usize,
    /// Whether the client runs on the server's core. Otherwise it has its own.
    shares_core: bool,
}

impl Load {
    const fn new(service: Service, pattern: Pattern, connections: usize) -> Self {
        Self { service, pattern, connections, shares_core: false }
    }

    const fn on_one_core(self) -> Self {
        Self { shares_core: true, ..self }
    }

    fn core(self) -> Core {
        if self.shares_core { Core::Measured } else { Core::Client }
    }
}

/// The one of `all` that `Debug` calls `name`.
fn named<T: std::fmt::Debug>(all: impl IntoIterator<Item = T>, name: &str) -> Result<T> {
    Ok(all.into_iter().find(|it| format!("{it:?}") == name).ok_or("no such name")?)
}

/// The client's side of `Pair::start`.
pub fn load([service, pattern, connections, shares_core, port]: [&str; 5]) -> Result {
    let load = Load {
        service: named(Service::ALL, service)?,
        pattern: named([Pattern::Requests, Pattern::Churn, Pattern::Stream], pattern)?,
        connections: connections.parse()?,
        shares_core: shares_core.parse()?,
    };
    client::load(load, port.parse()?)
}

/// Also returns its port.
fn start_server(runtime: &str, service: Service, wrapper: &[&str]) -> Result<(Child, u16)> {
    let args = ["--server", runtime, &format!("{service:?}")];
    let mut server = Child::start(Core::Measured, wrapper, &args)?;
    let port = server.answer()?;
    Ok((server, port))
}

/// The client is dropped first, so the server outlives its connections.
struct Pair {
    client: Child,
    server: Child,
}

impl Pair {
    fn start(runtime: &str, load: Load, wrapper: &[&str]) -> Result<Self> {
        Self::with_server(start_server(runtime, load.service, wrapper)?, load)
    }

    fn with_server((server, port): (Child, u16), load: Load) -> Result<Self> {
        let Load { service, pattern, connections, shares_core } = load;
        let args = format!("--client {service:?} {pattern:?} {connections} {shares_core} {port}");
        let mut client = Child::start(load.core(), &[], &args.split(' ').collect::<Vec<_>>())?;
        client.ask::<f64>(connections)?;
        Ok(Self { client, server })
    }
}
