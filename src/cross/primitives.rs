//! What the protocols are built from. `tests/loom` puts loom's versions in its place.

pub(super) use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
pub(super) use std::sync::{Mutex, MutexGuard};

pub(super) use crate::sys::cpu::prefetch_for_writing;
pub(super) use crate::sys::fork::{Generation, PerProcess, Residence};
