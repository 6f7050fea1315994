//! `gethostbyname` and its kin, which run on another thread as `getaddrinfo` does.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{mem, ptr, slice};

use libc::{hostent, size_t, socklen_t};
use nix::errno::Errno;

use super::call::enter;
use super::gate::is_open;
use super::offload::offload;
use crate::sys::fork::PerProcess;
use crate::task::CoroutineLocal;

hooks! {
    fn gethostbyname(name: *const c_char) -> *mut hostent {
        if has_storage() && !name.is_null() => keep(Question::Name(name))
    }
    fn gethostbyname2(name: *const c_char, family: c_int) -> *mut hostent {
        if has_storage() && !name.is_null() => keep(Question::NameIn(name, family))
    }
    fn gethostbyaddr(address: *const c_void, len: socklen_t, family: c_int) -> *mut hostent {
        if has_storage() && !address.is_null() => keep(Question::Address(address, len, family))
    }
    fn gethostbyname_r(
        name: *const c_char, host: *mut hostent, room: *mut c_char, size: size_t,
        found: *mut *mut hostent, why: *mut c_int,
    ) -> c_int {
        if is_open() && !name.is_null() => fill(Question::Name(name), host, room, size, found, why)
    }
    fn gethostbyname2_r(
        name: *const c_char, family: c_int, host: *mut hostent, room: *mut c_char, size: size_t,
        found: *mut *mut hostent, why: *mut c_int,
    ) -> c_int {
        if is_open() && !name.is_null()
            => fill(Question::NameIn(name, family), host, room, size, found, why)
    }
    fn gethostbyaddr_r(
        address: *const c_void, len: socklen_t, family: c_int, host: *mut hostent,
        room: *mut c_char, size: size_t, found: *mut *mut hostent, why: *mut c_int,
    ) -> c_int {
        if is_open() && !address.is_null()
            => fill(Question::Address(address, len, family), host, room, size, found, why)
    }
}

/// The `h_errno` that says to look at `errno`.
const NETDB_INTERNAL: c_int = -1;

unsafe extern "C" {
    fn __h_errno_location() -> *mut c_int;
}

#[derive(Clone, Copy)]
enum Question {
    Name(*const c_char),
    NameIn(*const c_char, c_int),
    Address(*const c_void, socklen_t, c_int),
}

// SAFETY: the one that is sent points to a copy, which is sent with it.
unsafe impl Send for Question {}

/// A `hostent` and what it points to.
struct Entry {
    host: hostent,
    room: Vec<usize>,
}

// SAFETY: it points only into memory that it owns.
unsafe impl Send for Entry {}

impl Entry {
    fn with_room(bytes: usize) -> Self {
        // SAFETY: zero is a valid `hostent`.
        Self { host: unsafe { mem::zeroed() }, room: vec![0; bytes.div_ceil(size_of::<usize>())] }
    }
}

/// Each of the three functions that return their own storage has its own, as in glibc.
#[derive(Default)]
struct Storage([Option<Box<Entry>>; 3]);

static STORAGE: CoroutineLocal<RefCell<Storage>> = CoroutineLocal::new(RefCell::default);

/// An answer outlives its coroutine, until a later lookup takes its place.
#[expect(clippy::vec_box, reason = "the program has pointers to them")]
fn spare_entries() -> MutexGuard<'static, Vec<Box<Entry>>> {
    static SPARE: PerProcess<Mutex<Vec<Box<Entry>>>> = PerProcess::new();
    SPARE.get().lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drop for Storage {
    fn drop(&mut self) {
        spare_entries().extend(self.0.iter_mut().filter_map(Option::take));
    }
}

fn has_storage() -> bool {
    is_open() && !STORAGE.is_dropped()
}

/// # Safety
///
/// The question must be valid.
unsafe fn keep(question: Question) -> *mut hostent {
    let index = match question {
        Question::Name(..) => 0,
        Question::NameIn(..) => 1,
        Question::Address(..) => 2,
    };
    // Not a borrow, since the coroutine may be discarded during the lookup.
    let entry: *mut Entry = STORAGE.with(|storage| {
        let new = || spare_entries().pop().unwrap_or_else(|| Box::new(Entry::with_room(1024)));
        ptr::from_mut(&mut **storage.borrow_mut().0[index].get_or_insert_with(new))
    });
    // SAFETY: the caller's promise. The entry is this coroutine's, and `h_errno` this thread's.
    unsafe {
        let (Entry { host, room }, mut found) = (&mut *entry, ptr::null_mut());
        let why = __h_errno_location();
        while fill(question, host, room.as_mut_ptr().cast(), size_of_val(&**room), &mut found, why)
            == libc::ERANGE
        {
            room.resize(room.len() * 2, 0);
        }
        found
    }
}

