//! `clsCoMutex`. Its two fields are part of libco's binary interface.

use std::ffi::c_int;
use std::process;

use coloop::hook::from_c;
use coloop::sync::Semaphore;

use crate::mistake::refuse;
use crate::one_thread::OneThread;

type Lock = OneThread<Semaphore>;

#[repr(C)]
struct Mutex {
    lock: Lock,
    unused: c_int,
}

export! {
    ["_ZN10clsCoMutexC1Ev", "_ZN10clsCoMutexC2Ev"]
    fn(this: *mut Mutex) -> () {
        this.write(Mutex { lock: Lock::allocate(Semaphore::new(1)), unused: 0 })
    }

    ["_ZN10clsCoMutexD1Ev", "_ZN10clsCoMutexD2Ev"]
    fn(this: *mut Mutex) -> () { destroy(std::mem::replace(&mut (*this).lock, Lock::NULL)) }

    ["_ZN10clsCoMutex6CoLockEv"]
    fn(this: *mut Mutex) -> () { lock(&(*this).lock) }

    ["_ZN10clsCoMutex8CoUnLockEv"]
    fn(this: *mut Mutex) -> () { unlock(&(*this).lock) }
}

/// # Safety
///
/// As for `OneThread::claim`.
unsafe fn destroy(lock: Lock) {
    // SAFETY: the caller's promise. Any waiters have counts of their own.
    unsafe { _ = lock.claim("~clsCoMutex").map(drop).map(|()| lock.free()) };
}

/// # Safety
///
/// As for `OneThread::claim`.
unsafe fn lock(lock: &Lock) {
    let is_locked = from_c(|| {
        // SAFETY: the caller's promise.
        let Ok(lock) = (unsafe { lock.claim("clsCoMutex::CoLock") }) else { return false };
        // A lock that is free must not make way for others, as `acquire` may.
        let permit = lock.try_acquire().or_else(|| lock.acquire().ok());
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
unsafe fn unlock(lock: &Lock) {
    // SAFETY: the caller's promise.
    let Ok(lock) = (unsafe { lock.claim("clsCoMutex::CoUnLock") }) else { return };
    match lock.available_permits() {
        0 => lock.add_permits(1),
        _ => _ = refuse("clsCoMutex::CoUnLock", libc::EPERM, "it is not locked"),
    }
}
