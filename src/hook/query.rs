//! Questions to the kernel about a descriptor. One that is not open has none of the properties.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, RawFd};
use std::time::Duration;

use nix::errno::Errno;
use rustix::fs::{AtFlags, Statx, StatxFlags, statx};

use crate::event_loop::events_now;
use crate::sys::poll::{Events, PollFd};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Read,
    Write,
    Accept,
    Connect,
}

impl Purpose {
    pub(super) fn interest(self) -> Events {
        if matches!(self, Self::Read | Self::Accept) { Events::IN } else { Events::OUT }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Socket,
    Pipe,
    /// Such as a regular file or `/dev/zero`. A call takes as long as it takes.
    AlwaysReady,
    /// Such as an eventfd or a terminal.
    Other,
}

/// Not `fstat`: asking for a file's times makes the next write to it record new ones.
fn status(fd: RawFd) -> Option<Statx> {
    // SAFETY: the kernel checks the number.
    let fd = (fd >= 0).then(|| unsafe { BorrowedFd::borrow_raw(fd) })?;
    statx(
        fd,
        c"",
        AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC,
        StatxFlags::TYPE | StatxFlags::INO,
    )
    .ok()
}

/// Tells sockets, pipes and terminals from one another.
#[inline(never)]
pub(super) fn identity(fd: RawFd) -> Option<(u32, u32, u64)> {
    status(fd).map(|status| (status.stx_dev_major, status.stx_dev_minor, status.stx_ino))
}

#[inline(never)]
pub(super) fn kind(fd: RawFd) -> Kind {
    const MEMORY_DEVICES: u32 = 1;
    const KERNEL_LOG: u32 = 11;
    let Some(status) = status(fd) else { return Kind::AlwaysReady };
    let (major, minor) = (status.stx_rdev_major, status.stx_rdev_minor);
    match u32::from(status.stx_mode) & libc::S_IFMT {
        libc::S_IFSOCK => Kind::Socket,
        libc::S_IFIFO => Kind::Pipe,
        libc::S_IFREG | libc::S_IFBLK | libc::S_IFDIR => Kind::AlwaysReady,
        libc::S_IFCHR if major == MEMORY_DEVICES && minor != KERNEL_LOG => Kind::AlwaysReady,
        _ => Kind::Other,
    }
}

pub(super) fn is_socket(fd: RawFd) -> bool {
    kind(fd) == Kind::Socket
}

/// Whether a blocking write takes all that it is given.
pub(super) fn is_byte_stream(fd: RawFd, kind: Kind) -> bool {
    // SAFETY: it takes no pointer.
    kind == Kind::Pipe || unsafe { libc::isatty(fd) } == 1
}

pub(super) fn status_flags(fd: RawFd) -> nix::Result<c_int> {
    // SAFETY: it takes no pointer.
    Errno::result(unsafe { libc::fcntl(fd, libc::F_GETFL) })
}

pub(super) fn is_blocking(fd: RawFd) -> bool {
    status_flags(fd).is_ok_and(|flags| flags & libc::O_NONBLOCK == 0)
}

/// Whether a call on `fd` might make a thread wait for someone else.
#[cold]
pub(super) fn could_block(fd: RawFd) -> bool {
    is_blocking(fd) && kind(fd) != Kind::AlwaysReady
}

pub(super) fn events(fd: RawFd, interest: Events) -> Events {
    // Without an answer, the caller had better try the call.
    events_now(PollFd::from_raw(fd, interest)).unwrap_or(Events::ERR)
}

pub(super) fn is_ready(fd: RawFd, interest: Events) -> bool {
    !events(fd, interest).is_empty()
}

/// Whether no more input will come.
pub(super) fn is_read_shut(socket: RawFd) -> bool {
    events(socket, Events::RDHUP).contains(Events::RDHUP)
}

pub(super) fn unread_bytes(fd: RawFd) -> c_int {
    let mut count = 0;
    // SAFETY: `FIONREAD` writes one `int`.
    unsafe { libc::ioctl(fd, libc::FIONREAD, &mut count) };
    count
}

/// Any bits must be a valid `T`.
fn socket_option<T>(socket: RawFd, name: c_int) -> Option<T> {
    let (mut value, mut len) = (MaybeUninit::<T>::zeroed(), size_of::<T>() as libc::socklen_t);
    let place = value.as_mut_ptr().cast();
    // SAFETY: the kernel writes at most `len` bytes, and the callers ask for integers.
    unsafe {
        (libc::getsockopt(socket, libc::SOL_SOCKET, name, place, &mut len) == 0)
            .then(|| value.assume_init())
    }
}

pub(super) fn number(socket: RawFd, name: c_int) -> Option<c_int> {
    socket_option(socket, name)
}

pub(super) fn is_stream(socket: RawFd) -> bool {
    number(socket, libc::SO_TYPE) == Some(libc::SOCK_STREAM)
}

pub(super) fn is_unix(socket: RawFd) -> bool {
    number(socket, libc::SO_DOMAIN) == Some(libc::AF_UNIX)
}

/// `SO_RCVTIMEO` or `SO_SNDTIMEO`. Zero is no limit.
pub(super) fn timeout(socket: RawFd, purpose: Purpose) -> Option<Duration> {
    let name = if purpose.interest() == Events::IN { libc::SO_RCVTIMEO } else { libc::SO_SNDTIMEO };
    let limit: libc::timeval = socket_option(socket, name)?;
    Some(Duration::new(limit.tv_sec as u64, limit.tv_usec as u32 * 1000))
}

/// `VMIN` and `VTIME`, for a terminal that does not read by lines.
pub(super) fn raw_terminal(fd: RawFd) -> Option<(u8, Duration)> {
    let mut modes = MaybeUninit::uninit();
    // SAFETY: `tcgetattr` fills `modes` if it succeeds.
    let modes: libc::termios =
        unsafe { (libc::tcgetattr(fd, modes.as_mut_ptr()) == 0).then(|| modes.assume_init()) }?;
    let time = Duration::from_millis(100) * modes.c_cc[libc::VTIME].into();
    (modes.c_lflag & libc::ICANON == 0).then_some((modes.c_cc[libc::VMIN], time))
}
