//! The holes, ordered by size and then by address.
//!
//! Two bitmaps lead to the first bin that can serve a size. A bin spans 3% of a size, so it
//! nearly always holds one hole; when it holds more they form a splay tree, which keeps best fit
//! exact at a logarithmic amortised cost however many holes there are.

use super::nodes::{Id, NIL, Node};

const BINS: usize = 1024;
const WORDS: usize = BINS / 64;
const LOWER: usize = 0;
const HIGHER: usize = 1;

pub(super) struct Holes {
    /// The hole that changed last, or [`NIL`]. It is in no bin, since the next operation is likely
    /// to change it again, but it competes on equal terms.
    loose: Id,
    /// Bit `w` is set when `filled_bins[w]` is not zero.
    filled_words: u32,
    filled_bins: [u64; WORDS],
    roots: [Id; BINS],
}

/// Sizes below 64 have a bin each; every doubling above has 32.
#[inline(always)]
fn bin_of(size: u32) -> usize {
    let shift = 26 - (size | 32).leading_zeros();
    ((shift << 5) + (size >> shift)) as usize % BINS
}

impl Holes {
    pub(super) const fn new() -> Self {
        Self {
            loose: NIL,
            filled_words: 0,
            filled_bins: [0; WORDS],
            roots: [NIL; BINS],
        }
    }

    /// Makes `id` a hole. Its size and start may change only after [`Self::remove`].
    #[inline(always)]
    pub(super) fn insert<T>(&mut self, nodes: &mut [Node<T>], id: Id) {
        nodes[id as usize].links = [NIL; 2];
        let id = core::mem::replace(&mut self.loose, id);
        if id == NIL {
            return;
        }
        let bin = bin_of(nodes[id as usize].size);
        let root = core::mem::replace(&mut self.roots[bin], id);
        if root == NIL {
            self.filled_bins[bin / 64] |= 1 << (bin % 64);
            self.filled_words |= 1 << (bin / 64);
        } else {
            replace_root(nodes, root, id);
        }
    }

    #[inline(always)]
    pub(super) fn remove<T>(&mut self, nodes: &mut [Node<T>], id: Id) {
        if id == self.loose {
            self.loose = NIL;
            return;
        }
        let bin = bin_of(nodes[id as usize].size);
        let root = self.roots[bin];
        if root == id && nodes[id as usize].links == [NIL; 2] {
            self.roots[bin] = NIL;
            let word = &mut self.filled_bins[bin / 64];
            *word &= !(1 << (bin % 64));
            self.filled_words &= !(u32::from(*word == 0) << (bin / 64));
        } else {
            self.roots[bin] = without(nodes, root, id);
        }
    }

    /// The first hole whose rank is `rank` or more, or [`NIL`].
    #[inline(always)]
    pub(super) fn first_from<T>(&mut self, nodes: &mut [Node<T>], rank: u64) -> Id {
        let binned = self.first_binned_from(nodes, rank);
        // Ranks below `rank`, the zero of NIL among them, wrap to distances beyond any real one.
        let distance = |id: Id| nodes[id as usize].rank().wrapping_sub(rank);
        let (loose, best) = (distance(self.loose), distance(binned));
        if loose < best { self.loose } else { binned }
    }

    #[inline(always)]
    fn first_binned_from<T>(&mut self, nodes: &mut [Node<T>], rank: u64) -> Id {
        let mut bin = bin_of((rank >> 32) as u32);
        loop {
            let mut word = bin / 64;
            let mut bins = self.filled_bins[word % WORDS] & (u64::MAX << (bin % 64));
            if bins == 0 {
                let words = self.filled_words & (!1 << word);
                if words == 0 {
                    return NIL;
                }
                word = words.trailing_zeros() as usize;
                bins = self.filled_bins[word % WORDS];
            }
            bin = (word * 64 + bins.trailing_zeros() as usize) % BINS;
            let root = self.roots[bin];
            let node = &nodes[root as usize];
            if node.rank() >= rank && node.links[LOWER] == NIL {
                return root;
            }
            if node.links != [NIL; 2] {
                let root = splay(nodes, root, rank);
                self.roots[bin] = root;
                let found = ceiling(nodes, root, rank);
                if found != NIL {
                    return found;
                }
            }
            // Only the size's own bin can hold nothing large enough, so this happens once at most.
            bin += 1;
        }
    }

