//! `select` and `pselect`.

use std::cell::Cell;
use std::ffi::{c_int, c_ulong};
use std::time::{Duration, Instant};
use std::{fs, ptr, slice};

use libc::{fd_set, sigset_t, timespec, timeval};

use super::call::{enter, report};
use super::gate::is_open;
use super::multiplex::{NO_TIME, may_wait, multiplex};
use super::query;
use super::sleep::duration_of;
use crate::sys::poll::{Events, PollFd};

hooks! {
    fn select(
        count: c_int, read: *mut fd_set, write: *mut fd_set, except: *mut fd_set,
        limit: *mut timeval,
    ) -> c_int {
        if is_open() && count >= 0 && limit.as_ref().is_none_or(is_positive)
            => select_counting_down(count, [read, write, except], limit.as_mut())
    }
    fn pselect(
        count: c_int, read: *mut fd_set, write: *mut fd_set, except: *mut fd_set,
        limit: *const timespec, mask: *const sigset_t,
    ) -> c_int {
        if is_open() && count >= 0 && may_wait(limit.as_ref()) => {
            let limit = limit.as_ref().and_then(duration_of);
            select_in(count, [read, write, except], limit, mask.as_ref())
        }
    }
}

const BITS: usize = c_ulong::BITS as usize;

fn is_positive(limit: &timeval) -> bool {
    limit.tv_sec >= 0 && limit.tv_usec >= 0 && (limit.tv_sec, limit.tv_usec) != (0, 0)
}

/// Linux leaves the time that is left in `limit`.
///
/// # Safety
///
/// As for `select`.
unsafe fn select_counting_down(
    count: c_int,
    sets: [*mut fd_set; 3],
    limit: Option<&mut timeval>,
) -> c_int {
    let time = limit.as_ref().map(|it| {
        Duration::from_secs(it.tv_sec as u64)
            .saturating_add(Duration::from_micros(it.tv_usec as u64))
    });
    let start = Instant::now();
    // SAFETY: the caller's promise.
    let result = unsafe { select_in(count, sets, time, None) };
    if let (Some(limit), Some(left)) = (limit, time.map(|it| it.saturating_sub(start.elapsed()))) {
        *limit = timeval { tv_sec: left.as_secs() as i64, tv_usec: left.subsec_micros().into() };
    }
    result
}

/// # Safety
///
/// As for `pselect`.
unsafe fn select_in(
    count: c_int,
    sets: [*mut fd_set; 3],
    limit: Option<Duration>,
    mask: Option<&sigset_t>,
) -> c_int {
    let count = within_table(count as usize);
    // Cells, since the kernel writes to them, and one set may be given twice.
    let words = sets.map(|set| match set.is_null() {
        true => &[],
        // SAFETY: the caller's promise.
        false => unsafe {
            slice::from_raw_parts(set.cast::<Cell<c_ulong>>(), count.div_ceil(BITS))
        },
    });
    let has_socket = || entries(words, count).any(|entry| query::is_socket(entry.fd));
    report(enter(has_socket, |call| {
        let all = || words.iter().copied().flatten();
        let asked: Vec<c_ulong> = all().map(Cell::get).collect();
        let look = || {
            let [read, write, except] = sets;
            // SAFETY: the caller's promise.
            let found = unsafe {
                real::pselect(count as c_int, read, write, except, &NO_TIME, ptr::null())
            };
            if found == 0 {
                all().zip(&asked).for_each(|(word, &asked)| word.set(asked));
            }
            found
        };
        let found = multiplex(call, || entries(words, count).collect(), limit, mask, look)?;
        if found == 0 {
            all().for_each(|word| word.set(0));
        }
        Ok(found)
    }))
}

fn entries(words: [&[Cell<c_ulong>]; 3], count: usize) -> impl Iterator<Item = PollFd> {
    (0..count).filter_map(move |fd| {
        let has = |set: &[Cell<c_ulong>]| {
            set.get(fd / BITS).is_some_and(|it| it.get() >> (fd % BITS) & 1 == 1)
        };
        let asked = words.into_iter().zip([Events::IN, Events::OUT, Events::PRI]);
        let events: Events = asked.filter(|(set, _)| has(set)).map(|(_, events)| events).collect();
        (!events.is_empty()).then(|| PollFd::from_raw(fd as c_int, events))
    })
}

/// The kernel reads no further than its table of descriptors goes. Programs that pass
/// `getdtablesize()` with sets of the usual size rely on that.
fn within_table(count: usize) -> usize {
    if count <= libc::FD_SETSIZE {
        return count;
    }
    let status = fs::read_to_string("/proc/thread-self/status").unwrap_or_default();
    let size = status.lines().find_map(|line| line.strip_prefix("FDSize:")?.trim().parse().ok());
    count.min(size.unwrap_or(count))
}
