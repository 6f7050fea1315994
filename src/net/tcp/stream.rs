//! TCP connections.

use std::io;
use std::net::{self, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use super::connect;
use crate::event_loop::{Detached, Operation, Source};
use crate::net::address::ToSocketAddrs;
use crate::net::bytes::{impl_stream, receive_bytes};
use crate::net::socket::{forward_to_std, open};
use crate::sys::socket::RecvFlags;

/// A TCP connection. See the [module](crate::net) for an example.
///
/// `&TcpStream` is [`Read`](io::Read) and [`Write`](io::Write) too, and one coroutine may read
/// while another writes. Writing to a closed connection is an error, never `SIGPIPE`.
///
/// A stream whose raw descriptor has been asked for, or that came from std, makes one more system
/// call before each read that waits, since it cannot know what else was done to the socket.
///
/// Only the result of [`detach`](Self::detach) or [`into_std`](Self::into_std) can move to another
/// thread:
///
/// ```compile_fail,E0277
/// fn hand_over(stream: coloop::net::TcpStream) {
///     std::thread::spawn(move || drop(stream));
/// }
/// ```
pub struct TcpStream(pub(super) Rc<Source<net::TcpStream>>);

impl_stream!(TcpStream, net::TcpStream, SocketAddr);

impl TcpStream {
    /// Connects to whichever of `addresses` accepts first, or returns the last error.
    ///
    /// They are tried in order. One that does not answer gets 250 ms, or its share of the time that
    /// a [`timeout`](crate::timeout) leaves if that is less. Then the next is tried beside it.
    #[track_caller]
    pub fn connect(addresses: impl ToSocketAddrs) -> io::Result<Self> {
        match addresses.literal() {
            Some(address) => Self::connect_within(address, None),
            None => Ok(Self::new(connect::first_of(&addresses.resolve()?)?.into())),
        }
    }

    /// Connects to `address`, or fails with [`TimedOut`](io::ErrorKind::TimedOut) after `timeout`,
    /// which must not be zero.
    #[track_caller]
    pub fn connect_timeout(address: &SocketAddr, timeout: Duration) -> io::Result<Self> {
        Self::connect_within(*address, Some(timeout))
    }

    /// Connects a TCP socket that has been given its options, or a local address. Nothing else may
    /// read from a duplicate of it.
    #[track_caller]
    pub fn connect_socket(socket: Socket, address: &SocketAddr) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Self::new(socket.into()).establish(*address, None)
    }

    /// Takes the connection out of this thread's loop, with its timeouts, to hand it to another.
    /// Clones of this one go on working.
    ///
    /// ```no_run
    /// # fn serve(_: coloop::net::TcpStream) {}
    /// # fn accept(listener: coloop::net::TcpListener, loops: &[coloop::remote::LoopHandle])
    /// # -> std::io::Result<()> {
    /// for (stream, target) in listener.incoming().zip(loops.iter().cycle()) {
    ///     let stream = stream?.detach()?;
    ///     target.spawn(move || serve(stream.attach()))?;
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// If it has clones, and there is no descriptor left for a duplicate.
    pub fn detach(self) -> io::Result<DetachedTcpStream> {
        self.0.detach().map(DetachedTcpStream)
    }

    forward_to_std! {
        /// Sets `TCP_NODELAY`, which sends small writes at once. It is off at first, as in std.
        fn set_nodelay(nodelay: bool) -> ();
        /// Gets `TCP_NODELAY`.
        fn nodelay() -> bool;
        /// Sets `IP_TTL`.
        fn set_ttl(ttl: u32) -> ();
        /// Gets `IP_TTL`.
        fn ttl() -> u32;
    }

    #[track_caller]
    fn connect_within(address: SocketAddr, timeout: Option<Duration>) -> io::Result<Self> {
        let socket = open(Domain::for_address(address), Type::STREAM)?;
        Self::new(socket.into()).establish(address, timeout)
    }

    #[track_caller]
    fn establish(self, address: SocketAddr, timeout: Option<Duration>) -> io::Result<Self> {
        self.set_write_timeout(timeout)?;
        let attempt = |_| connect::attempt(self.0.file(), address);
        self.0.perform(Operation::Write, attempt)?;
        self.set_write_timeout(None)?;
        Ok(self)
    }

    #[inline(always)]
    #[track_caller]
    fn read_bytes(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = receive_bytes(&self.0, buffer, RecvFlags::empty())?;
        if len < buffer.len() {
            self.0.note_short_read();
        }
        Ok(len)
    }
}

/// A [`TcpStream`] on its way to another thread. Dropping it closes the connection.
#[derive(Debug)]
pub struct DetachedTcpStream(Detached<net::TcpStream>);

impl DetachedTcpStream {
    /// Makes it a stream of the calling thread's loop.
    pub fn attach(self) -> TcpStream {
        TcpStream(Rc::new(self.0.attach()))
    }
}
