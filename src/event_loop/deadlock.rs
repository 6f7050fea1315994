//! The report of a loop in which nothing can ever happen again.

use std::collections::HashMap;
use std::io;
use std::rc::Rc;

use crate::coroutine::{self, Reason, Record, Status};

const MOST_LISTED: usize = 32;

pub(super) fn report() -> io::Error {
    let mut records = coroutine::live();
    // That is the thread, when it turns the loop in a region and not in a wait.
    records.retain(|record| record.status() != Status::Running);
    let awaited_by: HashMap<*const Record, &Rc<Record>> = records
        .iter()
        .filter_map(|record| Some((record.joiners.first_address()?, record)))
        .collect();
    let describe = |record: &Rc<Record>| {
        let place = record.waits_at.get();
        match (record.status(), record.reason.get(), awaited_by.get(&Rc::as_ptr(record))) {
            (Status::Suspended, ..) => format!("{record} waits for co_resume"),
            (_, Reason::Join, Some(task)) => format!("{record} waits at {place} to join {task}"),
            (_, reason, _) => format!("{record} waits at {place} {reason}"),
        }
    };

    let mut lines = vec!["deadlock: every coroutine waits for something that cannot happen".into()];
    lines.extend(records.iter().take(MOST_LISTED).map(describe));
    if records.len() > MOST_LISTED {
        lines.push(format!("and {} more", records.len() - MOST_LISTED));
    }
    io::Error::new(io::ErrorKind::Deadlock, lines.join("\n  "))
}
