//! `gethostbyname` and its kin, which run on another thread as `getaddrinfo` does.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::{mem, ptr, slice};

use libc::{hostent, size_t, socklen_t};
use nix::errno::Errno;

use super::call::enter;
use super::gate::is_open;
use super::offload::offload;
use crate::task::CoroutineLocal;

hooks! {
    fn gethostbyname(name: *const c_char) -> *mut hostent {
        if has_room() && !name.is_null() => keep(Question::Name(name, None))
    }
    fn gethostbyname2(name: *const c_char, family: c_int) -> *mut hostent {
        if has_room() && !name.is_null() => keep(Question::Name(name, Some(family)))
    }
    fn gethostbyaddr(address: *const c_void, len: socklen_t, family: c_int) -> *mut hostent {
        if has_room() && !address.is_null() => keep(Question::Address(address, len, family))
    }
    fn gethostbyname_r(
        name: *const c_char,
        host: *mut hostent, room: *mut c_char, size: size_t, found: *mut *mut hostent, why: *mut c_int,
    ) -> c_int {
        if is_open() && !name.is_null() => fill(Question::Name(name, None), host, room, size, found, why)
    }
    fn gethostbyname2_r(
        name: *const c_char, family: c_int,
        host: *mut hostent, room: *mut c_char, size: size_t, found: *mut *mut hostent, why: *mut c_int,
    ) -> c_int {
        if is_open() && !name.is_null()
            => fill(Question::Name(name, Some(family)), host, room, size, found, why)
    }
    fn gethostbyaddr_r(
        address: *const c_void, len: socklen_t, family: c_int,
        host: *mut hostent, room: *mut c_char, size: size_t, found: *mut *mut hostent, why: *mut c_int,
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

/// The last answer of a function that returns its own storage.
static LAST_ANSWER: CoroutineLocal<RefCell<Option<Answer>>> = CoroutineLocal::new(RefCell::default);

fn has_room() -> bool {
    is_open() && !LAST_ANSWER.is_dropped()
}

#[derive(Clone, Copy)]
enum Question {
    Name(*const c_char, Option<c_int>),
    Address(*const c_void, socklen_t, c_int),
}

/// What a `_r` function has returned and written.
struct Answer {
    code: c_int,
    why: c_int,
    errno: Errno,
    /// It points into `room`.
    host: Option<hostent>,
    room: Vec<usize>,
}

// SAFETY: it points only into memory that it owns.
unsafe impl Send for Answer {}

/// Lets the real function have `size` bytes, or as many as it needs.
///
/// # Safety
///
/// The question must be valid.
unsafe fn ask(question: Question, size: Option<usize>) -> Answer {
    let failure = |errno| Answer {
        code: errno as c_int,
        why: NETDB_INTERNAL,
        errno,
        host: None,
        room: Vec::new(),
    };
    let outcome = enter(
        || true,
        |call| {
            call.begin(|| true)?;
            // SAFETY: the caller's promise.
            let (subject, by_address, family) = unsafe {
                match question {
                    Question::Name(name, family) => {
                        (CString::from(CStr::from_ptr(name)).into_bytes_with_nul(), false, family)
                    }
                    Question::Address(address, len, family) => (
                        slice::from_raw_parts(address.cast(), len as usize).to_vec(),
                        true,
                        Some(family),
                    ),
                }
            };
            offload(move || {
                let mut sizes = (10..).map(|log2| size.unwrap_or(1 << log2));
                let is_final = |it: &Answer| size.is_some() || it.code != libc::ERANGE;
                sizes
                    .by_ref()
                    .map(|size| look_up(&subject, by_address, family, size))
                    .find(is_final)
            })
        },
    );
    outcome.map_or_else(failure, |answer| answer.expect("the sizes do not end"))
}

/// `subject` is an address, or a name with its NUL.
fn look_up(subject: &[u8], by_address: bool, family: Option<c_int>, size: usize) -> Answer {
    let mut room = vec![0_usize; size.div_ceil(size_of::<usize>())];
    let (what, len, to) = (subject.as_ptr(), subject.len() as socklen_t, room.as_mut_ptr().cast());
    // SAFETY: zero is a valid `hostent`, `to` has `size` bytes, and the rest are locals.
    unsafe {
        let (mut host, mut found, mut why) = (mem::zeroed(), ptr::null_mut(), 0);
        let (host_at, found_at, why_at) = (&raw mut host, &raw mut found, &raw mut why);
        let code = match family {
            Some(family) if by_address => {
                real::gethostbyaddr_r(what.cast(), len, family, host_at, to, size, found_at, why_at)
            }
            Some(family) => {
                real::gethostbyname2_r(what.cast(), family, host_at, to, size, found_at, why_at)
            }
            None => real::gethostbyname_r(what.cast(), host_at, to, size, found_at, why_at),
        };
        Answer { code, why, errno: Errno::last(), host: (!found.is_null()).then_some(host), room }
    }
}

/// # Safety
///
/// The question must be valid.
unsafe fn keep(question: Question) -> *mut hostent {
    // SAFETY: the caller's promise, and `h_errno` is this thread's.
    let answer = unsafe {
        let answer = ask(question, None);
        if answer.host.is_none() {
            *__h_errno_location() = answer.why;
            answer.errno.set();
        }
        answer
    };
    LAST_ANSWER.with(|last| {
        last.borrow_mut().insert(answer).host.as_mut().map_or(ptr::null_mut(), ptr::from_mut)
    })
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
        let answer = ask(question, Some(size));
        match answer.host {
            Some(source) => {
                ptr::copy_nonoverlapping(answer.room.as_ptr().cast(), room, size);
                host.write(relocate(source, answer.room.as_ptr().addr(), room, size));
                *found = host;
            }
            None => {
                (*found, *why) = (ptr::null_mut(), answer.why);
                answer.errno.set();
            }
        }
        answer.code
    }
}

/// Makes `host` and its lists point into `room`, which is a copy of the `size` bytes at `source`.
///
/// # Safety
///
/// The real function must have filled `host`, and the original must still be there.
unsafe fn relocate(host: hostent, source: usize, room: *mut c_char, size: usize) -> hostent {
    let moved = |old: *mut c_char| match old.addr().wrapping_sub(source) {
        offset if offset < size => room.wrapping_add(offset),
        _ => old,
    };
    let moved_list = |old: *mut *mut c_char| {
        let list: *mut *mut c_char = moved(old.cast()).cast();
        // SAFETY: a list that has moved is in `room`, and ends with a null.
        unsafe {
            let entries = (0..).map(|index| list.add(index));
            entries
                .take_while(|&it| list != old && !(*it).is_null())
                .for_each(|it| *it = moved(*it));
        }
        list
    };
    let (h_aliases, h_addr_list) = (moved_list(host.h_aliases), moved_list(host.h_addr_list));
    hostent { h_name: moved(host.h_name), h_aliases, h_addr_list, ..host }
}