/// # Safety
///
/// As for `gethostbyname_r`.
unsafe fn fill(
    question: Question,
    host: *mut hostent,
    room: *mut c_char,
    size: usize,
    found: *mut *mut hostent,
    why: *mut c_int,
) -> c_int {
    let padding = room.align_offset(align_of::<usize>()).min(size);
    let (room, size) = (room.wrapping_add(padding), size - padding);
    // SAFETY: the caller's promise.
    unsafe {
        let answer = enter(
            || true,
            |call| {
                call.begin()?;
                let (question, subject) = question.copied();
                offload(move || (look_up(question, size), drop(subject)).0)
            },
        );
        match answer.unwrap_or_else(|errno| {
            Err(Failure { code: errno as c_int, why: NETDB_INTERNAL, errno })
        }) {
            Ok(entry) => {
                host.write(entry.copy_to(room, size));
                *found = host;
                0
            }
            Err(failure) => {
                (*found, *why) = (ptr::null_mut(), failure.why);
                failure.errno.set();
                failure.code
            }
        }
    }
}

/// What a `_r` function has returned, and its `h_errno` and `errno`.
struct Failure {
    code: c_int,
    why: c_int,
    errno: Errno,
}

impl Question {
    /// The same question about a copy, and that copy.
    ///
    /// # Safety
    ///
    /// It must be valid.
    unsafe fn copied(self) -> (Self, Vec<u8>) {
        // SAFETY: the caller's promise.
        let copy = Vec::from(unsafe {
            match self {
                Self::Name(name) | Self::NameIn(name, _) => {
                    CStr::from_ptr(name).to_bytes_with_nul()
                }
                Self::Address(address, len, _) => {
                    slice::from_raw_parts(address.cast(), len as usize)
                }
            }
        });
        let question = match self {
            Self::Name(_) => Self::Name(copy.as_ptr().cast()),
            Self::NameIn(_, family) => Self::NameIn(copy.as_ptr().cast(), family),
            Self::Address(_, len, family) => Self::Address(copy.as_ptr().cast(), len, family),
        };
        (question, copy)
    }
}

/// # Safety
///
/// The question must be valid.
unsafe fn look_up(question: Question, size: usize) -> Result<Entry, Failure> {
    let (mut entry, mut found, mut why) = (Entry::with_room(size), ptr::null_mut(), 0);
    let (host, room) = (&raw mut entry.host, entry.room.as_mut_ptr().cast());
    // SAFETY: the caller's promise, and `room` has `size` bytes.
    let code = unsafe {
        match question {
            Question::Name(name) => {
                real::gethostbyname_r(name, host, room, size, &mut found, &mut why)
            }
            Question::NameIn(name, family) => {
                real::gethostbyname2_r(name, family, host, room, size, &mut found, &mut why)
            }
            Question::Address(address, len, family) => {
                real::gethostbyaddr_r(address, len, family, host, room, size, &mut found, &mut why)
            }
        }
    };
    if found.is_null() { Err(Failure { code, why, errno: Errno::last() }) } else { Ok(entry) }
}

impl Entry {
    /// Returns a `hostent` that points into the copy.
    ///
    /// # Safety
    ///
    /// The real function must have filled the entry, in `size` bytes. `room` must be as large, and
    /// aligned for pointers.
    unsafe fn copy_to(&self, room: *mut c_char, size: usize) -> hostent {
        let moved = |old: *mut c_char| match old.addr().wrapping_sub(self.room.as_ptr().addr()) {
            offset if offset < size => room.wrapping_add(offset),
            _ => old,
        };
        // SAFETY: the caller's promise. A list that has moved is in `room`, and ends with a null.
        let [h_aliases, h_addr_list] = unsafe {
            ptr::copy_nonoverlapping(self.room.as_ptr().cast(), room, size);
            [self.host.h_aliases, self.host.h_addr_list].map(|old| {
                let list: *mut *mut c_char = moved(old.cast()).cast();
                let entries = (0..).map(|index| list.add(index));
                let entries = entries.take_while(|&it| list != old && !(*it).is_null());
                entries.for_each(|it| *it = moved(*it));
                list
            })
        };
        hostent { h_name: moved(self.host.h_name), h_aliases, h_addr_list, ..self.host }
    }
}
