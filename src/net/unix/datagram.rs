//! Unix datagram sockets.

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::{self, SocketAddr};
use std::path::Path;
use std::rc::Rc;

use rustix::net::SocketAddrUnix;

use super::{address, backoff};
use crate::event_loop::{Operation, Source};
use crate::net::socket::impl_data_socket;
use crate::sys::limits::explain_open;
use crate::sys::socket::{RecvFlags, receive, receive_from, send, send_to};

/// A Unix datagram socket. Unlike with UDP, a sender waits while its receiver's queue is full.
pub struct UnixDatagram(Rc<Source<net::UnixDatagram>>);

impl_data_socket!(UnixDatagram, net::UnixDatagram, SocketAddr);

impl UnixDatagram {
    /// A socket at `path`, which must not exist.
    pub fn bind(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::bind_addr(&SocketAddr::from_pathname(path)?)
    }

    /// As [`bind`](Self::bind), for an address that may be abstract.
    pub fn bind_addr(address: &SocketAddr) -> io::Result<Self> {
        net::UnixDatagram::bind_addr(address).map(Self::new).map_err(explain_open)
    }

    /// A socket without an address.
    pub fn unbound() -> io::Result<Self> {
        net::UnixDatagram::unbound().map(Self::new).map_err(explain_open)
    }

    /// Two unnamed sockets that are connected to each other.
    pub fn pair() -> io::Result<(Self, Self)> {
        let (near, far) = net::UnixDatagram::pair().map_err(explain_open)?;
        Ok((Self::new(near), Self::new(far)))
    }

    /// Makes the socket at `path` the peer, for [`send`](Self::send) and [`recv`](Self::recv).
    pub fn connect(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.0.file().connect(path)
    }

    /// As [`connect`](Self::connect), for an address that may be abstract.
    pub fn connect_addr(&self, address: &SocketAddr) -> io::Result<()> {
        self.0.file().connect_addr(address)
    }

    /// Sends a datagram to the peer.
    #[track_caller]
    pub fn send(&self, data: &[u8]) -> io::Result<usize> {
        self.0.perform(Operation::Write, |socket| send(socket, data))
    }

    /// Sends a datagram to the socket at `path`. While that is full, this tries again after pauses
    /// of up to 32 ms, where [`send`](Self::send) is woken as soon as there is room.
    #[track_caller]
    pub fn send_to(&self, data: &[u8], path: impl AsRef<Path>) -> io::Result<usize> {
        self.send_to_addr(data, &SocketAddr::from_pathname(path)?)
    }

    /// As [`send_to`](Self::send_to), for an address that may be abstract.
    #[track_caller]
    pub fn send_to_addr(&self, data: &[u8], address: &SocketAddr) -> io::Result<usize> {
        let address = address::to_kernel(address)?;
        backoff::retry(&self.0, || send_to(self.0.file().as_raw_fd(), data, &address))
    }

    /// Waits for a datagram, and returns its length. One that is longer than `buffer` is cut short.
    #[track_caller]
    pub fn recv(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.receive(|socket| receive(socket, buffer, RecvFlags::empty()), 0)
    }

    /// As [`recv`](Self::recv), and also returns the sender.
    #[track_caller]
    pub fn recv_from(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        let (len, sender) =
            self.receive(|socket| receive_from(socket, buffer, RecvFlags::empty()), (0, None))?;
        let sender = sender.and_then(|sender| SocketAddrUnix::try_from(sender).ok());
        let sender = sender.unwrap_or_else(SocketAddrUnix::new_unnamed);
        Ok((len, address::from_parts(sender.path_bytes(), sender.abstract_name())))
    }

    /// Shuts down one or both directions, which ends the waits in them.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.0.shutdown(how)
    }

    /// After a shutdown the kernel gives a blocking call `at_end`, but refuses ours for ever.
    #[track_caller]
    fn receive<R: Clone>(
        &self,
        mut attempt: impl FnMut(RawFd) -> io::Result<R>,
        at_end: R,
    ) -> io::Result<R> {
        self.0.perform(Operation::Read, |socket| match attempt(socket) {
            Err(it) if it.kind() == io::ErrorKind::WouldBlock && self.0.is_read_shut()? => {
                Ok(at_end.clone())
            }
            result => result,
        })
    }
}
