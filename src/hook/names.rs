//! `getaddrinfo` and `getnameinfo`. The resolver's own calls cannot be hooked, so each lookup runs
//! whole on another thread, with copies of its arguments.

use std::ffi::{CStr, CString, c_char, c_int};
use std::net::IpAddr;
use std::{mem, ptr, slice};

use libc::{addrinfo, sockaddr, socklen_t};
use nix::errno::Errno;

use super::call::enter;
use super::gate::is_open;
use super::offload::offload;

hooks! {
    fn getaddrinfo(
        name: *const c_char, service: *const c_char, hints: *const addrinfo,
        found: *mut *mut addrinfo,
    ) -> c_int {
        if is_open() && needs_lookup(name)
            => look_up_addresses(name, service, hints.as_ref(), found)
    }
    fn getnameinfo(
        address: *const sockaddr, len: socklen_t, host: *mut c_char, host_room: socklen_t,
        service: *mut c_char, service_room: socklen_t, flags: c_int,
    ) -> c_int {
        if is_open() && !address.is_null() && !host.is_null() && flags & libc::NI_NUMERICHOST == 0
            => look_up_names(address, len, [(host, host_room), (service, service_room)], flags)
    }
}

/// Not for an address in numbers.
///
/// # Safety
///
/// `name` must be null or a C string.
pub(super) unsafe fn needs_lookup(name: *const c_char) -> bool {
    // SAFETY: the caller's promise.
    !name.is_null()
        && !unsafe { CStr::from_ptr(name) }.to_str().is_ok_and(|it| it.parse::<IpAddr>().is_ok())
}

/// Has another thread call `look_up`, which returns an `EAI_` code and the result.
fn resolve<T: Send + 'static, F: FnOnce() -> (c_int, T) + Send + 'static>(
    prepare: impl FnOnce() -> F,
) -> Result<T, c_int> {
    let outcome = enter(
        || true,
        |call| {
            call.begin()?;
            let look_up = prepare();
            offload(|| (look_up(), Errno::last()))
        },
    );
    let (code, errno) = match outcome {
        Ok(((0, result), _)) => return Ok(result),
        Ok(((code, _), errno)) => (code, errno),
        Err(errno) => (libc::EAI_SYSTEM, errno),
    };
    errno.set();
    Err(code)
}

/// Freed if nobody is left to take it.
struct Addresses(*mut addrinfo);

// SAFETY: the list belongs to no thread.
unsafe impl Send for Addresses {}

impl Drop for Addresses {
    fn drop(&mut self) {
        // SAFETY: it is null, which glibc allows, or from `getaddrinfo`.
        unsafe { libc::freeaddrinfo(self.0) };
    }
}

/// # Safety
///
/// As for `getaddrinfo`, and `name` must not be null.
unsafe fn look_up_addresses(
    name: *const c_char,
    service: *const c_char,
    hints: Option<&addrinfo>,
    found: *mut *mut addrinfo,
) -> c_int {
    // SAFETY: the caller's promise. Only these four of the hints count, and the rest must be zero.
    unsafe {
        let prepare =
            || {
                let name = CString::from(CStr::from_ptr(name));
                let service = (!service.is_null()).then(|| CString::from(CStr::from_ptr(service)));
                let hints =
                    hints.map(|it| (it.ai_flags, it.ai_family, it.ai_socktype, it.ai_protocol));
                move || {
                    let hints = hints.map(|(ai_flags, ai_family, ai_socktype, ai_protocol)| {
                        addrinfo { ai_flags, ai_family, ai_socktype, ai_protocol, ..mem::zeroed() }
                    });
                    let service = service.as_deref().map_or(ptr::null(), CStr::as_ptr);
                    let (hints, mut list) =
                        (hints.as_ref().map_or(ptr::null(), ptr::from_ref), ptr::null_mut());
                    (real::getaddrinfo(name.as_ptr(), service, hints, &mut list), Addresses(list))
                }
            };
        resolve(prepare).map(|list| *found = mem::ManuallyDrop::new(list).0).err().unwrap_or(0)
    }
}

/// `outputs` are the buffers for the host and the service, and their sizes.
///
/// # Safety
///
/// As for `getnameinfo`, and `address` must not be null.
unsafe fn look_up_names(
    address: *const sockaddr,
    len: socklen_t,
    outputs: [(*mut c_char, socklen_t); 2],
    flags: c_int,
) -> c_int {
    // SAFETY: the caller's promise. The real call ends each name within its buffer.
    unsafe {
        let prepare = || {
            let mut copy: libc::sockaddr_storage = mem::zeroed();
            let len = len.min(size_of_val(&copy) as socklen_t);
            ptr::copy_nonoverlapping(address.cast::<u8>(), (&raw mut copy).cast(), len as usize);
            let mut names =
                outputs.map(|(to, room)| vec![0_u8; if to.is_null() { 0 } else { room as usize }]);
            move || {
                let [(host, host_room), (service, service_room)] =
                    names.each_mut().map(|it| (it.as_mut_ptr().cast(), it.len() as socklen_t));
                let address = (&raw const copy).cast();
                (
                    real::getnameinfo(address, len, host, host_room, service, service_room, flags),
                    names,
                )
            }
        };
        let deliver = |names: [Vec<u8>; 2]| {
            for (name, (to, _)) in names.iter().zip(outputs) {
                if let Ok(name) = CStr::from_bytes_until_nul(name).map(CStr::to_bytes_with_nul) {
                    slice::from_raw_parts_mut(to.cast(), name.len()).copy_from_slice(name);
                }
            }
        };
        resolve(prepare).map(deliver).err().unwrap_or(0)
    }
}
