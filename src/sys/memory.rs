//! Anonymous mappings for stacks, and guards within them.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::LazyLock;

use nix::sys::mman::{self, MapFlags, MmapAdvise, ProtFlags};
use nix::unistd::{SysconfVar, sysconf};

use super::limits;

/// Linux 6.13 and later; neither libc nor nix names it.
const MADV_GUARD_INSTALL: libc::c_int = 102;

pub(crate) fn page_size() -> usize {
    static SIZE: LazyLock<usize> = LazyLock::new(|| {
        sysconf(SysconfVar::PAGE_SIZE).ok().flatten().expect("Linux has a page size") as usize
    });
    *SIZE
}

/// How a guard was made.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum Guard {
    /// Marks in the page table. There can be any number.
    Marker,
    /// A mapping of its own. These count against `vm.max_map_count`.
    Protection,
}

/// Address space that takes memory only where it is touched.
///
/// It hands out addresses, never references: whoever runs code on them must keep the mapping
/// alive, and must not guard or discard a range that is in use.
pub(crate) struct Mapping {
    start: NonNull<c_void>,
    len: usize,
}

impl Mapping {
    pub(crate) fn new(len: usize) -> io::Result<Self> {
        let length = NonZeroUsize::new(len).ok_or(io::ErrorKind::InvalidInput)?;
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // MAP_STACK also keeps transparent huge pages out, from Linux 6.7 on.
        let flags = MapFlags::MAP_PRIVATE | MapFlags::MAP_NORESERVE | MapFlags::MAP_STACK;
        // SAFETY: the kernel picks the address, so no existing memory is replaced.
        let start = unsafe { mman::mmap_anonymous(None, length, access, flags) };
        let start = start.map_err(|errno| {
            let explanation = "cannot map a coroutine stack: the process has reached RLIMIT_AS \
                (`ulimit -v`), the sysctl vm.max_map_count or the limit of vm.overcommit_memory";
            limits::reached(explanation, errno)
        })?;
        Ok(Self { start, len })
    }

    pub(crate) fn start(&self) -> usize {
        self.start.as_ptr().expose_provenance()
    }

    /// Makes every access to the pages at `offsets` fault.
    pub(crate) fn guard(&self, offsets: Range<usize>) -> io::Result<Guard> {
        let start = self.locate(&offsets);
        // SAFETY: the range is ours and not in use.
        if unsafe { libc::madvise(start.as_ptr(), offsets.len(), MADV_GUARD_INSTALL) } == 0 {
            return Ok(Guard::Marker);
        }
        // SAFETY: as above.
        unsafe { mman::mprotect(start, offsets.len(), ProtFlags::PROT_NONE) }.map_err(|errno| {
            let explanation = "cannot guard a coroutine stack: raise the sysctl vm.max_map_count \
                (without MADV_GUARD_INSTALL, from Linux 6.13, each stack takes two mappings)";
            limits::reached(explanation, errno)
        })?;
        Ok(Guard::Protection)
    }

    /// Gives the memory at `offsets` back to the kernel. Guards stay.
    pub(crate) fn discard(&self, offsets: Range<usize>) {
        let start = self.locate(&offsets);
        // SAFETY: the range is ours and not in use. This fails only for memory that the program
        // has locked, which it wants to keep.
        _ = unsafe { mman::madvise(start, offsets.len(), MmapAdvise::MADV_DONTNEED) };
    }

    fn locate(&self, offsets: &Range<usize>) -> NonNull<c_void> {
        assert!(offsets.start < offsets.end && offsets.end <= self.len);
        // SAFETY: the offset is within the mapping.
        unsafe { self.start.byte_add(offsets.start) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours and no longer in use.
        if unsafe { mman::munmap(self.start, self.len) }.is_err() {
            // At vm.max_map_count the kernel cannot split us off from our neighbours.
            self.discard(0..self.len);
        }
    }
}
