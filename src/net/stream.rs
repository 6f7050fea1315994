//! TCP connections.
//!
//! Every transfer passes `MSG_DONTWAIT`, so it does not matter who changes the socket's
//! `O_NONBLOCK` through a duplicate.

use std::fmt;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::net::{self, Shutdown, SocketAddr, ToSocketAddrs};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::rc::Rc;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::socket::{MsgFlags, SockaddrStorage, connect, recvmsg, sendmsg};

use super::{open_tcp_socket, try_each};
use crate::event_loop::{Operation, Source};
use crate::sys::socket::{RecvFlags, receive, send};

const MOST_SLICES: usize = libc::UIO_MAXIOV as usize;

/// A TCP connection. See the [module](super) for an example.
///
/// `&TcpStream` is [`Read`] and [`Write`] too, and one coroutine may read while another writes.
/// Writing to a closed connection is an error, never `SIGPIPE`.
///
/// A stream whose raw descriptor has been asked for, or that came from std, makes one more system
/// call before each read that waits, since it cannot know what else was done to the socket.
///
/// Only the result of [`into_std`](Self::into_std) can move to another thread:
///
/// ```compile_fail,E0277
/// fn hand_over(stream: coloop::net::TcpStream) {
///     std::thread::spawn(move || drop(stream));
/// }
/// ```
pub struct TcpStream(Rc<Source<net::TcpStream>>);

impl TcpStream {
    pub(super) fn new(stream: net::TcpStream) -> Self {
        Self(Rc::new(Source::new(stream)))
    }

    /// Connects to the first of `addresses` that accepts, or returns the last one's error.
    pub fn connect(addresses: impl ToSocketAddrs) -> io::Result<Self> {
        try_each(addresses, |address| Self::connect_within(address, None))
    }

    /// Connects to `address`, or fails with [`TimedOut`](io::ErrorKind::TimedOut) after `timeout`,
    /// which must not be zero.
    #[track_caller]
    pub fn connect_timeout(address: &SocketAddr, timeout: Duration) -> io::Result<Self> {
        Self::connect_within(*address, Some(timeout))
    }

    #[track_caller]
    fn connect_within(address: SocketAddr, timeout: Option<Duration>) -> io::Result<Self> {
        let stream = Self::new(open_tcp_socket(address)?.into());
        stream.set_write_timeout(timeout)?;
        // On Linux, connecting again reports how the first attempt is going.
        let address = SockaddrStorage::from(address);
        stream.0.perform(Operation::Write, |socket| match connect(socket, &address) {
            Err(Errno::EINPROGRESS | Errno::EALREADY) => Err(Errno::EAGAIN),
            result => result,
        })?;
        stream.set_write_timeout(None)?;
        Ok(stream)
    }

    /// Takes over a stream of std's, with its timeouts. It waits even if that one did not.
    pub fn from_std(stream: net::TcpStream) -> io::Result<Self> {
        let stream = Self::new(stream);
        stream.0.lend();
        stream.set_read_timeout(stream.0.file().read_timeout()?)?;
        stream.set_write_timeout(stream.0.file().write_timeout()?)?;
        Ok(stream)
    }

    /// Turns this into a stream of std's, which can move to another thread, with the same timeouts
    /// and blocking mode. Clones of this one go on working.
    pub fn into_std(self) -> io::Result<net::TcpStream> {
        let stream = self.0.file();
        stream.set_nonblocking(self.0.nonblocking().get())?;
        stream.set_read_timeout(self.read_timeout()?)?;
        stream.set_write_timeout(self.write_timeout()?)?;
        self.0.into_file()
    }

