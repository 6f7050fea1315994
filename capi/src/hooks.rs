//! Switching hooks on and setting them up.

use std::ffi::{CStr, c_char, c_int};
use std::slice;
use std::time::Duration;

use libc::{sockaddr, socklen_t};

use crate::mistake::refuse;

export! {
    ["co_enable_hook_sys", "_Z18co_enable_hook_sysv"]
    fn() -> () { coloop::co_enable_hook_sys() }

    ["co_disable_hook_sys", "_Z19co_disable_hook_sysv"]
    fn() -> () { coloop::co_disable_hook_sys() }

    ["co_is_enable_sys_hook", "_Z21co_is_enable_sys_hookv"]
    fn() -> bool { coloop::co_is_enable_sys_hook() }

    // libco has to be told of each new socket. Here it is the hook and no more.
    ["co_accept", "_Z9co_acceptiP8sockaddrPj"]
    fn(fd: c_int, peer: *mut sockaddr, len: *mut socklen_t) -> c_int { libc::accept(fd, peer, len) }

    ["co_set_env_list", "_Z15co_set_env_listPPKcm"]
    fn(names: *const *const c_char, count: usize) -> () { set_env_list(names, count) }

    ["co_set_default_socket_timeout"]
    fn(millis: c_int) -> () {
        coloop::hook::set_default_socket_timeout(millis.try_into().ok().map(Duration::from_millis))
    }

    // It prints nothing in libco either, and programs may call it for every failed read.
    ["co_log_err", "_Z10co_log_errPKcz"]
    fn(_format: *const c_char) -> () {}
}

/// # Safety
///
/// `names` must be null, or hold `count` pointers that are null or C strings.
unsafe fn set_env_list(names: *const *const c_char, count: usize) {
    if names.is_null() {
        refuse("co_set_env_list", libc::EINVAL, "the list is null");
        return;
    }
    // SAFETY: the caller's promise.
    let names = unsafe { slice::from_raw_parts(names, count) }.iter().filter(|it| !it.is_null());
    // SAFETY: likewise.
    if !coloop::hook::co_set_env_list(names.map(|&name| unsafe { CStr::from_ptr(name) })) {
        refuse("co_set_env_list", libc::EBUSY, "there is a list already, and it stays");
    }
}
