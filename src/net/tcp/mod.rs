//! TCP.

mod connect;
mod listener;
mod shared_port;
mod stream;

pub use self::listener::{Incoming, TcpListener};
pub use self::shared_port::SharedPort;
pub use self::stream::{DetachedTcpStream, TcpStream};
