//! Coroutines: their records, the switch between them, the queues they stand in, and cancellation.
//!
//! Nothing here knows of the event loop. A record only keeps room for whoever parks it.

mod context;
mod family;
mod handle;
mod lifecycle;
mod locals;
mod outcome;
mod overflow;
mod places;
mod prefetch;
mod queue;
mod record;
mod region;
mod registry;
pub(crate) mod run_queue;
mod running;
mod shared;
mod slot;
mod spares;
mod switch;
mod vacancies;

pub(crate) use self::family::Family;
pub use self::handle::{Coroutine, CoroutineRef, ResumeError, co_resume, co_self, co_yield_ct};
pub(crate) use self::locals::Locals;
pub(crate) use self::outcome::{
    Options, Outcome, Panic, StackChoice, create, create_borrowing, create_unchecked, discard,
};
pub(crate) use self::places::{AnyOf, Place, Queues};
pub(crate) use self::queue::{Token, WaitQueue};
pub use self::record::Status;
pub(crate) use self::record::{Cause, Driver, Reason, Record};
pub(crate) use self::region::Region;
pub(crate) use self::registry::{has_surplus, live, shrink, thread_record};
pub(crate) use self::running::{Running, is_release, may_suspend, outlast, with_running};
pub(crate) use self::shared::SharedStack;
pub(crate) use self::spares::Spares;
pub(crate) use self::switch::OnThreadStack;
