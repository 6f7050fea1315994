//! Defining a function of the C library, and finding the one that it hides.

use std::ffi::{CStr, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::{process, ptr};

/// Defines each function, and `real::name` for the C library's own. `=> body` serves every call.
/// `if condition => body` serves those that meet the condition, and passes the others on.
///
/// The functions are `C-unwind` so that passing on is a jump, and `pthread_cancel` finds no frame
/// in its way. Nothing of ours may unwind out of them, so a conditional body gets a frame that
/// aborts, and the others must not panic.
macro_rules! hooks {
    ($(
        fn $name:ident $arguments:tt -> $result:ty { $($rule:tt)+ }
    )+) => {
        #[allow(clippy::wildcard_imports, reason = "for the types of the signatures")]
        pub(super) mod real {
            use super::*;

            $(hooks!(@real $name $arguments -> $result);)+

            /// `dlsym` is not safe in a signal handler, so it is called when the program starts.
            #[used]
            #[unsafe(link_section = ".init_array")]
            static FIND_ALL: extern "C" fn() = {
                extern "C" fn find_all() {
                    $($name::NEXT.look_up();)+
                }
                find_all
            };
        }

        $(hooks!(@hook $name $arguments -> $result { $($rule)+ });)+
    };

    (@real $name:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty) => {
        mod $name {
            use crate::hook::interpose::Next;
            pub(super) static NEXT: Next = Next::new(concat!(stringify!($name), "\0"));
        }

        /// # Safety
        ///
        /// As for the C function.
        #[inline(always)]
        #[allow(clippy::too_many_arguments, reason = "the C library has chosen them")]
        pub(in crate::hook) unsafe fn $name($($argument: $type),*) -> $result {
            type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
            // SAFETY: that is its type, and the rest is the caller's promise.
            unsafe {
                let next = std::mem::transmute::<*mut libc::c_void, Function>($name::NEXT.get());
                next($($argument),*)
            }
        }
    };

    (@hook $name:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty {
        if $condition:expr => $body:expr
    }) => {
        hooks!(@hook $name($($argument: $type),*) -> $result { => {
            #[inline(never)]
            #[allow(unused_variables, reason = "the condition may be all that needs one")]
            unsafe extern "C" fn hooked($($argument: $type),*) -> $result {
                // SAFETY: the caller keeps the contract of the C function.
                unsafe { $body }
            }
            if $condition { hooked($($argument),*) } else { real::$name($($argument),*) }
        }});
    };

    (@hook $name:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty { => $body:expr }) => {
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, reason = "some bodies are safe")]
        pub(super) unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the caller keeps the contract of the C function.
            unsafe { $body }
        }
    };
}

/// The definition of a symbol that comes after ours.
pub(super) struct Next {
    address: AtomicPtr<c_void>,
    name: &'static CStr,
}

impl Next {
    pub(super) const fn new(name_with_nul: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name_with_nul.as_bytes()) else { unreachable!() };
        Self { address: AtomicPtr::new(ptr::null_mut()), name }
    }

    /// Another library's constructor may get here before ours has run.
    #[inline(always)]
    pub(super) fn get(&self) -> *mut c_void {
        let address = self.address.load(Relaxed);
        if address.is_null() { self.find() } else { address }
    }

    /// Null for a function that this version of the C library lacks.
    pub(super) fn look_up(&self) -> *mut c_void {
        // SAFETY: the name is a C string.
        let address = unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr()) };
        self.address.store(address, Relaxed);
        address
    }

    #[cold]
    extern "C" fn find(&self) -> *mut c_void {
        let address = self.look_up();
        if address.is_null() {
            // SAFETY: the standard error is not closed meanwhile. Not `write`, which is a hook.
            let stderr = unsafe { std::os::fd::BorrowedFd::borrow_raw(libc::STDERR_FILENO) };
            let advice = b": link the C library dynamically, and after coloop\n";
            for part in [b"coloop: cannot find the real ", self.name.to_bytes(), advice] {
                _ = rustix::io::write(stderr, part);
            }
            process::abort();
        }
        address
    }
}