    /// Another handle to the same connection. It takes no descriptor, and never fails.
    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self(Rc::clone(&self.0)))
    }

    /// As [`Read::read`], but leaves the data to be read again.
    #[track_caller]
    pub fn peek(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.receive(buffer, RecvFlags::PEEK)
    }

    /// Shuts down one or both directions, which ends the waits in them.
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        self.0.file().shutdown(how)
    }

    /// The address of this end.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.file().local_addr()
    }

    /// The address of the other end.
    pub fn peer_addr(&self) -> io::Result<SocketAddr> {
        self.0.file().peer_addr()
    }

    /// Limits how long each read or peek waits. `None` is no limit, and zero is an error.
    pub fn set_read_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.0.set_timeout(Operation::Read, timeout)
    }

    /// Limits how long each write waits. `None` is no limit, and zero is an error.
    pub fn set_write_timeout(&self, timeout: Option<Duration>) -> io::Result<()> {
        self.0.set_timeout(Operation::Write, timeout)
    }

    /// How long each read or peek waits.
    pub fn read_timeout(&self) -> io::Result<Option<Duration>> {
        Ok(self.0.timeout(Operation::Read))
    }

    /// How long each write waits.
    pub fn write_timeout(&self) -> io::Result<Option<Duration>> {
        Ok(self.0.timeout(Operation::Write))
    }

    /// Makes reads and writes return `WouldBlock` instead of waiting.
    pub fn set_nonblocking(&self, nonblocking: bool) -> io::Result<()> {
        self.0.nonblocking().set(nonblocking);
        Ok(())
    }

    /// Sets `TCP_NODELAY`, which sends small writes at once. It is off at first, as in std.
    pub fn set_nodelay(&self, nodelay: bool) -> io::Result<()> {
        self.0.file().set_nodelay(nodelay)
    }

    /// Gets `TCP_NODELAY`.
    pub fn nodelay(&self) -> io::Result<bool> {
        self.0.file().nodelay()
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

    #[inline]
    #[track_caller]
    fn receive(&self, buffer: &mut [u8], flags: RecvFlags) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        self.0.perform(Operation::Read, |socket| receive(socket, buffer, flags))
    }

    #[inline]
    fn note_read(&self, len: usize, room: usize) -> usize {
        if len < room {
            self.0.note_short_read();
        }
        len
    }
}

impl Read for &TcpStream {
    #[inline]
    #[track_caller]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(self.note_read(self.receive(buffer, RecvFlags::empty())?, buffer.len()))
    }

    #[track_caller]
    fn read_vectored(&mut self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        let buffers = match buffers.iter().position(|buffer| !buffer.is_empty()) {
            Some(first) => &mut buffers[first..],
            None => return Ok(0),
        };
        let count = buffers.len().min(MOST_SLICES);
        let buffers = &mut buffers[..count];
        let len = self.0.perform(Operation::Read, |socket| {
            Ok(recvmsg::<()>(socket, buffers, None, MsgFlags::MSG_DONTWAIT)?.bytes)
        })?;
        Ok(self.note_read(len, buffers.iter().map(|buffer| buffer.len()).sum()))
    }
}

impl Write for &TcpStream {
    #[inline]
    #[track_caller]
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.0.perform(Operation::Write, |socket| send(socket, data))
    }

    #[track_caller]
    fn write_vectored(&mut self, data: &[IoSlice<'_>]) -> io::Result<usize> {
        let data = &data[data.iter().take_while(|slice| slice.is_empty()).count()..];
        let data = &data[..data.len().min(MOST_SLICES)];
        self.0.perform(Operation::Write, |socket| {
            sendmsg::<()>(socket, data, &[], MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL, None)
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for TcpStream {
    #[inline]
    #[track_caller]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self).read(buffer)
    }

    #[track_caller]
    fn read_vectored(&mut self, buffers: &mut [IoSliceMut<'_>]) -> io::Result<usize> {
        (&*self).read_vectored(buffers)
    }
}

impl Write for TcpStream {
    #[inline]
    #[track_caller]
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        (&*self).write(data)
    }

    #[track_caller]
    fn write_vectored(&mut self, data: &[IoSlice<'_>]) -> io::Result<usize> {
        (&*self).write_vectored(data)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl AsFd for TcpStream {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.lend()
    }
}

impl AsRawFd for TcpStream {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl fmt::Debug for TcpStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.file().fmt(f)
    }
}
