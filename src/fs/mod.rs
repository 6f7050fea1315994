//! Files, shaped like [`std::fs`]. Each operation runs on the
//! [blocking pool](crate::remote::BlockingPool::global), so a slow disk suspends only the caller.
//! Outside a coroutine it blocks the thread.
//!
//! ```
//! use coloop::fs;
//!
//! coloop::run(|| {
//!     let path = std::env::temp_dir().join(format!("coloop-fs-{}", std::process::id()));
//!     fs::write(&path, "hello")?;
//!     assert_eq!(fs::read_to_string(&path)?, "hello");
//!     fs::remove_file(&path)
//! })?;
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! # Cancellation
//!
//! A deadline or a cancellation ends the wait on time, but nothing can stop a system call that a
//! thread has begun. So unlike any other wait, a function here that fails with `ECANCELED` **may
//! still take effect**. Put it in a [`shield`](crate::shield) where that matters. The reads, writes
//! and seeks of a [`File`] keep the usual rule: if one fails so, it has had no effect.
//!
//! For anything else, or for many operations in a row, use
//! [`spawn_blocking`](crate::spawn_blocking).

mod file;

use std::fs::{self, DirEntry, Metadata};
use std::io;
use std::path::{Path, PathBuf};

pub use self::file::File;
use crate::remote::unblock;
use crate::sys::limits::explain_open;

/// Functions that call their namesakes in std, all of whose arguments are paths.
macro_rules! on_pool {
    ($($name:ident($($path:ident),+) -> $result:ty;)+) => {$(
        #[doc = concat!("As [`std::fs::", stringify!($name), "`].")]
        #[track_caller]
        pub fn $name($($path: impl AsRef<Path>),+) -> io::Result<$result> {
            $(let $path = $path.as_ref().to_owned();)+
            unblock(move || fs::$name($($path),+)).map_err(explain_open)
        }
    )+};
}

on_pool! {
    canonicalize(path) -> PathBuf;
    copy(from, to) -> u64;
    create_dir(path) -> ();
    create_dir_all(path) -> ();
    exists(path) -> bool;
    metadata(path) -> Metadata;
    read(path) -> Vec<u8>;
    read_link(path) -> PathBuf;
    read_to_string(path) -> String;
    remove_dir(path) -> ();
    remove_dir_all(path) -> ();
    remove_file(path) -> ();
    rename(from, to) -> ();
    symlink_metadata(path) -> Metadata;
}

/// As [`std::fs::write`].
#[track_caller]
pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> io::Result<()> {
    let (path, contents) = (path.as_ref().to_owned(), contents.as_ref().to_owned());
    unblock(move || fs::write(path, contents)).map_err(explain_open)
}

/// As [`std::fs::read_dir`], but all entries at once. [`DirEntry::metadata`] blocks; use
/// [`symlink_metadata`].
#[track_caller]
pub fn read_dir(path: impl AsRef<Path>) -> io::Result<Vec<DirEntry>> {
    let path = path.as_ref().to_owned();
    unblock(move || fs::read_dir(path)?.collect()).map_err(explain_open)
}
