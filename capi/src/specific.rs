//! The values that a coroutine has under pthread keys.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use libc::pthread_key_t;

use crate::mistake::refuse;

export! {
    ["co_owning_key_create"]
    fn(key: *mut pthread_key_t) -> c_int { create_owning_key(key) }
}

/// `PTHREAD_KEYS_MAX`.
const KEYS: usize = 1024;

/// Whether the values of a key are from `malloc`, and are ours to free.
static IS_OWNING: [AtomicBool; KEYS] = [const { AtomicBool::new(false) }; KEYS];

#[derive(Default)]
pub(crate) struct Specifics(RefCell<Vec<*mut c_void>>);

impl Specifics {
    /// A signal handler that interrupts `set` finds nothing.
    pub(crate) fn get(&self, key: pthread_key_t) -> *mut c_void {
        self.0.try_borrow().ok().and_then(|it| it.get(key as usize).copied()).unwrap_or_default()
    }

    pub(crate) fn set(&self, key: pthread_key_t, value: *const c_void) -> c_int {
        let (mut values, key) = (self.0.borrow_mut(), key as usize);
        if key >= KEYS {
            return refuse(
                "co_setspecific",
                libc::EINVAL,
                "the key is not from pthread_key_create",
            );
        }
        if key >= values.len() {
            values.resize(key + 1, ptr::null_mut());
        }
        values[key] = value.cast_mut();
        0
    }
}

impl Drop for Specifics {
    fn drop(&mut self) {
        let values = self.0.get_mut().iter().zip(&IS_OWNING);
        for (&value, _) in values.filter(|(_, is_owning)| is_owning.load(Relaxed)) {
            // SAFETY: the contract of `co_owning_key_create`.
            unsafe { libc::free(value) };
        }
    }
}

/// # Safety
///
/// `key` must be null or writable.
unsafe fn create_owning_key(key: *mut pthread_key_t) -> c_int {
    if key.is_null() {
        return refuse("co_owning_key_create", libc::EINVAL, "the place for the key is null");
    }
    // SAFETY: the caller's promise.
    unsafe {
        let code = libc::pthread_key_create(key, Some(libc::free));
        if code != 0 {
            return refuse("co_owning_key_create", code, "all PTHREAD_KEYS_MAX keys are in use");
        }
        IS_OWNING[*key as usize].store(true, Relaxed);
    }
    0
}
