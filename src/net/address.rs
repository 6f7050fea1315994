//! Turning what the user wrote into socket addresses, without stalling the loop.

use std::io;
use std::net::{self, IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};

use crate::remote::unblock;
use crate::sys::eventfd::EventFd;

/// As [`std::net::ToSocketAddrs`], and for the same types. A host name is looked up on the
/// [blocking pool](crate::remote::BlockingPool::global), so only the caller waits for it, under its
/// deadlines. Literal addresses need no lookup.
pub trait ToSocketAddrs {
    /// The addresses, in the order in which to try them.
    ///
    /// # Errors
    ///
    /// If the text is no address, the name is unknown, or the caller is cancelled.
    fn resolve(&self) -> io::Result<Vec<SocketAddr>>;

    /// The address, if there is just one and it needs no lookup. It saves an allocation.
    fn literal(&self) -> Option<SocketAddr> {
        None
    }
}

/// The addresses of `host`, such as `"localhost:80"` or `("localhost", 80)`.
///
/// # Errors
///
/// As [`ToSocketAddrs::resolve`].
#[doc(alias = "getaddrinfo", alias = "gethostbyname")]
pub fn lookup_host(host: impl ToSocketAddrs) -> io::Result<Vec<SocketAddr>> {
    host.resolve()
}

macro_rules! impl_for_literals {
    ($($literal:ty),+) => {$(
        impl ToSocketAddrs for $literal {
            fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
                Ok(vec![(*self).into()])
            }

            #[inline]
            fn literal(&self) -> Option<SocketAddr> {
                Some((*self).into())
            }
        }
    )+};
}

impl_for_literals!(SocketAddr, SocketAddrV4, SocketAddrV6);
impl_for_literals!((IpAddr, u16), (Ipv4Addr, u16), (Ipv6Addr, u16));

macro_rules! impl_for_text {
    ($($text:ty: $pair:ty),+) => {$(
        impl ToSocketAddrs for $text {
            fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
                self.literal().map_or_else(|| look_up(self.to_string()), |it| Ok(vec![it]))
            }

            fn literal(&self) -> Option<SocketAddr> {
                self.parse().ok()
            }
        }

        impl ToSocketAddrs for $pair {
            fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
                let owned = || (self.0.to_string(), self.1);
                self.literal().map_or_else(|| look_up(owned()), |it| Ok(vec![it]))
            }

            fn literal(&self) -> Option<SocketAddr> {
                Some(SocketAddr::new(self.0.parse().ok()?, self.1))
            }
        }
    )+};
}

impl_for_text!(str: (&str, u16), String: (String, u16));

impl ToSocketAddrs for [SocketAddr] {
    fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        Ok(self.to_vec())
    }
}

impl<T: ToSocketAddrs + ?Sized> ToSocketAddrs for &T {
    fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        (**self).resolve()
    }

    #[inline]
    fn literal(&self) -> Option<SocketAddr> {
        (**self).literal()
    }
}

fn look_up(name: impl net::ToSocketAddrs + Send + 'static) -> io::Result<Vec<SocketAddr>> {
    unblock(move || match name.to_socket_addrs() {
        Ok(addresses) => Ok(addresses.collect()),
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => Err(error),
        // glibc calls a name unknown if it has no descriptor to look it up with.
        Err(error) => EventFd::new().and(Err(error)),
    })
}

/// Returns the first success of `attempt` among `addresses`, or else the last error.
pub(super) fn try_each<T>(
    addresses: impl ToSocketAddrs,
    mut attempt: impl FnMut(SocketAddr) -> io::Result<T>,
) -> io::Result<T> {
    let mut last_error = None;
    for address in addresses.resolve()? {
        match attempt(address) {
            Ok(value) => return Ok(value),
            Err(error) => last_error = Some(error),
        }
    }
    Err(last_error.unwrap_or_else(no_address))
}

pub(super) fn no_address() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, "there is no address to try")
}
