//! The holes of one bin, as a treap: a search tree by rank, and a heap by a hash of the id. That
//! keeps its depth logarithmic in expectation, whatever the sizes and their order.
//!
//! Each operation is a short loop, so that the hot paths can inline it and call no function.

use super::nodes::{Id, NIL, Node};

const LOWER: usize = 0;
const HIGHER: usize = 1;

/// A place that holds a node: a side of its parent, or the root if that is [`NIL`].
type Slot = (Id, usize);

pub(super) struct Tree<'a, T> {
    pub(super) nodes: &'a mut [Node<T>],
    pub(super) root: &'a mut Id,
}

/// Ids are handed out in sequence, so the hash must break up sequences.
#[inline(always)]
fn priority(id: Id) -> u32 {
    let mixed = id.wrapping_mul(0x9E37_79B9);
    (mixed ^ mixed >> 16).wrapping_mul(0x9E37_79B9)
}

impl<T> Tree<'_, T> {
    #[inline(always)]
    fn put(&mut self, (parent, side): Slot, id: Id) {
        match parent {
            NIL => *self.root = id,
            _ => self.nodes[parent as usize].set_child(side, id),
        }
    }

    /// Walks toward `rank` until `stops` or an empty slot. Returns that slot, and what it holds.
    #[inline(always)]
    fn descend(&self, rank: u64, stops: impl Fn(Id) -> bool) -> (Slot, Id) {
        let (mut slot, mut id) = ((NIL, LOWER), *self.root);
        while id != NIL && !stops(id) {
            let node = &self.nodes[id as usize];
            slot = (id, usize::from(rank > node.rank()));
            id = node.child(slot.1);
        }
        (slot, id)
    }

    /// Puts `id` where its priority belongs, and parts the nodes that were there between its sides.
    #[inline(always)]
    pub(super) fn insert(&mut self, id: Id) {
        let rank = self.nodes[id as usize].rank();
        let (slot, mut next) = self.descend(rank, |other| priority(other) < priority(id));
        self.put(slot, id);
        let (mut lower, mut higher) = ((id, LOWER), (id, HIGHER));
        while next != NIL {
            let node = &mut self.nodes[next as usize];
            let is_lower = node.rank() < rank;
            let inner = (next, usize::from(is_lower));
            let end = match is_lower {
                true => core::mem::replace(&mut lower, inner),
                false => core::mem::replace(&mut higher, inner),
            };
            let parted = core::mem::replace(&mut next, node.child(inner.1));
            node.set_child(inner.1, NIL);
            self.put(end, parted);
        }
    }

    /// Takes `id` out, and merges its two sides into its place.
    #[inline(always)]
    pub(super) fn remove(&mut self, id: Id) {
        let node = &self.nodes[id as usize];
        let (mut lower, mut higher) = (node.child(LOWER), node.child(HIGHER));
        let (mut slot, found) = self.descend(node.rank(), |other| other == id);
        debug_assert_eq!(found, id, "the hole changed while it was in its bin");
        while lower != NIL && higher != NIL {
            let lower_wins = priority(lower) > priority(higher);
            let inner = (
                if lower_wins { lower } else { higher },
                usize::from(lower_wins),
            );
            self.put(core::mem::replace(&mut slot, inner), inner.0);
            let rest = self.nodes[inner.0 as usize].child(inner.1);
            (lower, higher) = if lower_wins {
                (rest, higher)
            } else {
                (lower, rest)
            };
        }
        self.put(slot, lower.max(higher));
    }
}

/// The first node under `root` whose rank is `rank` or more, or [`NIL`].
#[inline(always)]
pub(super) fn first_from<T>(nodes: &[Node<T>], root: Id, rank: u64) -> Id {
    let (mut found, mut id) = (NIL, root);
    while id != NIL {
        let node = &nodes[id as usize];
        (found, id) = match node.rank() >= rank {
            true => (id, node.child(LOWER)),
            false => (found, node.child(HIGHER)),
        };
    }
    found
}

/// The node of the highest rank under `root`.
pub(super) fn last<T>(nodes: &[Node<T>], mut root: Id) -> Id {
    while nodes[root as usize].child(HIGHER) != NIL {
        root = nodes[root as usize].child(HIGHER);
    }
    root
}
