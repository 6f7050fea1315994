//! `stCoRoutineAttr_t`, and shared stacks.

use std::cell::RefCell;
use std::ffi::c_int;
use std::io;
use std::rc::Rc;
use std::sync::{Mutex, PoisonError};

use coloop::{Builder, Coroutine, SharedStacks};

use crate::mistake::refuse;

export! {
    ["co_alloc_sharestack", "_Z19co_alloc_sharestackii"]
    fn(count: c_int, size: c_int) -> usize { plan_shared_stacks(count, size) }
}

const SMALLEST_STACK: usize = 32 << 10;
const LARGEST_STACK: usize = 1 << 30;
const DEFAULT_STACK: usize = 256 << 10;

#[derive(Clone, Copy, Default)]
#[repr(C, packed)]
pub(crate) struct Attributes {
    stack_size: c_int,
    /// Zero, or one more than an index into `PLANS`.
    share_stack: usize,
}

/// The count and size of each set of shared stacks. A program may ask for one on a thread that will
/// not use it, so each thread makes the stacks for itself.
static PLANS: Mutex<Vec<(usize, usize)>> = Mutex::new(Vec::new());

thread_local! {
    /// In the order of `PLANS`.
    static MADE: RefCell<Vec<Option<Rc<SharedStacks>>>> = const { RefCell::new(Vec::new()) };
}

/// Where a coroutine runs.
#[derive(Clone)]
pub(crate) enum Stack {
    Own(usize),
    Shared(Rc<SharedStacks>),
}

impl Stack {
    #[inline]
    pub(crate) fn new(attributes: Attributes) -> io::Result<Self> {
        let Attributes { stack_size, share_stack } = attributes;
        match share_stack.checked_sub(1) {
            Some(index) => shared_stacks(index).map(Self::Shared),
            None => Ok(Self::Own(size_from("co_create", stack_size))),
        }
    }

    /// # Safety
    ///
    /// `f` must keep the contract of shared stacks, if this is one.
    #[inline]
    pub(crate) unsafe fn create(&self, f: impl FnOnce() + 'static) -> io::Result<Coroutine> {
        match self {
            Self::Own(size) => Builder::new().stack_size(*size).co_create(f),
            // SAFETY: the caller's promise.
            Self::Shared(stacks) => unsafe { Builder::new().co_create_shared(stacks, f) },
        }
    }
}

#[inline]
fn size_from(function: &str, asked: c_int) -> usize {
    if asked < 0 {
        // libco takes it for the default, and its callers may not look at a failure.
        refuse(function, libc::EINVAL, format_args!("a stack size of {asked} is taken for 0"));
    }
    if asked <= 0 { DEFAULT_STACK } else { SMALLEST_STACK.max(asked as usize) }
}

fn plan_shared_stacks(count: c_int, size: c_int) -> usize {
    let bytes = size_from("co_alloc_sharestack", size);
    if count <= 0 || bytes > LARGEST_STACK {
        let why =
            format_args!("{count} stacks of {size} bytes: it takes 1 or more, of up to 1 GiB");
        refuse("co_alloc_sharestack", libc::EINVAL, why);
        return 0;
    }
    let mut plans = PLANS.lock().unwrap_or_else(PoisonError::into_inner);
    plans.push((count as usize, bytes));
    plans.len()
}

fn shared_stacks(index: usize) -> io::Result<Rc<SharedStacks>> {
    if let Ok(Some(stacks)) = MADE.try_with(|made| made.borrow().get(index)?.clone()) {
        return Ok(stacks);
    }
    let plan = PLANS.lock().unwrap_or_else(PoisonError::into_inner).get(index).copied();
    let (count, size) = plan.ok_or_else(|| {
        let message = "the attribute's share_stack is not from co_alloc_sharestack";
        io::Error::new(io::ErrorKind::InvalidInput, message)
    })?;
    let stacks = Rc::new(SharedStacks::new(count, size)?);
    // At the end of the thread they serve this one coroutine.
    _ = MADE.try_with(|made| {
        let mut made = made.borrow_mut();
        let len = made.len().max(index + 1);
        made.resize(len, None);
        made[index] = Some(Rc::clone(&stacks));
    });
    Ok(stacks)
}
