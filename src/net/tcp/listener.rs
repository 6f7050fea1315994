//! Listening for TCP connections.

use std::io;
use std::net::{self, SocketAddr};
use std::rc::Rc;

use socket2::{Domain, Socket, Type};

use super::TcpStream;
use crate::event_loop::Source;
use crate::net::accept::{BACKLOG, UntilCancelled, accept, impl_listener};
use crate::net::address::{ToSocketAddrs, try_each};
use crate::net::socket::{forward_to_std, open};

/// A TCP socket that listens for connections. See the [module](crate::net) for an example.
pub struct TcpListener(Rc<Source<net::TcpListener>>);

impl_listener!(TcpListener, net::TcpListener, SocketAddr);

impl TcpListener {
    /// Listens on the first of `addresses` that can be bound, with `SO_REUSEADDR` and the longest
    /// backlog that the sysctl `net.core.somaxconn` allows.
    pub fn bind(addresses: impl ToSocketAddrs) -> io::Result<Self> {
        try_each(addresses, |address| Ok(Self::new(listening_socket(address, false)?.into())))
    }

    /// Waits for a connection, and returns it with the peer's address.
    ///
    /// # Errors
    ///
    /// [`QuotaExceeded`](io::ErrorKind::QuotaExceeded) if there is no descriptor left. The
    /// connection then stays in the backlog, so wait a little before trying again.
    #[doc(alias = "co_accept")]
    #[inline]
    #[track_caller]
    pub fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        let (stream, peer) = accept(&self.0)?;
        let peer = peer.as_socket().ok_or_else(|| {
            io::Error::new(io::ErrorKind::InvalidInput, "the listener is not an IP socket")
        })?;
        Ok((TcpStream(stream), peer))
    }

    /// An iterator that calls [`accept`](Self::accept). It ends only if the caller is cancelled,
    /// after it has returned that error once.
    pub fn incoming(&self) -> Incoming<'_> {
        Incoming { listener: self, end: UntilCancelled::default() }
    }

    forward_to_std! {
        /// Sets `IP_TTL`.
        fn set_ttl(ttl: u32) -> ();
        /// Gets `IP_TTL`.
        fn ttl() -> u32;
    }
}

pub(super) fn listening_socket(address: SocketAddr, shares_port: bool) -> io::Result<Socket> {
    let socket = open(Domain::for_address(address), Type::STREAM)?;
    socket.set_reuse_address(true)?;
    socket.set_reuse_port(shares_port)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket)
}

/// The connections of a [`TcpListener`], from [`TcpListener::incoming`].
#[derive(Debug)]
#[must_use = "iterators do nothing unless consumed"]
pub struct Incoming<'a> {
    listener: &'a TcpListener,
    end: UntilCancelled,
}

impl Iterator for Incoming<'_> {
    type Item = io::Result<TcpStream>;

    #[track_caller]
    fn next(&mut self) -> Option<Self::Item> {
        self.end.pass(self.listener.accept())
    }
}
