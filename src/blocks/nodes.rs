//! The table that holds one record per block, outside the blocks' own bytes.

use core::ops::{Index, IndexMut};

use allocator_api2::{alloc::Allocator, vec::Vec};

use super::NoRoom;

/// An index into the table. A rented block keeps its id even when it is moved.
pub(crate) type Id = u32;

/// No block. In the address-ordered ring, this node stands for the top of the heap.
pub(crate) const NIL: Id = 0;

/// Set in `links[1]` of every node that is not a hole. Ids and addresses never reach this bit.
const TAKEN: u32 = 1 << 31;

/// `links[1]` of a node that spans pages which others grew.
const FENCE: u32 = u32::MAX;

/// One cache line, if the renter's record is 40 bytes at most.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub(crate) struct Node<T> {
    /// In granules, like `size`.
    pub(super) start: u32,
    pub(super) size: u32,
    pub(super) below: Id,
    pub(super) above: Id,
    /// Holes, filed blocks and fences each use these in their own way: see the accessors.
    links: [u32; 2],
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
    pub(super) fn is_rented(&self) -> bool {
        !self.is_hole() && !self.is_fence()
    }

    #[inline(always)]
    pub(super) fn is_fence(&self) -> bool {
        self.links[1] == FENCE
    }

    /// A tree orders its holes by rank: by size, and then by address.
    #[inline(always)]
    pub(super) fn rank(&self) -> u64 {
        rank_of(self.size, self.start)
    }
}

#[inline(always)]
pub(super) fn rank_of(size: u32, start: u32) -> u64 {
    u64::from(size) << 32 | u64::from(start)
}

/// A hole's place in its bin.
impl<T> Node<T> {
    /// Makes this a hole that is linked to no other.
    #[inline(always)]
    pub(super) fn mark_hole(&mut self) {
        self.links = [NIL; 2];
    }

    /// A hole that is in no list or bin is linked to itself, so that unlinking it changes nothing.
    pub(super) fn mark_set_aside(&mut self, own_id: Id) {
        self.links = [own_id; 2];
    }

    #[inline(always)]
    pub(super) fn is_set_aside(&self, own_id: Id) -> bool {
        self.links[1] == own_id
    }

    #[inline(always)]
    pub(super) fn is_unlinked(&self) -> bool {
        self.links == [NIL; 2]
    }

    /// Its neighbours in a list take the places of its children in a tree.
    #[inline(always)]
    pub(super) fn newer(&self) -> Id {
        self.child(0)
    }

    #[inline(always)]
    pub(super) fn older(&self) -> Id {
        self.child(1)
    }

    /// [`NIL`] may be given one too, which nothing reads. That saves a branch.
    #[inline(always)]
    pub(super) fn set_newer(&mut self, id: Id) {
        debug_assert!(self.is_hole() || self.size == 0);
        self.links[0] = id;
    }

    #[inline(always)]
    pub(super) fn set_older(&mut self, id: Id) {
        self.set_child(1, id);
    }

    #[inline(always)]
    pub(super) fn child(&self, side: usize) -> Id {
        debug_assert!(self.is_hole());
        self.links[side]
    }

    #[inline(always)]
    pub(super) fn set_child(&mut self, side: usize, child: Id) {
        debug_assert!(self.is_hole() && child < TAKEN);
        self.links[side] = child;
    }
}

/// A rented block's place in the address table.
impl<T> Node<T> {
    /// Makes this a rented block that is not filed.
    #[inline(always)]
    pub(super) fn mark_rented(&mut self) {
        self.links[1] = TAKEN;
    }

    #[inline(always)]
    pub(super) fn file(&mut self, key: u32, next: Id) {
        debug_assert!(self.is_rented() && (self.start..self.end()).contains(&key));
        self.links = [next, key | TAKEN];
    }

    #[inline(always)]
    pub(super) fn key(&self) -> u32 {
        debug_assert!(self.is_rented());
        self.links[1] & !TAKEN
    }

    #[inline(always)]
    pub(super) fn next_filed(&self) -> Id {
        debug_assert!(self.is_rented());
        self.links[0]
    }

    #[inline(always)]
    pub(super) fn set_next_filed(&mut self, next: Id) {
        debug_assert!(self.is_rented());
        self.links[0] = next;
    }
}

/// A fence remembers the high-water mark of the pages below it.
impl<T> Node<T> {
    pub(super) fn mark_fence(&mut self, touched_end: u32) {
        debug_assert!(touched_end <= self.start);
        self.links = [touched_end, FENCE];
    }

    pub(super) fn touched_end_below(&self) -> u32 {
        debug_assert!(self.is_fence());
        self.links[0]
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

    /// Makes sure that the next `count` calls of [`Edit::take`] have a node to return.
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

    #[inline(always)]
    pub(super) fn edit(&mut self) -> Edit<'_, T> {
        Edit {
            table: &mut self.table,
            spare: &mut self.spare,
        }
    }
}

/// The table, borrowed for several changes. The compiler cannot tell that writing a node leaves the
/// vector's address and length alone, so without this it loads and checks them again each time.
pub(super) struct Edit<'a, T> {
    pub(super) table: &'a mut [Node<T>],
    spare: &'a mut Id,
}

impl<T> Edit<'_, T> {
    /// An unused node. One must have been reserved.
    #[inline(always)]
    pub(super) fn take(&mut self) -> Id {
        let id = *self.spare;
        debug_assert_ne!(id, NIL);
        *self.spare = self[id].above;
        id
    }

    #[inline(always)]
    pub(super) fn recycle(&mut self, id: Id) {
        debug_assert_ne!(id, NIL);
        self[id].above = core::mem::replace(self.spare, id);
    }

    /// Makes two nodes neighbours in the ring.
    #[inline(always)]
    pub(super) fn link(&mut self, below: Id, above: Id) {
        self[below].above = above;
        self[above].below = below;
    }

    /// Makes a rented block of `size` granules at `start`, just below the node `above`.
    #[inline(always)]
    pub(super) fn insert_below(&mut self, above: Id, start: u32, size: u32) -> Id {
        let id = self.take();
        self.link(self[above].below, id);
        self.link(id, above);
        let node = &mut self[id];
        (node.start, node.size) = (start, size);
        node.mark_rented();
        id
    }

    /// Takes a node out of the ring and recycles it.
    #[inline(always)]
    pub(super) fn remove(&mut self, id: Id) {
        let Node { below, above, .. } = self[id];
        debug_assert!(self[below].above == id && self[above].below == id);
        self.link(below, above);
        self.recycle(id);
    }
}

impl<T> Index<Id> for Edit<'_, T> {
    type Output = Node<T>;

    #[inline(always)]
    fn index(&self, id: Id) -> &Node<T> {
        &self.table[id as usize]
    }
}

impl<T> IndexMut<Id> for Edit<'_, T> {
    #[inline(always)]
    fn index_mut(&mut self, id: Id) -> &mut Node<T> {
        &mut self.table[id as usize]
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
