//! What hooks remember of a descriptor between two waits for input. The loop only keeps it, in
//! memory that it has fetched anyway.

use std::time::Duration;

use crate::time::Moment;

#[derive(Clone, Copy, Default)]
pub(crate) enum Memo {
    #[default]
    Nothing,
    /// The last wait to read was short.
    Brisk,
    /// It was registered for edges at this count of closes.
    Watched(u32),
    /// Likewise, and it is a blocking socket.
    Trusted(Settings),
}

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    /// The counts of closes and of other changes at which the rest was true.
    pub(crate) closes: u32,
    pub(crate) changes: u32,
    pub(crate) good_until: Moment,
    pub(crate) timeout: Option<Duration>,
    pub(crate) is_tcp: bool,
}
