//! Stackful coroutines for Linux: blocking-style code on an epoll event loop.
//!
//! ```no_run
//! fn main() -> std::io::Result<()> {
//!     coloop::run(|| {
//!         let listener = coloop::net::TcpListener::bind("127.0.0.1:7000")?;
//!         loop {
//!             let (stream, _) = listener.accept()?;
//!             coloop::spawn(move || std::io::copy(&mut &stream, &mut &stream));
//!         }
//!     })
//! }
//! ```
//!
//! Each thread has one event loop, and a coroutine never leaves its thread, so closures need not
//! be `Send`. There are two layers, which mix freely:
//!
//! | Shaped like std | |
//! |---|---|
//! | [`run`] | drives the loop until a closure returns |
//! | [`spawn`], [`Builder`], [`JoinHandle`] | tasks: coroutines that the loop drives |
//! | [`sleep`], [`sleep_until`], [`yield_now`] | |
//! | [`timeout`], [`timeout_at`], [`CancelScope`] | cancel all the waits of a closure |
//! | [`shield`], [`checkpoint`] | hold cancellation back; notice it in a computation |
//! | [`scope`] | tasks that borrow, and are cancelled with their parent |
//! | [`sync`] | channels, locks, semaphores, condition variables |
//! | [`select!`] | the first of several waits |
//! | [`CoroutineLocal`] | a value for each coroutine |
//! | [`net`] | TCP, UDP, Unix sockets, host names |
//! | [`io`], [`fs`], [`process`], [`signal`] | any descriptor; files; child processes; signals |
//! | [`spawn_blocking`], [`block_on`] | wait for blocking code; for a future |
//! | [`remote`] | a loop on every core, handles to loops, channels between threads |
//!
//! | Shaped like libco | |
//! |---|---|
//! | [`co_create`], [`co_resume`], [`co_yield_ct`], [`co_self`] | coroutines driven by hand |
//! | [`co_poll`] | `poll(2)` that suspends only the caller |
//! | [`co_eventloop`], [`EventLoop`] | drive the loop from your own code |
//! | [`Item`] | a descriptor and a timer with callbacks, and no coroutine |
//! | [`SharedStacks`] | millions of coroutines on a few stacks |
//! | `co_enable_hook_sys` and `hook`, with the feature `hook` | libc's blocking calls suspend too |
//!
//! # What every wait does
//!
//! - **In a coroutine** it suspends that coroutine alone. One that is always ready still lets the
//!   others run every quarter of a millisecond, once its first 17 operations have shown its pace;
//!   [`checkpoint`] needs no such start. **Outside**, I/O and sleep block the thread. A wait
//!   that only a coroutine can end, or one inside a timeout or a scope, turns the loop meanwhile.
//! - **Once cancelled** it fails with [`Cancelled`], which is `ECANCELED` as an
//!   [`io::Error`](std::io::Error), and has had no effect. So does every later one, until the
//!   timeout or scope that was cancelled is left. One that was served first succeeds. A call that
//!   is made of several waits, such as `write_all`, may have done a part of its work, and
//!   [so may](fs#cancellation) a file operation that a thread has begun.
//! - **During a panic** it fails in the same way if it would have to suspend or turn the
//!   loop. Coroutines that a destructor resumes or runs meanwhile are exempt.
//! - **Timeouts** have a resolution of a millisecond and never end early. Signals do not end a
//!   wait.
//!
//! # Limits of the system
//!
//! Running out of descriptors, mappings or threads is an error of kind
//! [`QuotaExceeded`](std::io::ErrorKind::QuotaExceeded). Its message names the limit, and its
//! [`source`](std::error::Error::source) is the operating system's error.
//!
//! # Thread-locals
//!
//! The coroutines of a thread share its thread-locals. As with any stackful library, code that
//! assumes that their uses nest must not suspend inside one: `scoped-tls`, an entered tracing span,
//! the closure of [`LocalKey::with`](std::thread::LocalKey::with). This is the one way in which
//! safe code can reach undefined behaviour: a reference that a suspended coroutine holds can
//! outlive the value. A blocking call, or a `std::sync` lock that a suspended coroutine holds,
//! stops the whole loop.
//!
//! A coroutine can suspend only on its own stack. Under `stacker` or another coroutine library, a
//! wait panics.

#![deny(unsafe_code)]

mod coroutine;
mod cross;
mod event_loop;
pub mod fs;
#[cfg(feature = "hook")]
pub mod hook;
pub mod io;
pub mod net;
pub mod process;
pub mod remote;
pub mod select;
pub mod signal;
mod stack;
pub mod sync;
mod sys;
mod task;
mod time;

pub use crate::coroutine::{
    Coroutine, CoroutineRef, ResumeError, Status, co_resume, co_self, co_yield_ct,
};
pub use crate::event_loop::{
    Activation, Cancelled, EventLoop, Item, checkpoint, co_eventloop, co_poll, sleep, sleep_until,
    yield_now,
};
#[cfg(feature = "hook")]
pub use crate::hook::{co_disable_hook_sys, co_enable_hook_sys, co_is_enable_sys_hook};
pub use crate::remote::blocking::spawn_blocking;
pub use crate::sys::poll::{Events, PollFd};
pub use crate::task::{
    Builder, CancelScope, CoroutineLocal, Elapsed, JoinError, JoinHandle, Scope, ScopedJoinHandle,
    SharedStacks, block_on, co_create, run, scope, shield, spawn, timeout, timeout_at,
};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/cancellation.md")]
struct CancellationPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/servers.md")]
struct ServersPage;

#[cfg(all(doctest, feature = "hook"))]
#[doc = include_str!("../docs/hooks.md")]
struct HooksPage;
