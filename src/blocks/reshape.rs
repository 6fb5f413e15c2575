//! Changes to blocks that stay rented.

use allocator_api2::alloc::Allocator;

use super::{
    Heap, NoRoom, Pages, Reach,
    nodes::{Id, NIL, Node},
};

impl<T: Default, A: Allocator + Clone> Heap<T, A> {
    /// Keeps the first `size` granules in `id`, and returns the rest, which must not be empty, as
    /// a rented block of its own. One node must have been reserved.
    pub(crate) fn split(&mut self, id: Id, size: u32) -> Id {
        let node = &mut self.nodes[id];
        debug_assert!(node.is_rented() && 0 < size && size < node.size);
        let (above, start, rest) = (node.above, node.start + size, node.size - size);
        node.size = size;
        self.nodes.edit().insert_below(above, start, rest)
    }

    /// Frees many blocks in turn, merging neighbours while they are still rented, which is far
    /// cheaper than making a hole of each. Pass what the last call returned as `run`, or [`NIL`] at
    /// first; the final result is a block that the caller must free.
    #[inline(always)]
    pub(crate) fn free_in_run(&mut self, run: Id, id: Id) -> Id {
        let Node { below, above, .. } = self.nodes[id];
        let (lower, upper) = match run {
            NIL => return id,
            _ if run == above => (id, run),
            _ if run == below => (run, id),
            _ => {
                self.free(run);
                return id;
            }
        };
        debug_assert_eq!(self.nodes[lower].end(), self.nodes[upper].start);
        let mut nodes = self.nodes.edit();
        nodes[lower].size += nodes[upper].size;
        nodes.remove(upper);
        lower
    }

    /// Changes a block's size without moving it.
    pub(crate) fn resize(&mut self, id: Id, size: u32, reach: Reach) -> Result<(), NoRoom> {
        self.reserve(1)?;
        let node = &self.nodes[id];
        let (above, end) = (node.above, node.start + size);
        if size < node.size {
            let rest = self.split(id, size);
            self.free(rest);
        } else if size > node.size {
            let added = size - node.size;
            let is_free = above == NIL || self.nodes[above].is_hole();
            if !is_free || end > self.limit_in(above, reach) {
                return Err(NoRoom::Heap);
            }
            self.touch(above, end);
            let extension = self.cut(above, added);
            self.nodes.edit().remove(extension);
            self.nodes[id].size = size;
        }
        Ok(())
    }

    /// Like [`Self::resize`], growing the memory if the block is the last one.
    pub(crate) fn resize_growing(
        &mut self,
        id: Id,
        size: u32,
        pages: &mut impl Pages,
    ) -> Result<(), NoRoom> {
        let node = &self.nodes[id];
        if node.above == NIL {
            self.extend_tail(node.start + size, pages)?;
        }
        self.resize(id, size, Reach::Owned)
    }

    /// Gives each of two rented blocks the other's place, so that an id can outlive a move.
    pub(crate) fn exchange(&mut self, a: Id, b: Id) {
        debug_assert!(a != b && self.nodes[a].is_rented() && self.nodes[b].is_rented());
        let renamed = |id| match id {
            _ if id == a => b,
            _ if id == b => a,
            _ => id,
        };
        let places = [b, a].map(|id| {
            let node = &self.nodes[id];
            (
                node.start,
                node.size,
                renamed(node.below),
                renamed(node.above),
            )
        });
        for (id, place) in [a, b].into_iter().zip(places) {
            let node = &mut self.nodes[id];
            (node.start, node.size, node.below, node.above) = place;
            self.nodes[place.2].above = id;
            self.nodes[place.3].below = id;
        }
    }

    /// A node that holds no space, for a renter's record alone. One must have been reserved.
    pub(crate) fn take_record(&mut self) -> Id {
        let id = self.nodes.edit().take();
        let node = &mut self.nodes[id];
        (node.start, node.size) = (0, 0);
        node.mark_rented();
        id
    }

    pub(crate) fn return_record(&mut self, id: Id) {
        debug_assert_eq!(self.nodes[id].size, 0);
        self.nodes.edit().recycle(id);
    }
}
