//! Blocking-style I/O on any descriptor: pipes, terminals, eventfds and the like.

use std::cell::Cell;
use std::ops::Deref;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::{fmt, io};

use rustix::fs::{OFlags, fcntl_getfl};

use crate::event_loop::{Operation, Source, timeout_methods};
use crate::sys::fork::Generation;

/// Makes the reads and writes of a descriptor suspend only the calling coroutine. Outside a
/// coroutine they block the thread.
///
/// It sets `O_NONBLOCK`, and clears it again when it is dropped if it was not set before. Every
/// duplicate of the descriptor shares that flag, in other processes too: on a terminal, adapting
/// stdin makes stdout non-blocking as well, so adapt both. The adapters of one thread may be
/// dropped in any order. If those of several threads or processes share a file, set the flag before
/// making them.
///
/// [`Read`](io::Read) and [`Write`](io::Write), which `&Adapter` has too, use the descriptor itself
/// and bypass any buffer in `T`. Regular files are always ready and would block the loop; use
/// [`fs`](crate::fs) for those.
///
/// ```
/// use std::io::{self, Write};
/// use coloop::io::Adapter;
///
/// coloop::run(|| {
///     let (reader, writer) = io::pipe()?;
///     let mut writer = Adapter::new(writer)?;
///     coloop::spawn(move || writer.write_all(&[b'x'; 1 << 20]));
///     assert_eq!(io::copy(&mut Adapter::new(reader)?, &mut io::sink())?, 1 << 20);
///     Ok::<(), io::Error>(())
/// })?;
/// # Ok::<(), io::Error>(())
/// ```
#[doc(alias = "AsyncFd", alias = "CoIo")]
pub struct Adapter<T: AsFd>(Adapted<T>);

struct Adapted<T: AsFd> {
    /// `None` only after `into_inner`.
    source: Option<Source<T>>,
    /// Whether it has set the flag.
    was_blocking: Cell<bool>,
    /// `RESTORED`, when it last made sure of the flag.
    checked_at: Cell<u64>,
    /// The child of a fork must leave the flag to its parent.
    generation: Generation,
}

/// How often any adapter has cleared the flag, which any other may have shared.
static RESTORED: AtomicU64 = AtomicU64::new(0);

impl<T: AsFd> Adapter<T> {
    /// Adapts `file`, which must keep to one descriptor.
    ///
    /// # Errors
    ///
    /// If the descriptor cannot be made non-blocking.
    pub fn new(file: T) -> io::Result<Self> {
        let source = Some(Source::opaque(file));
        let adapted = Adapted {
            source,
            was_blocking: Cell::new(false),
            checked_at: Cell::new(u64::MAX),
            generation: Generation::current(),
        };
        adapted.nonblocking_file()?;
        Ok(Self(adapted))
    }

    /// The file.
    pub fn get_ref(&self) -> &T {
        self.0.file()
    }

    /// The file, as blocking as it was before.
    pub fn into_inner(mut self) -> T {
        self.0.restore();
        self.0.source.take().expect("it is taken only here").into_inner()
    }

    /// Calls `attempt` until it returns anything but [`WouldBlock`](io::ErrorKind::WouldBlock) or
    /// [`Interrupted`](io::ErrorKind::Interrupted), and in between waits for input.
    ///
    /// `attempt` may return `WouldBlock` only after the descriptor has: the wait is for *new*
    /// input. This is how to make a call that we do not wrap, such as `recvmsg` on a socket.
    ///
    /// # Errors
    ///
    /// Those of `attempt`, [`TimedOut`](io::ErrorKind::TimedOut), and `ECANCELED`.
    #[inline]
    #[track_caller]
    pub fn read_with<R>(&self, mut attempt: impl FnMut(&T) -> io::Result<R>) -> io::Result<R> {
        self.0.perform(Operation::Read, |_| attempt(self.0.nonblocking_file()?))
    }

    /// As [`read_with`](Self::read_with), and waits for room to write.
    #[inline]
    #[track_caller]
    pub fn write_with<R>(&self, mut attempt: impl FnMut(&T) -> io::Result<R>) -> io::Result<R> {
        self.0.perform(Operation::Write, |_| attempt(self.0.nonblocking_file()?))
    }

    timeout_methods!();
}

/// Returns whether it was set before.
fn set_nonblocking(fd: BorrowedFd<'_>, nonblocking: bool) -> io::Result<bool> {
    let before = fcntl_getfl(fd)?.contains(OFlags::NONBLOCK);
    if before != nonblocking {
        // It suits any file, and goes through the C library, where a hook can see it.
        socket2::SockRef::from(&fd).set_nonblocking(nonblocking)?;
    }
    Ok(before)
}

impl<T: AsFd> Adapted<T> {
    #[inline]
    fn nonblocking_file(&self) -> io::Result<&T> {
        let restored = RESTORED.load(Acquire);
        // After a fork, the parent's adapter may clear it too.
        if self.checked_at.get() != restored || self.generation.is_past() {
            let was_set = set_nonblocking(self.lend(), true)?;
            self.was_blocking.update(|was_blocking| was_blocking || !was_set);
            self.checked_at.set(restored);
        }
        Ok(self.file())
    }

    fn restore(&self) {
        let is_ours = self.was_blocking.get() && !self.generation.is_past();
        if let Some(source) = self.source.as_ref().filter(|_| is_ours) {
            // It has worked on this descriptor before.
            _ = set_nonblocking(source.lend(), false);
            RESTORED.fetch_add(1, Release);
        }
    }
}

impl<T: AsFd> Deref for Adapted<T> {
    type Target = Source<T>;

    #[inline]
    fn deref(&self) -> &Source<T> {
        self.source.as_ref().expect("only `into_inner` takes it")
    }
}

impl<T: AsFd> Drop for Adapted<T> {
    fn drop(&mut self) {
        self.restore();
    }
}

macro_rules! impl_transfers {
    ($($adapter:ty),+) => {$(
        impl<T: AsFd> io::Read for $adapter {
            #[track_caller]
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                self.read_with(|file| Ok(rustix::io::read(file, &mut *buffer)?))
            }

            #[track_caller]
            fn read_vectored(&mut self, buffers: &mut [io::IoSliceMut<'_>]) -> io::Result<usize> {
                self.read_with(|file| Ok(rustix::io::readv(file, buffers)?))
            }
        }

        impl<T: AsFd> io::Write for $adapter {
            #[track_caller]
            fn write(&mut self, data: &[u8]) -> io::Result<usize> {
                self.write_with(|file| Ok(rustix::io::write(file, data)?))
            }

            #[track_caller]
            fn write_vectored(&mut self, data: &[io::IoSlice<'_>]) -> io::Result<usize> {
                self.write_with(|file| Ok(rustix::io::writev(file, data)?))
            }

            fn flush(&mut self) -> io::Result<()> {
                Ok(())
            }
        }
    )+};
}

impl_transfers!(Adapter<T>, &Adapter<T>);

impl<T: AsFd> AsFd for Adapter<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.lend()
    }
}

impl<T: AsFd> AsRawFd for Adapter<T> {
    fn as_raw_fd(&self) -> RawFd {
        self.as_fd().as_raw_fd()
    }
}

impl<T: AsFd + fmt::Debug> fmt::Debug for Adapter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Adapter").field(self.get_ref()).finish()
    }
}
