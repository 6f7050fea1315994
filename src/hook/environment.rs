//! Environment variables that each hooked coroutine has for itself.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr;
use std::sync::OnceLock;

use super::gate::is_open;
use crate::task::CoroutineLocal;

hooks! {
    fn getenv(name: *const c_char) -> *mut c_char {
        if index_of(name).is_some()
            => with_value(name, |it| it.as_deref().map_or(ptr::null(), CStr::as_ptr)).cast_mut()
    }
    fn setenv(name: *const c_char, value: *const c_char, overwrites: c_int) -> c_int {
        if index_of(name).is_some() => with_value(name, |it| {
            if overwrites != 0 || it.is_none() {
                *it = (!value.is_null()).then(|| CStr::from_ptr(value).into());
            }
            0
        })
    }
    fn unsetenv(name: *const c_char) -> c_int {
        if index_of(name).is_some() => with_value(name, |it| { *it = None; 0 })
    }
}

/// Sorted.
static NAMES: OnceLock<Vec<CString>> = OnceLock::new();
/// In the order of the names.
static VALUES: CoroutineLocal<RefCell<Vec<Option<CString>>>> =
    CoroutineLocal::new(|| RefCell::new(vec![None; NAMES.get().map_or(0, Vec::len)]));

/// Gives each hooked coroutine its own values of the environment variables `names`, for CGI code
/// that passes a request in them. They start unset. `getenv`, `setenv` and `unsetenv` see them, and
/// so do std's `var`, `set_var` and `remove_var`; `environ` and child processes do not.
///
/// Only the first call in a process has an effect. Returns whether this was it.
pub fn co_set_env_list(names: impl IntoIterator<Item = impl Into<CString>>) -> bool {
    let mut names: Vec<CString> = names.into_iter().map(Into::into).collect();
    names.retain(|name| !name.is_empty());
    names.sort();
    NAMES.set(names).is_ok()
}

/// `None` unless the caller has its own value of `name`.
///
/// # Safety
///
/// `name` must be null or a C string.
#[inline(always)]
unsafe fn index_of(name: *const c_char) -> Option<usize> {
    let names = NAMES.get().filter(|_| is_open() && !name.is_null())?;
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) };
    names.binary_search_by(|it| it.as_c_str().cmp(name)).ok().filter(|_| !VALUES.is_dropped())
}

/// # Safety
///
/// `name` must be a C string that has an index.
unsafe fn with_value<T>(name: *const c_char, f: impl FnOnce(&mut Option<CString>) -> T) -> T {
    // SAFETY: the caller's promise.
    let index = unsafe { index_of(name) }.expect("the name is listed");
    VALUES.with(|values| f(&mut values.borrow_mut()[index]))
}
