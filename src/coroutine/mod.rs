//! Coroutines: their records, the switch between them, and the queues they park in.
//!
//! Nothing here knows of the event loop. A record only keeps room for whoever parks it.

mod handle;
mod outcome;
mod overflow;
mod prefetch;
mod queue;
mod record;
mod registry;
mod run_queue;
mod slot;
mod spares;
mod switch;

pub use self::handle::{Coroutine, CoroutineRef, ResumeError, co_resume, co_self, co_yield_ct};
pub(crate) use self::outcome::{Options, Outcome, Panic, create, create_borrowing};
pub(crate) use self::queue::WaitQueue;
pub use self::record::Status;
pub(crate) use self::record::{Cause, Driver, Reason, Record};
pub(crate) use self::registry::{live, recycle, shrink};
pub(crate) use self::run_queue::RunQueue;
pub(crate) use self::spares::Spares;
pub(crate) use self::switch::{Running, with_running};
