//! UDP.

use std::io;
use std::net::{self, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;

use rustix::io::Errno;
use socket2::{Domain, Type};

use super::address::{ToSocketAddrs, no_address, try_each};
use super::socket::{forward_to_std, impl_data_socket, open};
use crate::event_loop::{Operation, Source};
use crate::sys::socket::{RecvFlags, receive, receive_from, send, send_to};

/// A UDP socket. A datagram that is longer than the buffer is cut short, as in std.
///
/// ```
/// use coloop::net::UdpSocket;
///
/// coloop::run(|| {
///     let (near, far) = (UdpSocket::bind("127.0.0.1:0")?, UdpSocket::bind("127.0.0.1:0")?);
///     near.send_to(b"ping", far.local_addr()?)?;
///     let mut buffer = [0; 1500];
///     let (len, sender) = far.recv_from(&mut buffer)?;
///     assert_eq!((&buffer[..len], sender), (&b"ping"[..], near.local_addr()?));
///     Ok::<(), std::io::Error>(())
/// })?;
/// # Ok::<(), std::io::Error>(())
/// ```
pub struct UdpSocket(Rc<Source<net::UdpSocket>>);

impl_data_socket!(UdpSocket, net::UdpSocket, SocketAddr);

impl UdpSocket {
    /// A socket on the first of `addresses` that can be bound.
    pub fn bind(addresses: impl ToSocketAddrs) -> io::Result<Self> {
        try_each(addresses, |address| {
            let socket = open(Domain::for_address(address), Type::DGRAM)?;
            socket.bind(&address.into())?;
            Ok(Self::new(socket.into()))
        })
    }

    /// Makes the first of `addresses` that can be reached the only peer, for
    /// [`send`](Self::send) and [`recv`](Self::recv).
    pub fn connect(&self, addresses: impl ToSocketAddrs) -> io::Result<()> {
        try_each(addresses, |address| self.0.file().connect(address))
    }

    /// Sends a datagram to the peer.
    #[inline]
    #[track_caller]
    pub fn send(&self, data: &[u8]) -> io::Result<usize> {
        self.0.perform(Operation::Write, |socket| send(socket, data))
    }

    /// Sends a datagram to the first of `addresses`. A host name is looked up at each call.
    #[inline]
    #[track_caller]
    pub fn send_to(&self, data: &[u8], addresses: impl ToSocketAddrs) -> io::Result<usize> {
        let address = match addresses.literal() {
            Some(address) => address,
            None => *addresses.resolve()?.first().ok_or_else(no_address)?,
        };
        self.0.perform(Operation::Write, |socket| send_to(socket, data, &address))
    }

    /// Waits for a datagram, and returns its length.
    #[inline]
    #[track_caller]
    pub fn recv(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.perform(Operation::Read, |socket| receive(socket, buffer, RecvFlags::empty()))
    }

    /// As [`recv`](Self::recv), but leaves the datagram to be received again.
    #[track_caller]
    pub fn peek(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.perform(Operation::Read, |socket| receive(socket, buffer, RecvFlags::PEEK))
    }

    /// Waits for a datagram, and returns its length and its sender.
    #[inline]
    #[track_caller]
    pub fn recv_from(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.receive_from(buffer, RecvFlags::empty())
    }

    /// As [`recv_from`](Self::recv_from), but leaves the datagram to be received again.
    #[track_caller]
    pub fn peek_from(&self, buffer: &mut [u8]) -> io::Result<(usize, SocketAddr)> {
        self.receive_from(buffer, RecvFlags::PEEK)
    }

    forward_to_std! {
        /// Sets `SO_BROADCAST`.
        fn set_broadcast(broadcast: bool) -> ();
        /// Gets `SO_BROADCAST`.
        fn broadcast() -> bool;
        /// Sets `IP_TTL`.
        fn set_ttl(ttl: u32) -> ();
        /// Gets `IP_TTL`.
        fn ttl() -> u32;
        /// Sets `IP_MULTICAST_TTL`.
        fn set_multicast_ttl_v4(ttl: u32) -> ();
        /// Gets `IP_MULTICAST_TTL`.
        fn multicast_ttl_v4() -> u32;
        /// Sets `IP_MULTICAST_LOOP`.
        fn set_multicast_loop_v4(loops_back: bool) -> ();
        /// Gets `IP_MULTICAST_LOOP`.
        fn multicast_loop_v4() -> bool;
        /// Sets `IPV6_MULTICAST_LOOP`.
        fn set_multicast_loop_v6(loops_back: bool) -> ();
        /// Gets `IPV6_MULTICAST_LOOP`.
        fn multicast_loop_v6() -> bool;
        /// Joins `group` on the interface with the address `interface`.
        fn join_multicast_v4(group: &Ipv4Addr, interface: &Ipv4Addr) -> ();
        /// Leaves a group.
        fn leave_multicast_v4(group: &Ipv4Addr, interface: &Ipv4Addr) -> ();
        /// Joins `group` on the interface with the index `interface`, or any for 0.
        fn join_multicast_v6(group: &Ipv6Addr, interface: u32) -> ();
        /// Leaves a group.
        fn leave_multicast_v6(group: &Ipv6Addr, interface: u32) -> ();
    }

    #[inline]
    #[track_caller]
    fn receive_from(&self, buffer: &mut [u8], flags: RecvFlags) -> io::Result<(usize, SocketAddr)> {
        let (len, sender) =
            self.0.perform(Operation::Read, |it| receive_from(it, buffer, flags))?;
        Ok((len, sender.ok_or(Errno::AFNOSUPPORT)?.try_into()?))
    }
}
