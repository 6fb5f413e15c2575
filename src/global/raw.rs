//! Turns the policy's addresses into memory: all of the global allocator's `unsafe` is here.
#![allow(unsafe_code)]

use core::{
    alloc::{GlobalAlloc, Layout},
    ptr,
};

use spin::mutex::{SpinMutex, SpinMutexGuard};
use talc::{cell::TalcCell, source::Manual, wasm::WasmBinning};

use super::{
    GlobalHeap,
    accounts::Accounts,
    growth::{Growth, LinearMemory},
    large::{Area, Blocks, Grant, Tables},
    small::{SmallHeaps, is_small},
};

type Talc = talc::base::Talc<Manual, WasmBinning>;
type TableTalc = TalcCell<Manual, WasmBinning>;

#[inline]
fn pointer(address: usize) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address)
}

/// The tables' allocator lies at the start of its own first area, so the heap is free to move.
impl Tables for &'static TableTalc {
    fn new(area: Area) -> Self {
        let area = area.into_range();
        let place = pointer(area.start).cast::<TableTalc>();
        // SAFETY: an area is ours for ever, 64-byte aligned and some KiB long. The cell takes its
        // first bytes, and claims only the others.
        unsafe {
            place.write(TableTalc::new(Manual));
            (*place).claim(place.add(1).cast(), area.len() - size_of::<TableTalc>());
            &*place
        }
    }

    fn add(self, area: Area) {
        let area = area.into_range();
        // SAFETY: an area is ours for ever.
        unsafe { self.claim(pointer(area.start), area.len()) };
    }
}

struct Heaps {
    blocks: Blocks<&'static TableTalc>,
    small: SmallHeaps<Talc>,
}

// SAFETY: every reference to the tables' cell is inside `blocks`, so they change threads together.
unsafe impl Send for Heaps {}

impl Heaps {
    #[cold]
    fn start(slot: &mut Option<Self>, growth: &mut Growth) -> Option<()> {
        let heaps = slot.insert(Self {
            blocks: Blocks::new(growth)?,
            small: SmallHeaps::new(),
        });
        heaps.add_small_heap(heaps.blocks.largest_free_bytes(), growth)
    }

    fn add_small_heap(&mut self, bytes: usize, growth: &mut Growth) -> Option<()> {
        let layout = Layout::array::<u8>(bytes).ok()?;
        let start = self.blocks.allocate(layout, growth)?.address;
        let mut talc = Talc::new(Manual);
        // SAFETY: the block is talc's alone until `free` drops the one and frees the other.
        unsafe { talc.claim(pointer(start), bytes) };
        self.small.add(start..start + bytes, talc);
        Some(())
    }

    #[inline]
    fn allocate(&mut self, layout: Layout, growth: &mut Growth) -> Option<Grant> {
        if is_small(layout)
            && let Some(address) = self.allocate_small(layout, growth)
        {
            let used_bytes = layout.size();
            return Some(Grant {
                address,
                used_bytes,
            });
        }
        self.blocks.allocate(layout, growth)
    }

    #[inline]
    fn allocate_small(&mut self, layout: Layout, growth: &mut Growth) -> Option<usize> {
        (self.reuse_small(layout)).or_else(|| self.make_room_for_small(layout, growth))
    }

    #[inline]
    fn reuse_small(&mut self, layout: Layout) -> Option<usize> {
        self.small.allocate(layout, |talc| {
            // SAFETY: `GlobalAlloc`'s callers ask for no empty layout.
            let found = unsafe { talc.try_allocate(layout) }?;
            Some(found.as_ptr().expose_provenance())
        })
    }

    #[cold]
    fn make_room_for_small(&mut self, layout: Layout, growth: &mut Growth) -> Option<usize> {
        let mut sizes = self.small.next_sizes();
        if !sizes.any(|bytes| self.add_small_heap(bytes, growth).is_some()) {
            self.small.forget_refusals();
        }
        self.reuse_small(layout)
    }

    /// # Safety
    /// `start` is a live allocation of these heaps, with `layout`.
    #[inline]
    unsafe fn free(&mut self, start: *mut u8, layout: Layout) {
        let Some((index, talc)) = self.small.holding(start.addr(), layout) else {
            return self.blocks.free(start.addr());
        };
        // SAFETY: it lies in this talc's heap, so this talc made it.
        unsafe { talc.deallocate(start, layout) };
        if let Some(empty_heap) = self.small.note_free(index, layout) {
            self.blocks.free(empty_heap);
        }
    }

    /// Resizes in place and returns the same address, or returns that of a second allocation.
    ///
    /// # Safety
    /// `start` is a live allocation of these heaps with layout `old`, and `new` is not empty.
    unsafe fn reallocate(
        &mut self,
        start: *mut u8,
        [old, new]: [Layout; 2],
        growth: &mut Growth,
    ) -> Option<usize> {
        if let Some((_, talc)) = self.small.holding(start.addr(), old) {
            // SAFETY: it lies in this talc's heap, so this talc made it.
            if is_small(new) && unsafe { talc.try_realloc_in_place(start, old, new.size()) } {
                return Some(start.addr());
            }
            return Some(self.allocate(new, growth)?.address);
        }
        // Left where it is, a small rest of a block could split a hole for ever.
        let moved = is_small(new).then(|| self.allocate_small(new, growth));
        (moved.flatten()).or_else(|| self.blocks.reallocate(start.addr(), [old, new], growth))
    }
}

