//! `clsCoMutex`. Its two fields are part of libco's binary interface.

use std::ffi::c_int;
use std::{process, ptr};

use coloop::hook::from_c;
use coloop::sync::Semaphore;

use crate::mistake::refuse;
use crate::one_thread::OneThread;

type Lock = OneThread<Semaphore>;

#[repr(C)]
struct Mutex {
    lock: *const Lock,
    unused: c_int,
}

export! {
    ["_ZN10clsCoMutexC1Ev", "_ZN10clsCoMutexC2Ev"]
    fn(this: *mut Mutex) -> () { this.write(Mutex { lock: Lock::allocate(Semaphore::new(1)), unused: 0 }) }

    ["_ZN10clsCoMutexD1Ev", "_ZN10clsCoMutexD2Ev"]
    fn(this: *mut Mutex) -> () { destroy(std::mem::replace(&mut (*this).lock, ptr::null())) }

    ["_ZN10clsCoMutex6CoLockEv"]
    fn(this: *mut Mutex) -> () { lock((*this).lock) }

    ["_ZN10clsCoMutex8CoUnLockEv"]
    fn(this: *mut Mutex) -> () { unlock((*this).lock) }
}

/// # Safety
///
/// As for `OneThread::claim`, and it must not be used again.
unsafe fn destroy(lock: *const Lock) {
    // SAFETY: the caller's promise. Any waiters have counts of their own.
    unsafe { _ = Lock::claim(lock, "~clsCoMutex").map(|lock| lock.free()) };
}

/// # Safety
///
/// As for `OneThread::claim`.
unsafe fn lock(lock: *const Lock) {
    let is_locked = from_c(|| {
        // SAFETY: the caller's promise.
        let Ok(lock) = (unsafe { Lock::claim(lock, "clsCoMutex::CoLock") }) else { return false };
        // A lock that is free must not make way for others, as `acquire` may.
        let permit = lock.value.try_acquire().or_else(|| lock.value.acquire().ok());
        permit.map(|permit| permit.forget()).is_some()
    });
    if !is_locked.unwrap_or(false) {
        refuse("clsCoMutex::CoLock", 0, "it can neither take the lock nor return without it");
        process::abort();
    }
}

/// # Safety
///
/// As for `OneThread::claim`.
unsafe fn unlock(lock: *const Lock) {
    // SAFETY: the caller's promise.
    let Ok(lock) = (unsafe { Lock::claim(lock, "clsCoMutex::CoUnLock") }) else { return };
    match lock.value.available_permits() {
        0 => lock.value.add_permits(1),
        _ => _ = refuse("clsCoMutex::CoUnLock", libc::EPERM, "it is not locked"),
    }
}
