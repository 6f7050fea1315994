//! Tells the user which coroutine overflowed its stack, and what to do about it.

use std::io::{self, Cursor, Write};

use super::switch;
use crate::stack::StackSize;
use crate::sys::fault;

pub(super) fn report_on_this_thread() -> io::Result<()> {
    fault::inspect_faults(abort_if_in_guard)
}

/// Runs in a signal handler.
fn abort_if_in_guard(address: usize) {
    // A resumer still pushes a few words after it has made the other coroutine the running one.
    switch::for_each_running(|record| {
        let size = StackSize::of_reach(record.context.reach.get());
        if !size.guard_below(record.stack_top()).contains(&address) {
            return;
        }
        let mut message = Cursor::new([0; 1024]);
        // The name comes last, since a very long one is cut off.
        _ = writeln!(
            message,
            "\ncoloop: stack overflow: {} KiB were not enough; \
             raise the size with `Builder::stack_size`, or in C `stCoRoutineAttr_t`\n  in {record}",
            size.bytes() / 1024,
        );
        fault::abort_with(&message.get_ref()[..message.position() as usize]);
    });
}
