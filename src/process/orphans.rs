//! Reaping the children that nobody waits for.

use std::sync::{Mutex, PoisonError};
use std::{mem, thread};

use rustix::io::retry_on_intr;
use rustix::process::{Pid, WaitOptions, waitpid};

use crate::sys::fork::PerProcess;

/// Those for which no thread could be started.
static UNATTENDED: PerProcess<Mutex<Vec<Pid>>> = PerProcess::new();

/// Has `orphan`, if there is one, reaped when it ends, and sees to those left from earlier calls.
///
/// It takes a thread, since the caller's loop may end first.
pub(super) fn attend(orphan: Option<Pid>) {
    let mut unattended = UNATTENDED.get().lock().unwrap_or_else(PoisonError::into_inner);
    for pid in mem::take(&mut *unattended).into_iter().chain(orphan) {
        if matches!(waitpid(Some(pid), WaitOptions::NOHANG), Ok(None)) {
            let reaper = thread::Builder::new().name("coloop-reaper".into()).stack_size(64 << 10);
            let reap = move || retry_on_intr(|| waitpid(Some(pid), WaitOptions::empty()));
            unattended.extend(reaper.spawn(reap).err().map(|_| pid));
        }
    }
}
