//! A `SIGSEGV` handler that lets one function look at each fault first, and then passes it on.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::OnceLock;
use std::{io, ptr};

use nix::errno::Errno;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};

use super::memory::{Mapping, page_size};
use super::thread_state::ExitHook;

const SIGNAL_STACK_SIZE: usize = 64 * 1024;
const NO_SIGNAL_STACK: libc::stack_t =
    libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };

static INSPECT: OnceLock<fn(usize)> = OnceLock::new();
static PREVIOUS: OnceLock<Result<SigAction, Errno>> = OnceLock::new();
static ON_EXIT: ExitHook = ExitHook::new(remove_signal_stack);

thread_local! {
    static SIGNAL_STACK: ManuallyDrop<Cell<Option<Mapping>>> =
        const { ManuallyDrop::new(Cell::new(None)) };
}

/// Has `inspect` called with the address of each fault, even if this thread's stack is full.
/// It must be async-signal-safe. The first function given serves the whole process.
pub(crate) fn inspect_faults(inspect: fn(usize)) -> io::Result<()> {
    INSPECT.get_or_init(|| inspect);
    let action =
        SigAction::new(SigHandler::SigAction(on_fault), SaFlags::SA_ONSTACK, SigSet::empty());
    // SAFETY: `on_fault` is async-signal-safe.
    (*PREVIOUS.get_or_init(|| unsafe { sigaction(Signal::SIGSEGV, &action) }))?;
    ensure_signal_stack()
}

/// Writes to standard error without locking or allocating, and aborts.
pub(crate) fn abort_with(message: &[u8]) -> ! {
    // SAFETY: `message` is readable.
    unsafe { libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len()) };
    std::process::abort()
}

extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `info`.
    let details = unsafe { &*info };
    let is_fault = details.si_code > 0;
    if is_fault && let Some(inspect) = INSPECT.get() {
        // SAFETY: a fault, unlike a signal sent with `kill`, has an address.
        inspect(unsafe { details.si_addr() }.addr());
    }
    // Another thread is still installing the handler. Returning repeats the fault.
    let Some(Ok(previous)) = PREVIOUS.get() else { return };
    if previous.flags().contains(SaFlags::SA_RESETHAND) {
        restore_default();
    }
    match previous.handler() {
        SigHandler::SigAction(handler) => handler(signal, info, context),
        SigHandler::Handler(handler) => handler(signal),
        SigHandler::SigIgn if !is_fault => {}
        SigHandler::SigDfl | SigHandler::SigIgn => {
            restore_default();
            _ = raise(Signal::SIGSEGV);
        }
    }
}

fn restore_default() {
    let action = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
    // SAFETY: the default disposition runs no code.
    _ = unsafe { sigaction(Signal::SIGSEGV, &action) };
}

/// std gives its threads a signal stack. Threads that C code starts have none.
fn ensure_signal_stack() -> io::Result<()> {
    let mut current = NO_SIGNAL_STACK;
    // SAFETY: this only writes to `current`.
    Errno::result(unsafe { libc::sigaltstack(ptr::null(), &mut current) })?;
    if current.ss_flags & libc::SS_DISABLE == 0 {
        return Ok(());
    }
    ON_EXIT.arm()?;
    let mapping = Mapping::new(page_size() + SIGNAL_STACK_SIZE)?;
    mapping.guard(0..page_size())?;
    let stack = libc::stack_t {
        ss_sp: ptr::with_exposed_provenance_mut(mapping.start() + page_size()),
        ss_flags: 0,
        ss_size: SIGNAL_STACK_SIZE,
    };
    // SAFETY: the mapping lives until `remove_signal_stack` has disabled it.
    Errno::result(unsafe { libc::sigaltstack(&stack, ptr::null_mut()) })?;
    SIGNAL_STACK.with(|slot| slot.set(Some(mapping)));
    Ok(())
}

fn remove_signal_stack() {
    // SAFETY: disabling the signal stack touches no memory.
    if unsafe { libc::sigaltstack(&NO_SIGNAL_STACK, ptr::null_mut()) } == 0 {
        SIGNAL_STACK.with(|slot| slot.set(None));
    }
}
