//! TCP, shaped like [`std::net`]. An operation suspends the calling coroutine, and outside a
//! coroutine blocks the thread.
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
//! - A socket belongs to its thread's loop and is not `Send`. `into_std` and `from_std` move one.
//! - A timeout is an error of kind [`TimedOut`](io::ErrorKind::TimedOut), where std on Linux gives
//!   `WouldBlock`.
//! - In a cancelled task, an operation fails with `ECANCELED` and transfers nothing.
//! - Looking up a host name blocks the whole loop. Literal addresses need no lookup.

mod listener;
mod stream;

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};

use socket2::{Domain, Socket, Type};

pub use self::listener::{Incoming, TcpListener};
pub use self::stream::TcpStream;
use crate::sys::limits;

fn open_tcp_socket(address: SocketAddr) -> io::Result<Socket> {
    Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)
        .map_err(limits::explain_open)
}

/// Returns the first success of `attempt` among `addresses`, or else the last error.
fn try_each<T>(
    addresses: impl ToSocketAddrs,
    mut attempt: impl FnMut(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    let mut last_error = None;
    for address in addresses.to_socket_addrs()? {
        match attempt(address) {
            Ok(value) => return Ok(value),
            Err(error) => last_error = Some(error),
        }
    }
    Err(last_error.unwrap_or_else(|| {
        io::Error::new(io::ErrorKind::InvalidInput, "there is no address to try")
    }))
}
