//! Knowing when a signal handler runs. Each one is installed behind a function that tells the gate.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::{mem, ptr};

use libc::{SIG_ERR, sighandler_t};

use super::gate::set_in_signal_handler;

hooks! {
    fn sigaction(number: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
        => set_action(number, new, old)
    }
    fn signal(number: c_int, handler: sighandler_t) -> sighandler_t {
        => set_handler(number, handler, Kind::Plain, |it| real::signal(number, it))
    }
    fn bsd_signal(number: c_int, handler: sighandler_t) -> sighandler_t {
        => set_handler(number, handler, Kind::Plain, |it| real::bsd_signal(number, it))
    }
    fn sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t {
        => set_handler(number, handler, Kind::Plain, |it| real::sysv_signal(number, it))
    }
    fn __sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t {
        => set_handler(number, handler, Kind::Plain, |it| real::__sysv_signal(number, it))
    }
    fn sigset(number: c_int, handler: sighandler_t) -> sighandler_t {
        => set_handler(number, handler, Kind::Plain, |it| real::sigset(number, it))
    }

    // The other way out of a handler.
    fn siglongjmp(to: *mut c_void, value: c_int) -> ! {
        => { set_in_signal_handler(false); real::siglongjmp(to, value) }
    }
    fn longjmp(to: *mut c_void, value: c_int) -> ! {
        => { set_in_signal_handler(false); real::longjmp(to, value) }
    }
    fn _longjmp(to: *mut c_void, value: c_int) -> ! {
        => { set_in_signal_handler(false); real::_longjmp(to, value) }
    }
    fn __longjmp_chk(to: *mut c_void, value: c_int) -> ! {
        => { set_in_signal_handler(false); real::__longjmp_chk(to, value) }
    }
}

/// A handler that takes only the number ignores the registers of the other two.
type Handler = unsafe extern "C-unwind" fn(c_int, *mut c_void, *mut c_void);

/// Each has a wrapper and a table of its own. So a signal that comes while one kind replaces the
/// other never gives a handler details that the kernel has not filled in.
#[derive(Clone, Copy)]
enum Kind {
    Plain,
    Detailed,
}

/// The last of the numbers that are not functions: `SIG_DFL`, `SIG_IGN` and this.
const SIG_HOLD: sighandler_t = 2;

static WRAPPERS: [Handler; 2] = [wrapper::<0>, wrapper::<1>];
/// The program's handlers, by signal and by kind.
static HANDLERS: [[AtomicUsize; 2]; 65] = [const { [const { AtomicUsize::new(0) }; 2] }; 65];

/// It has no destructor to run, since the handler may leave by `longjmp`.
unsafe extern "C-unwind" fn wrapper<const KIND: usize>(
    number: c_int,
    details: *mut c_void,
    context: *mut c_void,
) {
    let address = HANDLERS[number as usize][KIND].load(Acquire);
    let was_inside = set_in_signal_handler(true);
    // SAFETY: the program's handler was stored before this wrapper was installed.
    unsafe {
        let handler: Handler = mem::transmute(ptr::with_exposed_provenance::<()>(address));
        handler(number, details, context);
    }
    set_in_signal_handler(was_inside);
}

/// Has `install` put a wrapper in the place of `handler`, and returns the handler that it found
/// there, unwrapped. `install` returns `SIG_ERR` only for a signal that cannot be caught.
fn set_handler(
    number: c_int,
    handler: sighandler_t,
    kind: Kind,
    install: impl FnOnce(sighandler_t) -> sighandler_t,
) -> sighandler_t {
    let Some(slots) = HANDLERS.get(number as usize) else { return install(handler) };
    let kind_of = |address| WRAPPERS.iter().position(|&it| it as sighandler_t == address);
    let mut before = slots.each_ref().map(|slot| slot.load(Acquire));
    let found = if handler <= SIG_HOLD || handler == SIG_ERR || kind_of(handler).is_some() {
        install(handler)
    } else {
        before[kind as usize] = slots[kind as usize].swap(handler, AcqRel);
        install(WRAPPERS[kind as usize] as sighandler_t)
    };
    kind_of(found).map_or(found, |kind| before[kind])
}

/// # Safety
///
/// As for `sigaction`.
unsafe fn set_action(
    number: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the caller's promise. `new` is copied first, since it may be `old`.
    unsafe {
        let mut new = new.as_ref().copied();
        let is_detailed = new.is_some_and(|it| it.sa_flags & libc::SA_SIGINFO != 0);
        let kind = if is_detailed { Kind::Detailed } else { Kind::Plain };
        let mut result = 0;
        let found = set_handler(number, new.map_or(0, |it| it.sa_sigaction), kind, |handler| {
            new.iter_mut().for_each(|new| new.sa_sigaction = handler);
            result = real::sigaction(number, new.as_ref().map_or(ptr::null(), ptr::from_ref), old);
            if result == 0 && !old.is_null() { (*old).sa_sigaction } else { SIG_ERR }
        });
        if found != SIG_ERR {
            (*old).sa_sigaction = found;
        }
        result
    }
}
