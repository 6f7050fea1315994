//! The runtime's thread-locals, and their clean-up when a thread ends.
//!
//! They have no destructors, so that reaching them costs nothing and can never fail. Exit hooks
//! empty them instead. Those are pthread key destructors, which run after Rust's thread-local
//! destructors (which may still use the runtime) and do not run in `exit` (which may be called on a
//! coroutine's stack).
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::OnceLock;
use std::thread::LocalKey;
use std::{io, ptr};

use nix::errno::Errno;

use super::limits;

/// [`LocalKey::with`], but always inlined. That one often is not, and then costs several times as
/// much as the work of a hot path.
#[inline(always)]
pub(crate) fn with<T, R>(key: &'static LocalKey<ManuallyDrop<T>>, f: impl FnOnce(&T) -> R) -> R {
    let state = key.try_with(ptr::from_ref).expect("it has no destructor");
    // SAFETY: without a destructor it is valid for as long as the thread runs, and so `f` does.
    f(unsafe { &*state })
}

thread_local! {
    static IS_EXITING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread's exit hooks have begun, and so its other thread-locals are gone.
pub(crate) fn is_exiting() -> bool {
    IS_EXITING.get()
}

/// A function to call at the end of each thread that arms it. Hooks run in no set order, so one
/// that finds something still in use may arm itself again, for up to three more rounds.
pub(crate) struct ExitHook {
    key: OnceLock<Result<libc::pthread_key_t, Errno>>,
    clean_up: fn(),
}

impl ExitHook {
    pub(crate) const fn new(clean_up: fn()) -> Self {
        Self { key: OnceLock::new(), clean_up }
    }

    /// Has the hook run when the calling thread ends: once, however often it was armed.
    pub(crate) fn arm(&'static self) -> io::Result<()> {
        let key = self.key.get_or_init(create_key).map_err(|errno| {
            limits::reached("the process has used all PTHREAD_KEYS_MAX thread keys", errno)
        })?;
        // SAFETY: the key is never deleted, and `run_hook` expects exactly this value.
        match unsafe { libc::pthread_setspecific(key, ptr::from_ref(self).cast()) } {
            0 => Ok(()),
            code => Err(io::Error::from_raw_os_error(code)),
        }
    }
}

fn create_key() -> Result<libc::pthread_key_t, Errno> {
    let mut key = 0;
    // SAFETY: `key` is writable.
    match unsafe { libc::pthread_key_create(&mut key, Some(run_hook)) } {
        0 => Ok(key),
        code => Err(Errno::from_raw(code)),
    }
}

unsafe extern "C" fn run_hook(hook: *mut c_void) {
    // SAFETY: only `arm` sets the key, to a `&'static ExitHook`.
    let hook = unsafe { &*hook.cast::<ExitHook>() };
    IS_EXITING.set(true);
    (hook.clean_up)();
}