/// The allocator over any memory, so that tests can give it one that they control.
pub(super) struct Locked<M> {
    pub(super) accounts: Accounts,
    /// Its tables lie in `memory`, so it is dropped first.
    heaps: SpinMutex<Option<Heaps>>,
    pub(super) memory: M,
}

impl<M: LinearMemory> Locked<M> {
    /// # Safety
    /// The pages that `memory` adds are zero, have exposed provenance, and are used by nothing
    /// else for as long as the result or its allocations exist.
    pub(super) const unsafe fn over(memory: M, max_bytes: u64) -> Self {
        Self {
            accounts: Accounts::new(max_bytes),
            memory,
            heaps: SpinMutex::new(None),
        }
    }

    /// The lock spins, since a browser's main thread may not block. Without threads it is held only
    /// if a trap, such as a stack overflow, cut a call short: then failing is better than hanging.
    #[inline]
    fn lock(&self) -> Option<SpinMutexGuard<'_, Option<Heaps>>> {
        if cfg!(all(target_os = "unknown", not(target_feature = "atomics"))) {
            return self.heaps.try_lock();
        }
        Some(self.heaps.lock())
    }

    /// Runs a request that takes an allocation from one size to another, and accounts for it.
    #[inline]
    fn serve<R>(
        &self,
        [old_bytes, new_bytes]: [usize; 2],
        request: impl FnOnce(&mut Heaps, &mut Growth) -> Option<R>,
    ) -> Option<R> {
        let mut heaps = self.lock()?;
        let mut growth = Growth::new(&self.memory, &self.accounts);
        if heaps.is_none() {
            Heaps::start(&mut heaps, &mut growth);
        }
        let served = heaps.as_mut().and_then(|it| request(it, &mut growth));
        if served.is_some() {
            self.accounts.note_change(old_bytes, new_bytes);
        } else {
            let largest = (heaps.as_ref()).map_or(0, |it| it.blocks.largest_free_bytes());
            (self.accounts).note_failure(new_bytes, largest, growth.hit_budget);
        }
        served
    }

    fn grant(&self, layout: Layout) -> Option<Grant> {
        self.serve([0, layout.size()], |heaps, growth| {
            heaps.allocate(layout, growth)
        })
    }
}

// SAFETY: talc and the block manager hand out aligned ranges that overlap nothing live, from pages
// that are ours alone. The lock orders all calls, and none of them unwinds or allocates.
unsafe impl<M: LinearMemory> GlobalAlloc for Locked<M> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        (self.grant(layout)).map_or(ptr::null_mut(), |grant| pointer(grant.address))
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        self.grant(layout).map_or(ptr::null_mut(), |grant| {
            let start = pointer(grant.address);
            // SAFETY: these bytes are part of the new allocation.
            unsafe { start.write_bytes(0, grant.used_bytes) };
            start
        })
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        if let Some(Some(heaps)) = self.lock().as_deref_mut() {
            // SAFETY: our caller promises the same.
            unsafe { heaps.free(start, layout) };
            self.accounts.note_change(layout.size(), 0);
        }
    }

    unsafe fn realloc(&self, start: *mut u8, old: Layout, new_bytes: usize) -> *mut u8 {
        let served = self.serve([old.size(), new_bytes], |heaps, growth| {
            let new = Layout::from_size_align(new_bytes, old.align()).ok()?;
            // SAFETY: our caller promises the same.
            unsafe { heaps.reallocate(start, [old, new], growth) }
        });
        let Some(address) = served else {
            return ptr::null_mut();
        };
        if address != start.addr() {
            // SAFETY: both allocations are live, and at least this long.
            unsafe { start.copy_to_nonoverlapping(pointer(address), old.size().min(new_bytes)) };
            if let Some(Some(heaps)) = self.lock().as_deref_mut() {
                // SAFETY: the old allocation is still as our caller promised.
                unsafe { heaps.free(start, old) };
            }
        }
        pointer(address)
    }
}

#[cfg(all(target_arch = "wasm32", not(target_os = "emscripten")))]
impl Locked<super::host::ModuleMemory> {
    pub(super) const fn new(max_bytes: u64) -> Self {
        // SAFETY: `memory.grow` gives zeroed pages, each to one caller, and takes none back.
        unsafe { Self::over(super::host::ModuleMemory, max_bytes) }
    }
}

// SAFETY: every call goes to the same allocator, with our caller's promises.
unsafe impl GlobalAlloc for GlobalHeap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { self.0.allocator().alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { self.0.allocator().alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { self.0.allocator().dealloc(start, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, start: *mut u8, layout: Layout, new_bytes: usize) -> *mut u8 {
        // SAFETY: as above.
        unsafe { self.0.allocator().realloc(start, layout, new_bytes) }
    }
}
