//! The event loop of a thread. `docs/architecture.md` draws one turn of it.

mod budget;
mod embed;
mod item;
mod poll;
mod reactor;
mod scheduler;
mod sleep;
mod source;
mod turn;
mod wait;
mod yielding;

pub use self::embed::{EventLoop, co_eventloop};
pub use self::item::{Activation, Item};
pub use self::poll::co_poll;
pub(crate) use self::scheduler::{cancel, release, schedule};
pub use self::sleep::sleep;
pub(crate) use self::source::{Operation, Source};
pub(crate) use self::turn::Turner;
pub use self::wait::Cancelled;
pub(crate) use self::wait::{Site, wait};
pub use self::yielding::yield_now;
