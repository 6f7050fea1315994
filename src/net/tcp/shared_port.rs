//! One port with a listener on each loop.

use std::io;
use std::net::{self, SocketAddr};

use super::listener::{TcpListener, bound_socket};
use crate::net::address::{ToSocketAddrs, try_each};

/// A TCP port that several loops or processes listen on, with `SO_REUSEPORT`. The kernel spreads
/// the connections over their listeners. See [`Cores`](crate::remote::Cores) for an example.
///
/// Connections are refused until the first call of [`listen`](Self::listen). Those that wait in the
/// backlog of a listener are reset when that is dropped.
#[doc(alias = "SO_REUSEPORT")]
#[derive(Debug)]
pub struct SharedPort(
    /// It never listens.
    net::TcpListener,
);

impl SharedPort {
    /// Reserves the first of `addresses` that can be bound. For port 0 the kernel chooses one.
    ///
    /// # Errors
    ///
    /// [`AddrInUse`](io::ErrorKind::AddrInUse) if anything listens there, so that a second copy of
    /// a server does not take half of the first one's clients.
    pub fn bind(addresses: impl ToSocketAddrs) -> io::Result<Self> {
        try_each(addresses, |address| Ok(Self(bound_socket(address, false)?.into())))
    }

    /// One more listener on the port, for the calling thread's loop.
    pub fn listen(&self) -> io::Result<TcpListener> {
        TcpListener::listen(bound_socket(self.local_addr()?, true)?)
    }

    /// The address that has been reserved.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
