//! An allocator under which resident memory follows what is in use.
//!
//! Columns are large buffers of every size, made on one thread and freed on another. mimalloc keeps what is freed by
//! size and for a second, which came to twice the memory in use; told to give it back at once, it spends more time in
//! page faults than Weir does working. One heap that joins free neighbours has neither cost, and large buffers are too
//! few to contend for its lock. So those go to the system's allocator, and only small ones to mimalloc.
//!
//! Only the largest blocks are given huge pages. Those are tables that are probed at random, and buffers that are filled
//! at once. For small blocks they would double what an idle process holds.

#![allow(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::Once;

use mimalloc::MiMalloc;

/// The least that is taken from the system's allocator.
const LARGE_BYTES: usize = 16 << 10;

/// The least that is given huge pages.
const HUGE_BYTES: usize = 4 << 20;

/// The alignment that the system's allocator gives unasked. Asked for more, it leaves crumbs between its blocks.
const ALIGN: usize = 16;

/// The allocator of the `weir` command. A program that embeds Weir keeps closest to `memory_limit` with it too:
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: weir::Allocator = weir::Allocator;
/// ```
///
/// With glibc it also sets `malloc` to use one heap for the whole process.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allocator;

// SAFETY: the layout alone says which allocator a block belongs to, and callers give the same layout each time.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // The first call comes before the first thread, which would be given a heap of its own.
        static TUNED: Once = Once::new();
        TUNED.call_once(use_one_heap);
        // SAFETY: the caller's promises are passed on.
        unsafe { if is_large(layout) { alloc_large(layout, false) } else { MiMalloc.alloc(layout) } }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { if is_large(layout) { alloc_large(layout, true) } else { MiMalloc.alloc_zeroed(layout) } }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: each branch undoes what `alloc` did for this layout.
        unsafe {
            match padded(layout) {
                _ if !is_large(layout) => MiMalloc.dealloc(block, layout),
                Some(padded) if layout.align() > ALIGN => System.dealloc(block.cast::<*mut u8>().sub(1).read(), padded),
                _ => System.dealloc(block, layout),
            }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, old: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller promises that `size` makes a layout. A block is resized only by the allocator that made it
        // and will free it; otherwise no more is copied than both blocks have.
        unsafe {
            let new = Layout::from_size_align_unchecked(size, old.align());
            match (is_large(old), is_large(new)) {
                (false, false) => MiMalloc.realloc(block, old, size),
                (true, true) if old.align() <= ALIGN => advised(System.realloc(block, old, size), size),
                _ => {
                    let moved = self.alloc(new);
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, size.min(old.size()));
                        self.dealloc(block, old);
                    }
                    moved
                }
            }
        }
    }
}

fn is_large(layout: Layout) -> bool {
    layout.size() >= LARGE_BYTES
}

/// Room for `layout` at its alignment, after a pointer to that room.
fn padded(layout: Layout) -> Option<Layout> {
    Layout::from_size_align(layout.size().checked_add(layout.align())?, ALIGN).ok()
}

/// # Safety
///
/// The size of `layout` is not zero.
unsafe fn alloc_large(layout: Layout, is_zeroed: bool) -> *mut u8 {
    // SAFETY: the room starts at a multiple of `ALIGN`, so the block starts between `ALIGN` and `layout.align()` bytes
    // into it. That leaves space for a pointer before the block, and for all of the block.
    unsafe {
        let take = |layout: Layout| {
            advised(if is_zeroed { System.alloc_zeroed(layout) } else { System.alloc(layout) }, layout.size())
        };
        if layout.align() <= ALIGN {
            return take(layout);
        }
        let Some(room) = padded(layout).map(take).filter(|room| !room.is_null()) else { return std::ptr::null_mut() };
        let block = room.add(layout.align() - room.addr() % layout.align());
        block.cast::<*mut u8>().sub(1).write(room);
        block
    }
}

/// Asks for huge pages, if `block` is large enough.
///
/// # Safety
///
/// `block` is null, or was given by the system's allocator.
unsafe fn advised(block: *mut u8, size: usize) -> *mut u8 {
    if size < HUGE_BYTES || block.is_null() {
        return block;
    }
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: the pages hold a live block, and this advice changes nothing that is in them.
    unsafe {
        // A mapping that is advised in part is split, and could then grow only by being copied.
        let head = block.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let length = head + libc::malloc_usable_size(block.cast());
        libc::madvise(block.wrapping_sub(head).cast(), length, libc::MADV_HUGEPAGE);
    }
    block
}

/// Has glibc keep all blocks up to 32 MiB in one heap, and keep some of its free end.
fn use_one_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: these are documented parameters, with values in their ranges.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 128 << 20);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_keeps_its_bytes_and_its_alignment_as_it_grows_and_shrinks() {
        for align in [1, 16, 32, 128, 4096] {
            let mut layout = Layout::from_size_align(LARGE_BYTES, align).unwrap();
            // SAFETY: each slice is the whole of the block, which is freed with the layout that it last had.
            unsafe {
                let (mut block, mut byte) = (Allocator.alloc_zeroed(layout), 0);
                for size in [100, 200, LARGE_BYTES - 1, LARGE_BYTES, 1 << 20, HUGE_BYTES, LARGE_BYTES + 1, 1] {
                    block = Allocator.realloc(block, layout, size);
                    assert!(!block.is_null() && block.addr() % align == 0);
                    assert!(
                        std::slice::from_raw_parts(block, size.min(layout.size())).iter().all(|kept| *kept == byte)
                    );
                    (layout, byte) = (Layout::from_size_align(size, align).unwrap(), byte + 1);
                    block.write_bytes(byte, size);
                }
                Allocator.dealloc(block, layout);
            }
        }
    }
}
