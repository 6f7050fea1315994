//! Other threads: a loop on every core, handles to loops, channels between them, and a pool for
//! work that blocks.
//!
//! | | |
//! |---|---|
//! | [`Cores`] | runs a closure on one loop for each core |
//! | [`LoopHandle`] | spawns onto a loop, wakes it and stops it, from any thread |
//! | [`channel()`], [`unbounded`] | join coroutines on any loops, plain threads and async code |
//! | [`spawn_blocking`](crate::spawn_blocking), [`BlockingPool`] | run code that blocks |
//! | [`JoinHandle`] | the result of work on another thread |
//!
//! Everything here is `Send` and `Sync`. A wait suspends only the calling coroutine, and obeys
//! deadlines and cancellation. Outside a coroutine it blocks the thread, and turns that thread's
//! loop if it has anything to do.
//!
//! A loop that waits for another thread never reports a deadlock.
//!
//! # After `fork`
//!
//! The child has only the thread that called `fork`, whose loop goes on with its coroutines, timers
//! and descriptors. Handles to other loops are stopped there, work that had not ended joins as
//! cancelled, and pools start new threads. A channel that another thread was using at that moment
//! may stay locked, as a `std::sync::Mutex` would.

pub(crate) mod blocking;
mod channel;
mod cores;
mod handle;
mod join;

pub use self::blocking::BlockingPool;
pub(crate) use self::blocking::unblock;
pub use self::channel::{Receiver, Sender, channel, unbounded};
pub use self::cores::{Core, Cores};
pub use self::handle::{LoopHandle, Stopped};
pub use self::join::JoinHandle;
pub(crate) use self::join::Outcome;
