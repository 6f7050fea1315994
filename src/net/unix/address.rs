//! Between std's Unix addresses and the kernel's.

use std::ffi::OsStr;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::SocketAddr;

use rustix::net::SocketAddrUnix;

pub(super) fn to_kernel(address: &SocketAddr) -> io::Result<SocketAddrUnix> {
    Ok(match (address.as_pathname(), address.as_abstract_name()) {
        (Some(path), _) => SocketAddrUnix::new(path)?,
        (_, Some(name)) => SocketAddrUnix::new_abstract_name(name)?,
        _ => SocketAddrUnix::new_unnamed(),
    })
}

/// With neither a path nor a name, it is unnamed. So is one whose path fills all 108 bytes, which
/// std cannot express: that must not cost the receiver a connection or a datagram.
pub(super) fn from_parts(path: Option<&[u8]>, name: Option<&[u8]>) -> SocketAddr {
    let named = match name {
        Some(name) => SocketAddr::from_abstract_name(name),
        None => SocketAddr::from_pathname(OsStr::from_bytes(path.unwrap_or_default())),
    };
    named.or_else(|_| SocketAddr::from_pathname("")).expect("the empty path is the unnamed address")
}
