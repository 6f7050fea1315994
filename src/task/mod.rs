//! Tasks: coroutines that the event loop drives, with results that others can wait for.

mod builder;
mod deadlock;
mod join;
mod run;

pub use self::builder::{Builder, co_create, run, spawn};
pub use self::join::{JoinError, JoinHandle};
