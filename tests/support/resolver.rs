//! The resolver of `slow_resolver.h`, for Rust.

use std::ffi::{CString, c_int, c_void};
use std::mem::transmute;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::LazyLock;

use super::programs::{built, shared_library};

pub fn build() -> PathBuf {
    shared_library("tests/support/slow_resolver.c", built("libnss_slow.so.2"))
}

#[derive(Clone, Copy)]
pub struct SlowResolver(extern "C" fn(c_int));

impl SlowResolver {
    /// For the whole process.
    pub fn install() -> Self {
        static INSTALLED: LazyLock<SlowResolver> = LazyLock::new(|| {
            let path = build().into_os_string().into_vec();
            // SAFETY: the header gives the two functions these types.
            unsafe {
                let library = libc::dlopen(CString::new(path).unwrap().as_ptr(), libc::RTLD_NOW);
                let [install, answer] = [c"use_slow_resolver", c"answer_slow_lookups"]
                    .map(|name| libc::dlsym(library, name.as_ptr()));
                transmute::<*mut c_void, extern "C" fn()>(install)();
                SlowResolver(transmute::<*mut c_void, extern "C" fn(c_int)>(answer))
            }
        });
        *INSTALLED
    }

    /// Lets `count` lookups of "slow.test" end, now or when they come.
    pub fn answer(self, count: c_int) {
        self.0(count);
    }
}
