//! Listening for TCP connections.

use std::net::{self, SocketAddr, ToSocketAddrs};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::rc::Rc;
use std::{fmt, io, mem};

use nix::errno::Errno;
use socket2::SockRef;

use super::{TcpStream, open_tcp_socket, try_each};
use crate::event_loop::{Cancelled, Operation, Source};
use crate::sys::limits;

/// The kernel lowers this to the sysctl `net.core.somaxconn`.
const BACKLOG: i32 = i32::MAX;

/// A TCP socket that listens for connections. See the [module](super) for an example.
pub struct TcpListener(Rc<Source<net::TcpListener>>);

impl TcpListener {
    /// Listens on the first of `addresses` that can be bound, with `SO_REUSEADDR` and the longest
    /// backlog that the sysctl `net.core.somaxconn` allows.
    pub fn bind(addresses: impl ToSocketAddrs) -> io::Result<Self> {
        try_each(addresses, |address| {
            let socket = open_tcp_socket(address)?;
            socket.set_reuse_address(true)?;
            socket.bind(&address.into())?;
            socket.listen(BACKLOG)?;
            Ok(Self(Rc::new(Source::new(socket.into()))))
        })
    }

    /// Takes over a listener of std's. This sets `O_NONBLOCK`, which its duplicates share.
    pub fn from_std(listener: net::TcpListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let listener = Self(Rc::new(Source::new(listener)));
        listener.0.lend();
        Ok(listener)
    }

    /// Turns this into a listener of std's, which can move to another thread. It blocks, unless
    /// this one was set non-blocking or has clones, which need the socket to stay so.
    pub fn into_std(self) -> io::Result<net::TcpListener> {
        let nonblocking = self.0.nonblocking().get() || Rc::strong_count(&self.0) > 1;
        let listener = self.0.into_file()?;
        listener.set_nonblocking(nonblocking)?;
        Ok(listener)
    }

    /// Waits for a connection, and returns it with the peer's address.
    ///
    /// # Errors
    ///
    /// [`QuotaExceeded`](io::ErrorKind::QuotaExceeded) if there is no descriptor left. The
    /// connection then stays in the backlog, so wait a little before trying again.
    #[doc(alias = "co_accept")]
    #[track_caller]
    pub fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        let (socket, peer) = self
            .0
            .perform(Operation::Read, |_| {
                let accepted =
                    SockRef::from(self.0.file()).accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK);
                accepted.map_err(|error| Errno::try_from(error).unwrap_or(Errno::UnknownErrno))
            })
            .map_err(limits::explain_open)?;
        let peer = peer.as_socket().ok_or_else(|| {
            io::Error::new(io::ErrorKind::InvalidInput, "the listener is not an IP socket")
        })?;
        Ok((TcpStream::new(socket.into()), peer))
    }

    /// An iterator that calls [`accept`](Self::accept). It ends only if the caller is cancelled,
    /// after it has returned that error once.
    pub fn incoming(&self) -> Incoming<'_> {
        Incoming { listener: self, was_cancelled: false }
    }

    /// The address that this listens on.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.file().local_addr()
    }

    /// Another handle to the same listener. It takes no descriptor, and never fails.
    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self(Rc::clone(&self.0)))
    }

    /// Makes [`accept`](Self::accept) return `WouldBlock` instead of waiting.
    pub fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.0.nonblocking().set(nonblocking);
        Ok(())
    }

    /// Sets `IP_TTL`.
    pub fn set_ttl(&self, ttl: u32) -> io::Result<()> {
        self.0.file().set_ttl(ttl)
    }

    /// Gets `IP_TTL`.
    pub fn ttl(&self) -> io::Result<u32> {
        self.0.file().ttl()
    }

    /// Gets and clears `SO_ERROR`.
    pub fn take_error(&self) -> io::Result<Option<io::Error>> {
        self.0.file().take_error()
    }
}

impl AsFd for TcpListener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.lend()
    }
}

impl AsRawFd for TcpListener {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl fmt::Debug for TcpListener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.file().fmt(f)
    }
}

/// The connections of a [`TcpListener`], from [`TcpListener::incoming`].
#[derive(Debug)]
#[must_use = "iterators do nothing unless consumed"]
pub struct Incoming<'a> {
    listener: &'a TcpListener,
    was_cancelled: bool,
}

impl Iterator for Incoming<'_> {
    type Item = io::Result<TcpStream>;

    #[track_caller]
    fn next(&mut self) -> Option<Self::Item> {
        let accepted = self.listener.accept().map(|(stream, _)| stream);
        let is_cancelled = accepted.as_ref().is_err_and(|error| Cancelled::is_cause_of(error));
        let was_cancelled = mem::replace(&mut self.was_cancelled, is_cancelled);
        (!(is_cancelled && was_cancelled)).then_some(accepted)
    }
}
