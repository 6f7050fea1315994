//! The protocols between threads. Nothing here knows of coroutines or of the event loop: whoever
//! waits is a [`Waker`](std::task::Waker) or a [`Bell`].
//!
//! `tests/loom` compiles the doorbell, the mailbox, the flag, the listener, the queue and the
//! promise against loom, so those import only from each other and from `primitives`.

mod doorbell;
mod flag;
mod listener;
mod mailbox;
mod parker;
mod pool;
mod primitives;
mod promise;
mod queue;
mod signal;
mod spinner;

pub(crate) use self::doorbell::{Bell, Doorbell, Rung};
pub(crate) use self::flag::Flag;
pub(crate) use self::listener::{Condition, Listener, wake};
pub(crate) use self::mailbox::Mailbox;
pub(crate) use self::parker::Parker;
pub(crate) use self::pool::Pool;
pub(crate) use self::promise::Promise;
pub(crate) use self::queue::{HasMessage, HasRoom, Queue, Refusal};
pub(crate) use self::signal::Action;
pub(crate) use self::spinner::Spinner;
