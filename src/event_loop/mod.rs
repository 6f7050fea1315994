//! The event loop of a thread. `docs/architecture.md` draws one turn of it.

mod budget;
mod cancelled;
mod checkpoint;
mod deadlock;
mod embed;
mod entered;
mod item;
mod outside;
mod poll;
mod reactor;
mod scheduler;
mod sleep;
mod source;
mod turn;
mod wait;
mod yielding;

pub(crate) use self::budget::Cost;
pub use self::cancelled::Cancelled;
pub(crate) use self::checkpoint::begin_operation;
pub use self::checkpoint::checkpoint;
pub use self::embed::{EventLoop, co_eventloop};
pub(crate) use self::entered::{Entered, in_region, is_cancellable};
pub use self::item::{Activation, Item};
pub use self::poll::co_poll;
pub(crate) use self::poll::poll_now;
pub(crate) use self::scheduler::{Armed, expect_coroutine, has_passed, release, schedule};
pub use self::sleep::{sleep, sleep_until};
pub(crate) use self::source::{Operation, Source};
pub(crate) use self::turn::Turner;
pub(crate) use self::wait::{Cut, Site, Woken, wait, wait_or_abandon};
pub(crate) use self::yielding::spend_later;
pub use self::yielding::yield_now;
