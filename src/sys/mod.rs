//! Safe wrappers for what the runtime needs from Linux. Nothing here knows of coroutines.

#[cfg(feature = "hook")]
pub(crate) mod closes;
pub(crate) mod cpu;
pub(crate) mod epoll;
pub(crate) mod eventfd;
pub(crate) mod fault;
pub(crate) mod fork;
pub(crate) mod limits;
pub(crate) mod memory;
pub(crate) mod poll;
pub(crate) mod process;
mod renewable;
pub(crate) mod socket;
pub(crate) mod thread_state;
