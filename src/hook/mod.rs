//! Makes the C library's blocking calls suspend a coroutine instead of its thread.
//!
//! With the feature `hook`, the program defines `read`, `poll`, `nanosleep` and their kin itself.
//! They catch the calls of std and of every C library. Each passes straight through, except in a
//! coroutine that has called [`co_enable_hook_sys`]:
//!
//! ```
//! use std::io::{Read, Write};
//! use std::os::unix::net::UnixStream;
//!
//! coloop::run(|| {
//!     let (mut near, mut far) = UnixStream::pair()?;
//!     coloop::spawn(move || far.write_all(b"hello"));
//!
//!     // SAFETY: std's sockets hold no lock and no thread-local across a call.
//!     unsafe { coloop::co_enable_hook_sys() };
//!     let mut text = String::new();
//!     near.read_to_string(&mut text)?;
//!     assert_eq!(text, "hello");
//!     Ok::<(), std::io::Error>(())
//! })?;
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! Hooked code sees what it would see on a thread of its own: the same results, `errno`, flags and
//! timeouts. `docs/hooks.md` lists the calls, and says what deadlines, signals and `fork` do.
#![allow(unsafe_code)]

#[macro_use]
mod interpose;

mod boundary;
mod call;
mod changes;
mod children;
mod connection;
mod environment;
mod files;
mod fuse;
mod gate;
mod hosts;
mod message;
mod multiplex;
mod names;
mod offload;
mod one_file;
mod query;
mod receive;
mod retry;
mod select;
mod send;
mod signals;
mod sleep;
mod splice;
mod tag;
mod trust;

pub use self::boundary::from_c;
pub use self::changes::set_default_socket_timeout;
pub use self::environment::co_set_env_list;
pub use self::gate::{co_disable_hook_sys, co_enable_hook_sys, co_is_enable_sys_hook};
pub use self::multiplex::poll_from_c;
pub use self::tag::{set_tag, tag};
