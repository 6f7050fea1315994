//! Tasks: coroutines that the event loop drives, with results that others can wait for.

mod builder;
mod cancel_scope;
mod future;
mod join;
mod local;
mod run;
mod scope;
mod shared;
mod shield;
mod timeout;

pub(crate) use self::builder::cannot_spawn;
pub use self::builder::{Builder, co_create, run, spawn};
pub use self::cancel_scope::CancelScope;
pub use self::future::block_on;
pub use self::join::{JoinError, JoinHandle};
pub use self::local::CoroutineLocal;
pub use self::scope::{Scope, ScopedJoinHandle, scope};
pub use self::shared::SharedStacks;
pub use self::shield::shield;
pub use self::timeout::{Elapsed, timeout, timeout_at};
