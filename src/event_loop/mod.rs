//! The event loop of a thread. `docs/architecture.md` draws one turn of it.

mod budget;
mod cancelled;
mod checkpoint;
mod deadlock;
mod descriptor;
mod embed;
mod entered;
#[cfg(feature = "hook")]
mod foreign;
mod host;
mod item;
mod mail;
#[cfg(feature = "hook")]
mod memo;
mod outside;
mod poll;
mod poller;
mod reactor;
mod scheduler;
mod signalled;
mod sleep;
mod source;
mod turn;
mod wait;
mod wakeup;
mod yielding;

pub(crate) use self::budget::Cost;
pub use self::cancelled::Cancelled;
pub(crate) use self::checkpoint::begin_operation;
pub use self::checkpoint::checkpoint;
pub use self::embed::{EventLoop, co_eventloop};
pub(crate) use self::entered::{Entered, in_region, is_cancellable, time_left};
pub use self::item::{Activation, Item};
pub(crate) use self::mail::Inbox;
pub use self::poll::co_poll;
pub(crate) use self::poll::events_now;
pub(crate) use self::scheduler::{Armed, expect_coroutine, has_passed, release, schedule};
pub(crate) use self::signalled::Signalled;
pub use self::sleep::{sleep, sleep_until};
pub(crate) use self::source::{Detached, Operation, Source, timeout_methods};
pub(crate) use self::turn::Turner;
pub(crate) use self::wait::{Cut, Site, Woken, wait, wait_or_abandon};
pub(crate) use self::wakeup::{Wakeup, wait_for_waker, wait_until};
pub(crate) use self::yielding::spend_later;
pub use self::yielding::yield_now;
#[cfg(feature = "hook")]
pub(crate) use self::{
    foreign::{Foreign, last_clock_reading, watch_for_close},
    memo::{Memo, Settings},
    poll::{poll_blocking, wait_for_event},
    scheduler::has_run_out,
    yielding::{is_excused, is_time_to_yield, spend},
};
