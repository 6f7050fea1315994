//! Creating, resuming and releasing coroutines.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::{io, mem};

use coloop::hook::{from_c, set_tag, tag};
use coloop::{Coroutine, CoroutineRef, Status};
use libc::{EINVAL, EPERM, pthread_key_t};

use crate::attributes::{Attributes, Stack};
use crate::mistake::{fail, refuse, set_errno};
use crate::specific::Specifics;
use crate::table::{Handle, Table};

export! {
    ["co_create", "_Z9co_createPP13stCoRoutine_tPK17stCoRoutineAttr_tPFPvS5_ES5_"]
    fn(
        out: *mut Handle, attributes: *const Attributes, function: Option<Function>,
        argument: *mut c_void,
    ) -> c_int {
        create(out.as_mut(), attributes.as_ref().copied(), function, argument)
    }

    ["co_resume", "_Z9co_resumeP13stCoRoutine_t"]
    fn(handle: Handle) -> () { resume(handle) }

    ["co_yield_ct", "_Z11co_yield_ctv"]
    fn() -> () { yield_to_resumer() }

    // Its argument only named the thread.
    ["co_yield", "_Z8co_yieldP13stCoRoutine_t"]
    fn(_any: Handle) -> () { yield_to_resumer() }

    ["co_release", "_Z10co_releaseP13stCoRoutine_t", "co_free", "_Z7co_freeP13stCoRoutine_t"]
    fn(handle: Handle) -> () { release(handle) }

    ["co_reset", "_Z8co_resetP13stCoRoutine_t"]
    fn(handle: Handle) -> () { reset(handle) }

    ["co_self", "_Z7co_selfv", "GetCurrThreadCo", "_Z15GetCurrThreadCov"]
    fn() -> Handle {
        with_running(|it| it.handle).unwrap_or_else(|| TABLE.with(Table::thread_handle))
    }

    ["co_has_ended"]
    fn(handle: Handle) -> bool { has_ended(handle) }

    ["co_getspecific", "_Z14co_getspecificj"]
    fn(key: pthread_key_t) -> *mut c_void {
        with_running(|it| it.specifics.get(key)).unwrap_or_else(|| libc::pthread_getspecific(key))
    }

    ["co_setspecific", "_Z14co_setspecificjPKv"]
    fn(key: pthread_key_t, value: *const c_void) -> c_int {
        with_running(|it| it.specifics.set(key, value))
            .unwrap_or_else(|| libc::pthread_setspecific(key, value))
    }
}

type Function = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

/// What outlasts a `co_reset`.
struct Routine {
    handle: Handle,
    function: Function,
    argument: *mut c_void,
    stack: Stack,
    specifics: Specifics,
}

thread_local! {
    static TABLE: Table<Routine> = const { Table::new() };
    static RELEASED: Released = const { Released(RefCell::new(Vec::new())) };
}

/// Coroutines that have been released while they ran. Each still needs its routine.
struct Released(RefCell<Vec<(CoroutineRef, Rc<Routine>)>>);

impl Released {
    #[cold]
    fn keep(coroutine: CoroutineRef, routine: Rc<Routine>) {
        // At the end of the thread it is leaked.
        let entry = ManuallyDrop::new((coroutine, routine));
        _ = RELEASED.try_with(|released| {
            released.sweep();
            released.0.borrow_mut().push(ManuallyDrop::into_inner(entry));
        });
    }

    fn sweep(&self) {
        self.0.borrow_mut().retain(|(coroutine, _)| !coroutine.status().has_ended());
    }
}

impl Drop for Released {
    fn drop(&mut self) {
        self.sweep();
        // One of them has called `exit`.
        self.0.take().into_iter().for_each(mem::forget);
        TABLE.with(Table::shrink);
    }
}

#[inline(always)]
pub(crate) fn is_in_coroutine() -> bool {
    coloop::co_self().is_some()
}

/// `None` on the thread's own stack. Async-signal-safe.
#[inline]
fn with_running<T>(f: impl FnOnce(&Routine) -> T) -> Option<T> {
    // SAFETY: `coroutine_for` has set it, and the table or `RELEASED` keeps the routine.
    unsafe { tag().cast::<Routine>().as_ref() }.map(f)
}

