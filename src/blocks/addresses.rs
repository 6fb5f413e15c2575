//! Finds a block by its address, for callers that keep nothing but a pointer.

use allocator_api2::{alloc::Allocator, vec::Vec};

use super::{
    Heap, NoRoom,
    nodes::{Id, NIL, Nodes},
};

/// A hash table whose chains run through the nodes, so that entering a block cannot fail.
pub(super) struct Addresses<A: Allocator> {
    /// A power of two long, and at least twice as long as the node table.
    chains: Vec<Id, A>,
    shift: u32,
}

impl<A: Allocator + Clone> Addresses<A> {
    pub(super) fn new_in(allocator: A, len: usize) -> Result<Self, NoRoom> {
        let len = len.saturating_mul(2).max(256).next_power_of_two();
        let mut chains = Vec::new_in(allocator);
        chains.try_reserve_exact(len)?;
        chains.resize(len, NIL);
        let shift = 32 - len.ilog2();
        Ok(Self { chains, shift })
    }

    /// Keeps the chains short as the node table grows. Without memory for that they get longer.
    pub(super) fn keep_up_with<T>(&mut self, nodes: &mut Nodes<T, A>) {
        if self.chains.len() / 2 < nodes.len()
            && let Ok(larger) = Self::new_in(self.chains.allocator().clone(), nodes.len())
        {
            for mut id in core::mem::replace(self, larger).chains {
                while id != NIL {
                    let (key, next) = (nodes[id].key(), nodes[id].next_filed());
                    self.enter(nodes, id, key);
                    id = next;
                }
            }
        }
    }

    #[inline(always)]
    fn chain_of(&self, key: u32) -> usize {
        // Multiplying by 2^32 over the golden ratio spreads addresses of any stride. Those of one
        // KiB stay side by side in the table, since small blocks come and go with their neighbours.
        (((key >> 4).wrapping_mul(0x9E37_79B9) >> self.shift) ^ (key & 15)) as usize
    }

    #[inline(always)]
    fn enter<T>(&mut self, nodes: &mut Nodes<T, A>, id: Id, key: u32) {
        let chain = self.chain_of(key);
        nodes[id].file(key, core::mem::replace(&mut self.chains[chain], id));
    }
}

impl<T: Default, A: Allocator + Clone> Heap<T, A> {
    /// Files a rented block under `key`, a granule inside it. The block must not move, and must be
    /// withdrawn before it is freed.
    #[inline(always)]
    pub(crate) fn file_address(&mut self, id: Id, key: u32) {
        debug_assert_eq!(self.find_address(key), NIL);
        self.addresses.enter(&mut self.nodes, id, key);
    }

    /// The key under which a filed block is found.
    #[inline(always)]
    pub(crate) fn address_of(&self, id: Id) -> u32 {
        self.nodes[id].key()
    }

    /// The block filed under `key`, or [`NIL`].
    pub(crate) fn find_address(&self, key: u32) -> Id {
        let mut id = self.addresses.chains[self.addresses.chain_of(key)];
        while id != NIL && self.nodes[id].key() != key {
            id = self.nodes[id].next_filed();
        }
        id
    }

    /// Like [`Self::find_address`], and takes the block out of the table.
    #[inline(always)]
    pub(crate) fn withdraw_address(&mut self, key: u32) -> Id {
        let chain = self.addresses.chain_of(key);
        let (mut previous, mut id) = (NIL, self.addresses.chains[chain]);
        while id != NIL {
            let next = self.nodes[id].next_filed();
            if self.nodes[id].key() == key {
                match previous {
                    NIL => self.addresses.chains[chain] = next,
                    _ => self.nodes[previous].set_next_filed(next),
                }
                break;
            }
            (previous, id) = (id, next);
        }
        id
    }
}
