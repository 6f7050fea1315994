//! One port with a listener on each loop.

use std::io;
use std::net::SocketAddr;
use std::sync::{Mutex, PoisonError};

use socket2::Socket;

use super::listener::{TcpListener, listening_socket};
use crate::net::address::{ToSocketAddrs, try_each};

/// A TCP port that several loops or processes listen on, with `SO_REUSEPORT`. The kernel spreads
/// the connections over their listeners. See [`Cores`](crate::remote::Cores) for an example.
///
/// Connections that wait in the backlog of a listener are reset when that is dropped.
#[doc(alias = "SO_REUSEPORT")]
#[derive(Debug)]
pub struct SharedPort {
    address: SocketAddr,
    /// It holds the port until the first call of `listen` takes it.
    first: Mutex<Option<Socket>>,
}

impl SharedPort {
    /// Takes the first of `addresses` that can be bound. For port 0 the kernel chooses one. Clients
    /// can connect from now on, and wait for the first call of [`listen`](Self::listen).
    ///
    /// # Errors
    ///
    /// [`AddrInUse`](io::ErrorKind::AddrInUse) if anything listens there, so that a second copy of
    /// a server does not take half of the first one's clients.
    pub fn bind(addresses: impl ToSocketAddrs) -> io::Result<Self> {
        let first = try_each(addresses, |address| listening_socket(address, false))?;
        // Only now that the port is ours alone.
        first.set_reuse_port(true)?;
        let address = first.local_addr()?.as_socket().expect("it is an IP socket");
        Ok(Self { address, first: Mutex::new(Some(first)) })
    }

    /// One more listener on the port, for the calling thread's loop.
    pub fn listen(&self) -> io::Result<TcpListener> {
        let first = self.first.lock().unwrap_or_else(PoisonError::into_inner).take();
        let socket = first.map_or_else(|| listening_socket(self.address, true), Ok)?;
        Ok(TcpListener::new(socket.into()))
    }

    /// The address that has been bound.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }
}