fn create(
    out: Option<&mut Handle>,
    attributes: Option<Attributes>,
    function: Option<Function>,
    argument: *mut c_void,
) -> c_int {
    let Some(out) = out else {
        return refuse("co_create", EINVAL, "the place for the handle is null");
    };
    *out = Handle::NULL;
    let Some(function) = function else {
        return refuse("co_create", EINVAL, "the function is null");
    };
    _ = RELEASED.try_with(|_| ());
    let create = |table: &Table<Routine>| {
        let (stack, handle) = (Stack::new(attributes.unwrap_or_default())?, table.next_handle());
        let routine =
            Rc::new(Routine { handle, function, argument, stack, specifics: Specifics::default() });
        table.insert(handle, coroutine_for(&routine)?, routine);
        *out = handle;
        Ok(0)
    };
    let created = from_c(|| TABLE.with(create));
    created.map_or(libc::ENOMEM, |it| it.unwrap_or_else(|error| fail("co_create", error)))
}

#[inline]
fn coroutine_for(routine: &Rc<Routine>) -> io::Result<Coroutine> {
    let (function, argument, address) = (routine.function, routine.argument, Rc::as_ptr(routine));
    // It owns nothing, so that it can be discarded.
    let body = move || {
        set_tag(address.cast());
        set_errno(0);
        let guard = AbortOnUnwind;
        // SAFETY: `co_create` was given the function for this argument.
        unsafe { function(argument) };
        mem::forget(guard);
    };
    // SAFETY: the header passes the contract on to the program.
    unsafe { routine.stack.create(body) }
}

/// A C++ exception or `pthread_exit` that left a coroutine would unwind the runtime.
struct AbortOnUnwind;

impl Drop for AbortOnUnwind {
    fn drop(&mut self) {
        refuse(
            "a coroutine's function",
            0,
            "it was left by an exception, or by the end of its thread",
        );
        std::process::abort();
    }
}

#[inline(always)]
fn resume(handle: Handle) {
    // The count is taken inside, where it is dropped if the caller is discarded meanwhile.
    let resumed = from_c(
        #[inline(always)]
        || TABLE.with(|table| table.coroutine(handle)).map(|it| coloop::co_resume(&it)),
    );
    match resumed {
        Ok(Some(Ok(_))) => {}
        Ok(Some(Err(error))) => _ = refuse("co_resume", EINVAL, error),
        Ok(None) => _ = refuse("co_resume", EINVAL, handle.what_is_wrong()),
        Err(_) => _ = refuse("co_resume", libc::ENOMEM, "the coroutine could not be run"),
    }
}

#[inline(always)]
fn yield_to_resumer() {
    if !is_in_coroutine() {
        refuse("co_yield_ct", EPERM, "the caller is not a coroutine");
    } else if from_c(coloop::co_yield_ct).is_err() {
        refuse("co_yield_ct", EPERM, "the caller is not on its coroutine's stack");
    }
}

fn release(handle: Handle) {
    match TABLE.with(|table| table.remove(handle)) {
        Some(entry) => discard(entry.coroutine, entry.data),
        None => _ = refuse("co_release", EINVAL, handle.what_is_wrong()),
    }
}

fn reset(handle: Handle) {
    let old = TABLE.with(|table| {
        table.with_entry(handle, |entry| {
            coroutine_for(&entry.data)
                .map(|new| (mem::replace(&mut entry.coroutine, new), Rc::clone(&entry.data)))
        })
    });
    match old {
        Some(Ok((old, routine))) => discard(old, routine),
        Some(Err(error)) => _ = fail("co_reset", error),
        None => _ = refuse("co_reset", EINVAL, handle.what_is_wrong()),
    }
}

#[inline]
fn discard(coroutine: Coroutine, routine: Rc<Routine>) {
    if coroutine.status() == Status::Running {
        Released::keep(coroutine.clone(), Rc::clone(&routine));
    }
    // SAFETY: its frames are the program's, those of `coroutine_for` and those of a call that is
    // inside `from_c`. The header tells the program that they vanish.
    _ = from_c(|| unsafe { coroutine.discard() });
}

fn has_ended(handle: Handle) -> bool {
    match TABLE.with(|table| table.coroutine(handle)) {
        Some(coroutine) => coroutine.status().has_ended(),
        None => refuse("co_has_ended", EINVAL, handle.what_is_wrong()) != 0,
    }
}
