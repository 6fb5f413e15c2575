//! The table that holds one record per block, outside the blocks' own bytes.

use core::ops::{Index, IndexMut};

use allocator_api2::{alloc::Allocator, vec::Vec};

use super::NoRoom;

/// An index into the table. A rented block keeps its id even when it is moved.
pub(crate) type Id = u32;

/// No block. In the address-ordered ring, this node stands for the top of the heap.
pub(crate) const NIL: Id = 0;

/// Set in `links[1]` of every node that is not a hole. Ids and addresses never reach this bit.
pub(super) const TAKEN: u32 = 1 << 31;

/// `links[1]` of a node that spans pages which others grew.
pub(super) const FENCE: u32 = u32::MAX;

/// One cache line, if the renter's record is 40 bytes at most.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub(crate) struct Node<T> {
    /// In granules, like `size`.
    pub(super) start: u32,
    pub(super) size: u32,
    pub(super) below: Id,
    pub(super) above: Id,
    /// A hole: its children in its bin's tree.
    /// A block in the address table: the next in its chain, and its key with [`TAKEN`].
    /// A fence: the end of what was handed out below it, and [`FENCE`].
    pub(super) links: [u32; 2],
    /// The renter's record. The block manager never reads or resets it.
    pub(crate) data: T,
}

impl<T> Node<T> {
    #[inline(always)]
    pub(crate) fn start(&self) -> u32 {
        self.start
    }

    #[inline(always)]
    pub(crate) fn size(&self) -> u32 {
        self.size
    }

    #[inline(always)]
    pub(crate) fn end(&self) -> u32 {
        self.start + self.size
    }

    /// The next block up, or [`NIL`].
    pub(crate) fn above(&self) -> Id {
        self.above
    }

    #[inline(always)]
    pub(super) fn is_hole(&self) -> bool {
        self.links[1] & TAKEN == 0
    }

    #[inline(always)]
    pub(super) fn is_fence(&self) -> bool {
        self.links[1] == FENCE
    }

    /// Best fit takes the hole of least rank: the smallest, and of those the lowest.
    #[inline(always)]
    pub(super) fn rank(&self) -> u64 {
        u64::from(self.size) << 32 | u64::from(self.start)
    }
}

pub(super) struct Nodes<T, A: Allocator> {
    /// Never empty: [`NIL`] is its first entry.
    pub(super) table: Vec<Node<T>, A>,
    /// Unused nodes, chained through `above`.
    spare: Id,
}

impl<T: Default, A: Allocator> Nodes<T, A> {
    /// Nodes made at a time, so that the table's pages are touched only as they are needed.
    const BATCH: usize = 32;

    pub(super) fn new_in(allocator: A) -> Result<Self, NoRoom> {
        let mut table = Vec::new_in(allocator);
        table.try_reserve(Self::BATCH + 1)?;
        table.push(Self::blank(NIL));
        Ok(Self { table, spare: NIL })
    }

    fn blank(above: Id) -> Node<T> {
        Node {
            above,
            links: [NIL, TAKEN],
            ..Node::default()
        }
    }

    /// Makes sure that the next `count` calls of [`Self::take`] have a node to return.
    pub(super) fn reserve(&mut self, count: usize) -> Result<(), NoRoom> {
        let (mut missing, mut id) = (count, self.spare);
        while missing > 0 && id != NIL {
            (missing, id) = (missing - 1, self[id].above);
        }
        if missing == 0 {
            return Ok(());
        }
        let added = missing.max(Self::BATCH);
        let len = self.table.len().saturating_add(added);
        if len >= TAKEN as usize {
            return Err(NoRoom::Bookkeeping);
        }
        self.table.try_reserve(added)?;
        for next in self.table.len() + 1..len {
            self.table.push(Self::blank(next as Id));
        }
        self.table.push(Self::blank(self.spare));
        self.spare = (len - added) as Id;
        Ok(())
    }
}

impl<T, A: Allocator> Nodes<T, A> {
    pub(super) fn len(&self) -> usize {
        self.table.len()
    }

    #[inline(always)]
    pub(super) fn get(&self, id: Id) -> Option<&Node<T>> {
        self.table.get(id as usize)
    }

    #[inline(always)]
    pub(super) fn has_spare(&self) -> bool {
        self.spare != NIL
    }

    /// An unused node. One must have been reserved.
    #[inline(always)]
    pub(super) fn take(&mut self) -> Id {
        let id = self.spare;
        debug_assert_ne!(id, NIL);
        self.spare = self[id].above;
        id
    }

    #[inline(always)]
    pub(super) fn recycle(&mut self, id: Id) {
        self[id].above = self.spare;
        self.spare = id;
    }

    /// Makes a taken block of `size` granules at `start`, just below the node `above`.
    #[inline(always)]
    pub(super) fn insert_below(&mut self, above: Id, start: u32, size: u32) -> Id {
        let id = self.take();
        let below = core::mem::replace(&mut self[above].below, id);
        self[below].above = id;
        let node = &mut self[id];
        (node.start, node.size, node.below, node.above) = (start, size, below, above);
        node.links[1] = TAKEN;
        id
    }

    /// Takes a node out of the ring and recycles it.
    #[inline(always)]
    pub(super) fn remove(&mut self, id: Id) {
        let Node { below, above, .. } = self[id];
        self[below].above = above;
        self[above].below = below;
        self.recycle(id);
    }
}

// Ids come from the table itself; those from outside go through `get` first.
impl<T, A: Allocator> Index<Id> for Nodes<T, A> {
    type Output = Node<T>;

    #[inline(always)]
    fn index(&self, id: Id) -> &Node<T> {
        &self.table[id as usize]
    }
}

impl<T, A: Allocator> IndexMut<Id> for Nodes<T, A> {
    #[inline(always)]
    fn index_mut(&mut self, id: Id) -> &mut Node<T> {
        &mut self.table[id as usize]
    }
}
