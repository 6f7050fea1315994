//! Child processes, shaped like [`std::process`]. Waiting for one, and reading or writing its
//! pipes, suspends only the calling coroutine. It needs Linux 5.3, and no `SIGCHLD` handler.
//!
//! ```
//! use std::time::Duration;
//! use coloop::process::Command;
//!
//! coloop::run(|| {
//!     let output = Command::new("echo").arg("hello").output()?;
//!     assert_eq!(output.stdout, b"hello\n");
//!
//!     // The deadline kills it.
//!     let slow = || Command::new("sleep").arg("60").status();
//!     assert!(coloop::timeout(Duration::from_millis(5), slow).is_err());
//!     Ok::<(), std::io::Error>(())
//! })?;
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! Every child is reaped. If a [`Child`] is dropped while its process runs, a small thread waits
//! for that.

mod child;
mod command;
mod orphans;

pub use std::process::{ExitStatus, Output, Stdio};

pub use self::child::{Child, ChildStderr, ChildStdin, ChildStdout};
pub use self::command::Command;
