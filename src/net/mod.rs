//! TCP, UDP and Unix sockets, shaped like [`std::net`] and [`std::os::unix::net`]. An operation
//! suspends the calling coroutine, and outside a coroutine blocks the thread.
//!
//! ```
//! use std::io::{Read, Write};
//! use coloop::net::{TcpListener, TcpStream};
//!
//! coloop::run(|| {
//!     let listener = TcpListener::bind("127.0.0.1:0")?;
//!     let address = listener.local_addr()?;
//!     coloop::spawn(move || listener.accept()?.0.write_all(b"hello"));
//!
//!     let mut greeting = String::new();
//!     TcpStream::connect(address)?.read_to_string(&mut greeting)?;
//!     assert_eq!(greeting, "hello");
//!     Ok::<(), std::io::Error>(())
//! })?;
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! # Differences from std
//!
//! - A socket belongs to its thread's loop and is not `Send`. `into_std` and `from_std` move one,
//!   and so does [`TcpStream::detach`].
//! - A timeout is an error of kind [`TimedOut`](std::io::ErrorKind::TimedOut), where std on Linux
//!   gives `WouldBlock`.
//! - In a cancelled task, an operation fails with `ECANCELED` and transfers nothing.
//! - Addresses are given by our own [`ToSocketAddrs`], which looks names up on another thread.
//! - A write that waits on a full Unix stream does not notice if the peer only shuts down its
//!   reading half, since epoll has no event for that. It does when the peer closes.
//!
//! # Socket options
//!
//! [`socket2`] sets any option on any of these sockets. A stream whose descriptor it has seen makes
//! one more system call for each read that waits, so prefer the two ways that cost nothing: set the
//! option on the listener, whose connections inherit it, or before connecting.
//!
//! ```
//! use coloop::net::socket2::{Domain, SockRef, Socket, Type};
//! use coloop::net::{TcpListener, TcpStream};
//!
//! let listener = TcpListener::bind("127.0.0.1:0")?;
//! SockRef::from(&listener).set_keepalive(true)?;
//!
//! let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
//! socket.set_recv_buffer_size(1 << 16)?;
//! let _client = TcpStream::connect_socket(socket, &listener.local_addr()?)?;
//! assert!(SockRef::from(&listener.accept()?.0).keepalive()?);
//! # Ok::<(), std::io::Error>(())
//! ```

mod accept;
mod address;
mod bytes;
mod socket;
mod tcp;
mod udp;
mod unix;

pub use socket2;

pub use self::address::{ToSocketAddrs, lookup_host};
pub use self::tcp::{DetachedTcpStream, Incoming, SharedPort, TcpListener, TcpStream};
pub use self::udp::UdpSocket;
pub use self::unix::{UnixDatagram, UnixListener, UnixStream};
