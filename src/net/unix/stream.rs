//! Unix stream connections.

use std::io::{self, IoSliceMut};
use std::os::fd::OwnedFd;
use std::os::unix::net::{self, SocketAddr};
use std::path::Path;
use std::rc::Rc;

use socket2::{Domain, Type};

use super::{address, backoff};
use crate::event_loop::Source;
use crate::net::bytes::{impl_stream, read_vectored};
use crate::net::socket::open;
use crate::sys::limits::explain_open;

/// A connection of Unix stream sockets. It is used like a [`TcpStream`](crate::net::TcpStream).
///
/// ```
/// use std::io::{Read, Write};
///
/// coloop::run(|| {
///     let (mut near, mut far) = coloop::net::UnixStream::pair()?;
///     coloop::spawn(move || far.write_all(b"hello"));
///     assert_eq!(std::io::read_to_string(&mut near)?, "hello");
///     Ok::<(), std::io::Error>(())
/// })?;
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct UnixStream(pub(super) Rc<Source<net::UnixStream>>);

impl_stream!(UnixStream, net::UnixStream, SocketAddr);

impl UnixStream {
    /// Connects to the listener at `path`. While its backlog is full, this tries again after pauses
    /// of up to 32 ms.
    #[track_caller]
    pub fn connect(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::connect_addr(&SocketAddr::from_pathname(path)?)
    }

    /// As [`connect`](Self::connect), for an address that may be abstract.
    #[track_caller]
    pub fn connect_addr(address: &SocketAddr) -> io::Result<Self> {
        let address = address::to_kernel(address)?;
        let stream = Self::new(OwnedFd::from(open(Domain::UNIX, Type::STREAM)?).into());
        backoff::retry(&stream.0, || Ok(rustix::net::connect(stream.0.file(), &address)?))?;
        Ok(stream)
    }

    /// Two unnamed sockets that are connected to each other.
    pub fn pair() -> io::Result<(Self, Self)> {
        let (near, far) = net::UnixStream::pair().map_err(explain_open)?;
        Ok((Self::new(near), Self::new(far)))
    }

    /// Only `recvmsg` says whether a short read has drained the socket.
    #[inline(always)]
    #[track_caller]
    fn read_bytes(&self, buffer: &mut [u8]) -> io::Result<usize> {
        read_vectored(&self.0, &mut [IoSliceMut::new(buffer)])
    }
}
