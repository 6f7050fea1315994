//! What every kind of socket has in common. Each wraps an `Rc<Source<_>>` of its namesake in std.
//!
//! Every transfer passes `MSG_DONTWAIT`, so it does not matter who changes a socket's `O_NONBLOCK`
//! through a duplicate.

use std::io;

use socket2::{Domain, Socket, Type};

use crate::sys::limits;

pub(super) fn open(domain: Domain, kind: Type) -> io::Result<Socket> {
    Socket::new(domain, kind.nonblocking(), None).map_err(limits::explain_open)
}

/// The methods and traits of every socket. `$address` is the type of its addresses.
macro_rules! impl_socket {
    ($socket:ident, $std:ty, $address:ty) => {
        impl $socket {
            pub(in crate::net) fn new(socket: $std) -> Self {
                Self(std::rc::Rc::new(crate::event_loop::Source::new(socket)))
            }

            /// The address of this end.
            pub fn local_addr(&self) -> std::io::Result<$address> {
                self.0.file().local_addr()
            }

            /// Another handle to the same socket. It takes no descriptor, and never fails.
            pub fn try_clone(&self) -> std::io::Result<Self> {
                Ok(Self(std::rc::Rc::clone(&self.0)))
            }

            /// Makes operations return `WouldBlock` instead of waiting.
            pub fn set_nonblocking(&self, nonblocking: bool) -> std::io::Result<()> {
                self.0.nonblocking().set(nonblocking);
                Ok(())
            }

            /// Gets and clears `SO_ERROR`.
            pub fn take_error(&self) -> std::io::Result<Option<std::io::Error>> {
                self.0.file().take_error()
            }
        }

        impl std::os::fd::AsFd for $socket {
            fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
                self.0.lend()
            }
        }

        impl std::os::fd::AsRawFd for $socket {
            fn as_raw_fd(&self) -> std::os::fd::RawFd {
                self.0.lend().as_raw_fd()
            }
        }

        impl std::fmt::Debug for $socket {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.file().fmt(f)
            }
        }
    };
}

/// As `impl_socket`, for one that carries data.
macro_rules! impl_data_socket {
    ($socket:ident, $std:ty, $address:ty) => {
        crate::net::socket::impl_socket!($socket, $std, $address);

        impl $socket {
            /// Takes over a socket of std's, with its timeouts. It waits even if that one did not.
            pub fn from_std(socket: $std) -> std::io::Result<Self> {
                let socket = Self::new(socket);
                socket.0.lend();
                socket.set_read_timeout(socket.0.file().read_timeout()?)?;
                socket.set_write_timeout(socket.0.file().write_timeout()?)?;
                Ok(socket)
            }

            /// Turns this into a socket of std's, which can move to another thread, with the same
            /// timeouts and blocking mode. Clones of this one go on working.
            pub fn into_std(self) -> std::io::Result<$std> {
                let socket = self.0.file();
                socket.set_nonblocking(self.0.nonblocking().get())?;
                socket.set_read_timeout(self.read_timeout()?)?;
                socket.set_write_timeout(self.write_timeout()?)?;
                self.0.into_file()
            }

            /// The address of the other end.
            pub fn peer_addr(&self) -> std::io::Result<$address> {
                self.0.file().peer_addr()
            }

            crate::event_loop::timeout_methods!();
        }
    };
}

/// Methods that only call their namesakes in std, each with its documentation.
macro_rules! forward_to_std {
    ($($(#[$doc:meta])+ fn $name:ident($($argument:ident: $kind:ty),*) -> $result:ty;)+) => {$(
        $(#[$doc])+
        pub fn $name(&self, $($argument: $kind),*) -> std::io::Result<$result> {
            self.0.file().$name($($argument),*)
        }
    )+};
}

pub(super) use {forward_to_std, impl_data_socket, impl_socket};
