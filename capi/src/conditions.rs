//! `stCoCond_t`.

use std::ffi::c_int;
use std::time::Duration;

use coloop::hook::from_c;
use coloop::sync::Condvar;

use crate::mistake::refuse;
use crate::one_thread::OneThread;
use crate::routines::is_in_coroutine;

type Condition = OneThread<Condvar>;

export! {
    ["co_cond_alloc", "_Z13co_cond_allocv"]
    fn() -> Condition { Condition::allocate(Condvar::new()) }

    ["co_cond_free", "_Z12co_cond_freeP10stCoCond_t"]
    fn(condition: Condition) -> c_int { free(condition).err().unwrap_or(0) }

    ["co_cond_signal", "_Z14co_cond_signalP10stCoCond_t"]
    fn(condition: Condition) -> c_int {
        condition.claim("co_cond_signal").map(|it| it.signal()).err().unwrap_or(0)
    }

    ["co_cond_broadcast", "_Z17co_cond_broadcastP10stCoCond_t"]
    fn(condition: Condition) -> c_int {
        condition.claim("co_cond_broadcast").map(|it| it.broadcast()).err().unwrap_or(0)
    }

    ["co_cond_timedwait", "_Z17co_cond_timedwaitP10stCoCond_ti"]
    fn(condition: Condition, millis: c_int) -> c_int { wait(condition, millis) }
}

/// # Safety
///
/// As for `OneThread::claim`.
unsafe fn free(condition: Condition) -> Result<(), c_int> {
    // SAFETY: the caller's promise.
    unsafe {
        if condition.claim("co_cond_free")?.has_waiters() {
            return Err(refuse("co_cond_free", libc::EBUSY, "coroutines wait on it, so it stays"));
        }
        condition.free();
    }
    Ok(())
}

/// # Safety
///
/// As for `OneThread::claim`.
#[inline(always)]
unsafe fn wait(condition: Condition, millis: c_int) -> c_int {
    const NAME: &str = "co_cond_timedwait";
    if !is_in_coroutine() {
        return refuse(NAME, libc::EPERM, "the caller is not a coroutine");
    }
    let waited = from_c(
        #[inline(always)]
        || {
            // SAFETY: the caller's promise.
            let condition = unsafe { condition.claim(NAME) }?;
            // Only a release ends a wait early, and the caller does not outlive that.
            match millis {
                ..=0 => _ = condition.wait(),
                _ => _ = condition.wait_timeout(Duration::from_millis(millis as u64)),
            }
            Ok(())
        },
    );
    waited.map_or(libc::EPERM, |waited| waited.err().unwrap_or(0))
}
