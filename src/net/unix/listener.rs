//! Listening for Unix stream connections.

use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{self, SocketAddr};
use std::path::Path;
use std::rc::Rc;
use std::{io, iter};

use socket2::{Domain, Type};

use super::{UnixStream, address};
use crate::event_loop::Source;
use crate::net::accept::{BACKLOG, UntilCancelled, accept, impl_listener};
use crate::net::socket::open;

/// A Unix socket that listens for connections. As in std, dropping it does not remove its file.
pub struct UnixListener(Rc<Source<net::UnixListener>>);

impl_listener!(UnixListener, net::UnixListener, SocketAddr);

impl UnixListener {
    /// Listens at `path`, which must not exist.
    pub fn bind(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::bind_addr(&SocketAddr::from_pathname(path)?)
    }

    /// As [`bind`](Self::bind), for an address that may be abstract.
    pub fn bind_addr(address: &SocketAddr) -> io::Result<Self> {
        let socket = open(Domain::UNIX, Type::STREAM)?;
        rustix::net::bind(&socket, &address::to_kernel(address)?)?;
        socket.listen(BACKLOG)?;
        Ok(Self::new(OwnedFd::from(socket).into()))
    }

    /// As [`TcpListener::accept`](crate::net::TcpListener::accept).
    #[track_caller]
    pub fn accept(&self) -> io::Result<(UnixStream, SocketAddr)> {
        let (stream, peer) = accept(&self.0)?;
        let path = peer.as_pathname().map(|path| path.as_os_str().as_bytes());
        let peer = address::from_parts(path, peer.as_abstract_namespace());
        Ok((UnixStream(stream), peer))
    }

    /// As [`TcpListener::incoming`](crate::net::TcpListener::incoming).
    pub fn incoming(&self) -> impl Iterator<Item = io::Result<UnixStream>> {
        let mut end = UntilCancelled::default();
        iter::from_fn(move || end.pass(self.accept()))
    }
}
