//! What hooks remember of a descriptor between two reads. The loop only keeps it, in memory that it
//! has fetched anyway.

use std::time::Duration;

#[derive(Clone, Copy, Default)]
pub(crate) enum Memo {
    #[default]
    Nothing,
    /// The last wait to read was short.
    Brisk,
    /// A blocking socket, as of `stamp`.
    Trusted { stamp: Stamp, settings: Settings },
}

/// Counts of the changes that hooks have seen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp {
    /// Of this number.
    pub(crate) closes: u32,
    /// Of any descriptor, since duplicates share them.
    pub(crate) settings: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) timeout: Option<Duration>,
    pub(crate) is_tcp: bool,
}
