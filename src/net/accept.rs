//! What TCP and Unix listeners have in common.

use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::{io, mem};

use socket2::{Protocol, SockAddr, SockRef, Type};

use crate::event_loop::{Cancelled, Operation, Source};
use crate::sys::limits;

/// The kernel lowers this to the sysctl `net.core.somaxconn`.
pub(super) const BACKLOG: i32 = i32::MAX;

/// Only on TCP and Unix streams is a short read known to say anything.
pub(super) fn adopt<T: AsFd>(listener: T) -> io::Result<Source<T>> {
    let socket = SockRef::from(&listener);
    let is_usual = socket.r#type()? == Type::STREAM
        && matches!(socket.protocol()?, None | Some(Protocol::TCP));
    let source = if is_usual { Source::new(listener) } else { Source::opaque(listener) };
    source.lend();
    Ok(source)
}

#[inline]
#[track_caller]
pub(super) fn accept<T: AsFd + From<OwnedFd>>(
    listener: &Source<impl AsFd>,
) -> io::Result<(Rc<Source<T>>, SockAddr)> {
    let attempt = |_| {
        let flags = libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
        SockRef::from(listener.file()).accept4(flags).map_err(|error| match error.kind() {
            // That connection is gone, and the next is not to blame.
            io::ErrorKind::ConnectionAborted => io::ErrorKind::Interrupted.into(),
            _ => error,
        })
    };
    let (socket, peer) =
        listener.perform(Operation::Read, attempt).map_err(limits::explain_open)?;
    let stream = Source::new(OwnedFd::from(socket).into());
    if listener.is_opaque() {
        stream.lend();
    }
    Ok((Rc::new(stream), peer))
}

/// Ends an iterator of connections at the second cancellation in a row.
#[derive(Default, Debug)]
pub(super) struct UntilCancelled {
    was_cancelled: bool,
}

impl UntilCancelled {
    pub(super) fn pass<S, A>(&mut self, accepted: io::Result<(S, A)>) -> Option<io::Result<S>> {
        let is_cancelled = accepted.as_ref().is_err_and(|error| Cancelled::is_cause_of(error));
        let was_cancelled = mem::replace(&mut self.was_cancelled, is_cancelled);
        (!(is_cancelled && was_cancelled)).then(|| Ok(accepted?.0))
    }
}

/// As `impl_socket`, for a listener.
macro_rules! impl_listener {
    ($listener:ident, $std:ty, $address:ty) => {
        crate::net::socket::impl_socket!($listener, $std, $address);

        impl $listener {
            /// Takes over a listener of std's. This sets `O_NONBLOCK`, which its duplicates share.
            pub fn from_std(listener: $std) -> std::io::Result<Self> {
                listener.set_nonblocking(true)?;
                Ok(Self(std::rc::Rc::new(crate::net::accept::adopt(listener)?)))
            }

            /// Turns this into a listener of std's, which can move to another thread. It blocks,
            /// unless this one was set non-blocking or has clones, which need the socket to stay
            /// so.
            pub fn into_std(self) -> std::io::Result<$std> {
                let has_clones = std::rc::Rc::strong_count(&self.0) > 1;
                let nonblocking = self.0.nonblocking().get() || has_clones;
                let listener = self.0.into_file()?;
                listener.set_nonblocking(nonblocking)?;
                Ok(listener)
            }
        }
    };
}

pub(super) use impl_listener;
