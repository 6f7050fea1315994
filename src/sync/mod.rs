//! Channels, locks and other ways for the coroutines of one thread to wait for each other.
//!
//! They use no atomics and cannot leave their thread. Share them by reference in a
//! [`scope`](crate::scope), or in an [`Rc`](std::rc::Rc).
//!
//! - **First come, first served.** Whatever becomes free is handed to the longest waiter at once,
//!   so no later caller can take it, not even with a `try_` method.
//! - **Cancellation loses nothing.** A call that fails has had no effect. One that was served
//!   before its cancellation succeeds. In a cancelled caller a call fails even if it would not have
//!   had to wait; the `try_` methods ignore cancellation.
//! - **A waiter that is dropped** after it was served and before it has run passes on what it got.
//!   A message may so return to a channel that others have already seen closed and empty.
//! - **Outside a coroutine** a call that has to wait turns the event loop until it is served, and
//!   takes what it was given when that turn ends. It panics if the loop is deadlocked, or in a
//!   callback.

mod channel;
mod condvar;
mod mutex;
mod rwlock;
mod semaphore;
mod wait_group;

pub(crate) use self::channel::{Channel, Parked};
pub use self::channel::{
    IntoIter, Iter, Receiver, RecvError, SendError, Sender, TryRecvError, TrySendError, channel,
    unbounded,
};
pub use self::condvar::{Condvar, WaitTimeoutResult};
pub use self::mutex::{Mutex, MutexGuard};
pub use self::rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use self::semaphore::{OwnedPermit, Permit, Semaphore};
pub use self::wait_group::{WaitGroup, WaitGroupMember};
