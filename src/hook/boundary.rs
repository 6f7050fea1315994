//! Where C code calls Rust code that may switch coroutines.

use std::arch::global_asm;
use std::cell::Cell;
use std::ffi::{c_int, c_uint, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::{hint, ptr, thread};

use crate::coroutine::{Panic, is_release, with_running};

/// Calls `f`, which may wait or resume a coroutine, on behalf of C or C++ code.
///
/// The caller keeps its `errno` and the exceptions that it is handling, which otherwise belong to
/// the thread. And nothing unwinds into it: a panic in `f` is returned, as by
/// [`catch_unwind`](std::panic::catch_unwind), and so is the unwind of a coroutine that is dropped.
/// One that is [discarded](crate::Coroutine::discard) ends here.
///
/// # Errors
///
/// If `f` is unwound.
#[inline(always)]
pub fn from_c<T>(f: impl FnOnce() -> T) -> thread::Result<T> {
    let places = Places::of_this_thread();
    // SAFETY: both places live as long as the thread, and a coroutine stays on its thread.
    let (errno, exceptions) = unsafe { (&*places.errno, &*places.exceptions) };
    let own_errno = errno.get();
    let own_exceptions = exceptions.get().is_any().then(|| {
        hint::cold_path();
        exceptions.replace(Exceptions::NONE)
    });
    let result = panic::catch_unwind(AssertUnwindSafe(f)).map_err(stop_if_discarded);
    // Everyone who ran meanwhile has left none behind.
    if let Some(own_exceptions) = own_exceptions {
        hint::cold_path();
        exceptions.set(own_exceptions);
    }
    errno.set(own_errno);
    result
}

/// The payload of a release owns no memory.
#[cold]
fn stop_if_discarded(panic: Panic) -> Panic {
    if is_release(&*panic) {
        with_running(|running| running.map(|me| me.stop_if_discarded()));
    }
    panic
}

/// `__cxa_eh_globals` of the Itanium C++ ABI.
#[derive(Clone, Copy)]
#[repr(C)]
struct Exceptions {
    caught: *mut c_void,
    in_flight: c_uint,
}

impl Exceptions {
    const NONE: Self = Self { caught: ptr::null_mut(), in_flight: 0 };

    #[inline(always)]
    fn is_any(self) -> bool {
        self.caught.addr() | self.in_flight as usize != 0
    }
}

// A weak reference, so that a program without C++ needs no C++ library. Rust has no stable way to
// write one.
global_asm!(
    ".weak __cxa_get_globals",
    ".globl coloop_cxa_get_globals",
    ".hidden coloop_cxa_get_globals",
    ".pushsection .data.rel.ro.coloop_cxa_get_globals, \"aw\"",
    ".balign 8",
    "coloop_cxa_get_globals: .quad __cxa_get_globals",
    ".popsection",
);

// SAFETY: it is defined above, with this type, and never changes once the program runs.
unsafe extern "C" {
    #[link_name = "coloop_cxa_get_globals"]
    safe static GET_EXCEPTIONS: Option<extern "C" fn() -> *const Cell<Exceptions>>;
}

/// Kept, since asking the two libraries takes as long as a switch.
#[derive(Clone, Copy)]
struct Places {
    errno: *const Cell<c_int>,
    exceptions: *const Cell<Exceptions>,
}

thread_local! {
    static PLACES: Cell<Places> =
        const { Cell::new(Places { errno: ptr::null(), exceptions: ptr::null() }) };
    static WITHOUT_CXX: Cell<Exceptions> = const { Cell::new(Exceptions::NONE) };
}

impl Places {
    #[inline(always)]
    fn of_this_thread() -> Self {
        let places = PLACES.get();
        if places.errno.is_null() { Self::find() } else { places }
    }

    #[cold]
    fn find() -> Self {
        // SAFETY: it only returns an address.
        let errno = unsafe { libc::__errno_location() }.cast_const().cast();
        let exceptions = GET_EXCEPTIONS.map_or(WITHOUT_CXX.with(ptr::from_ref), |get| get());
        PLACES.set(Self { errno, exceptions });
        PLACES.get()
    }
}