    pub(super) fn largest_size<T>(&self, nodes: &[Node<T>]) -> u32 {
        let mut largest = NIL;
        if let Some(word) = self.filled_words.checked_ilog2() {
            let word = word as usize;
            let mut id = self.roots[word * 64 + self.filled_bins[word].ilog2() as usize];
            while id != NIL {
                (largest, id) = (id, nodes[id as usize].links[HIGHER]);
            }
        }
        nodes[largest as usize]
            .size
            .max(nodes[self.loose as usize].size)
    }
}

/// Rearranges a tree so that its root has `rank`, or is a neighbour of it. Returns that root.
#[inline(never)]
fn splay<T>(nodes: &mut [Node<T>], mut root: Id, rank: u64) -> Id {
    // Per side: the tree of nodes left behind on that side, and the one of them nearest to `rank`.
    let (mut passed, mut nearest) = ([NIL; 2], [NIL; 2]);
    while nodes[root as usize].rank() != rank {
        let toward = usize::from(rank > nodes[root as usize].rank());
        let away = 1 - toward;
        let mut child = nodes[root as usize].links[toward];
        if child == NIL {
            break;
        }
        let child_rank = nodes[child as usize].rank();
        if child_rank != rank && usize::from(rank > child_rank) == toward {
            nodes[root as usize].links[toward] = nodes[child as usize].links[away];
            nodes[child as usize].links[away] = root;
            (root, child) = (child, nodes[child as usize].links[toward]);
            if child == NIL {
                break;
            }
        }
        match nearest[away] {
            NIL => passed[away] = root,
            parent => nodes[parent as usize].links[toward] = root,
        }
        nearest[away] = root;
        root = child;
    }
    for side in [LOWER, HIGHER] {
        if nearest[side] != NIL {
            nodes[nearest[side] as usize].links[1 - side] = nodes[root as usize].links[side];
            nodes[root as usize].links[side] = passed[side];
        }
    }
    root
}

/// Adds the childless node `id` to a tree, as its new root.
#[inline(never)]
fn replace_root<T>(nodes: &mut [Node<T>], root: Id, id: Id) {
    let rank = nodes[id as usize].rank();
    let root = splay(nodes, root, rank);
    let side = usize::from(rank > nodes[root as usize].rank());
    nodes[id as usize].links[side] = core::mem::replace(&mut nodes[root as usize].links[side], NIL);
    nodes[id as usize].links[1 - side] = root;
}

/// Takes `id` out of a tree, and returns the root of the rest.
#[inline(never)]
fn without<T>(nodes: &mut [Node<T>], root: Id, id: Id) -> Id {
    let rank = nodes[id as usize].rank();
    if root != id {
        splay(nodes, root, rank);
    }
    let [lower, higher] = nodes[id as usize].links;
    if lower == NIL {
        return higher;
    }
    let root = splay(nodes, lower, rank);
    nodes[root as usize].links[HIGHER] = higher;
    root
}

/// In a tree just splayed to `rank`: the first node whose rank is that or more, or [`NIL`].
#[inline(never)]
fn ceiling<T>(nodes: &mut [Node<T>], root: Id, rank: u64) -> Id {
    let higher = nodes[root as usize].links[HIGHER];
    if nodes[root as usize].rank() >= rank {
        return root;
    }
    if higher == NIL {
        return NIL;
    }
    let found = splay(nodes, higher, rank);
    nodes[root as usize].links[HIGHER] = found;
    found
}
