//! The holes, ordered by size.
//!
//! Each small size has a list to itself, with the newest hole first. Larger holes go into bins that
//! span 3% of a size, so that a bin nearly always holds one. When it holds more they form a
//! [tree](super::tree), ordered by size and then by address, which keeps best fit exact however
//! many holes there are. Bitmaps lead to the first list or bin that can serve a size.

use super::{
    nodes::{Id, NIL, Node, rank_of},
    tree::{self, Tree},
};

/// Sizes below this are small.
pub(super) const LISTED_SIZES: u32 = 64;

const BINS: usize = 1024;
const WORDS: usize = BINS / 64;

pub(super) struct Holes {
    /// The larger hole that changed last, or [`NIL`]. It is in no bin, since the next operation is
    /// likely to change it again, but it competes on equal terms.
    loose: Id,
    lists: Lists,
    bins: Bins,
}

impl Holes {
    pub(super) const fn new() -> Self {
        Self {
            loose: NIL,
            lists: Lists {
                filled: 0,
                heads: [NIL; LISTED_SIZES as usize],
            },
            bins: Bins {
                filled_words: 0,
                filled: [0; WORDS],
                roots: [NIL; BINS],
            },
        }
    }

    /// Makes `id` a hole. Its size and start may change only after [`Self::remove`].
    #[inline(always)]
    pub(super) fn insert<T>(&mut self, nodes: &mut [Node<T>], id: Id) {
        nodes[id as usize].mark_hole();
        match nodes[id as usize].size < LISTED_SIZES {
            true => self.lists.insert(nodes, id),
            false => self.replace_loose(nodes, id),
        }
    }

    /// Puts the loose hole into its bin, and makes `loose` the next.
    #[inline(always)]
    fn replace_loose<T>(&mut self, nodes: &mut [Node<T>], loose: Id) {
        let id = core::mem::replace(&mut self.loose, loose);
        if id != NIL {
            self.bins.insert(nodes, id);
        }
    }

    #[inline(always)]
    pub(super) fn remove<T>(&mut self, nodes: &mut [Node<T>], id: Id) {
        debug_assert!(nodes[id as usize].is_hole());
        if id == self.loose {
            self.loose = NIL;
        } else if nodes[id as usize].size < LISTED_SIZES {
            self.lists.remove(nodes, id);
        } else {
            self.bins.remove(nodes, id);
        }
    }

    /// The best hole of `size` granules or more, or [`NIL`].
    #[inline(always)]
    pub(super) fn best_for<T>(&self, nodes: &[Node<T>], size: u32) -> Id {
        if let Some(listed) = self.lists.first_from(size) {
            return listed;
        }
        let (loose, binned) = (
            &nodes[self.loose as usize],
            self.bins.first_from(nodes, size, 0),
        );
        match loose.size >= size && (binned == NIL || loose.rank() < nodes[binned as usize].rank())
        {
            true => self.loose,
            false => binned,
        }
    }

    /// The next best hole after `id`, or [`NIL`].
    pub(super) fn next_after<T>(&mut self, nodes: &mut [Node<T>], id: Id) -> Id {
        self.replace_loose(nodes, NIL);
        let node = &nodes[id as usize];
        match node.size < LISTED_SIZES {
            true if node.older() != NIL => node.older(),
            true => self.best_for(nodes, node.size + 1),
            false => self.bins.first_from(nodes, node.size, node.start + 1),
        }
    }

    pub(super) fn largest_size<T>(&self, nodes: &[Node<T>]) -> u32 {
        let sizes = [self.loose, self.bins.last(nodes)].map(|id| nodes[id as usize].size);
        sizes
            .into_iter()
            .fold(self.lists.filled.checked_ilog2().unwrap_or(0), u32::max)
    }
}

struct Lists {
    /// Bit `s` is set when there is a hole of size `s`.
    filled: u64,
    heads: [Id; LISTED_SIZES as usize],
}

impl Lists {
    #[inline(always)]
    fn insert<T>(&mut self, nodes: &mut [Node<T>], id: Id) {
        let size = nodes[id as usize].size;
        let older = core::mem::replace(&mut self.heads[size as usize], id);
        self.filled |= 1 << size;
        nodes[id as usize].set_older(older);
        nodes[older as usize].set_newer(id);
    }

    #[inline(always)]
    fn remove<T>(&mut self, nodes: &mut [Node<T>], id: Id) {
        let node = &nodes[id as usize];
        let (size, newer, older) = (node.size, node.newer(), node.older());
        debug_assert_eq!(newer == NIL, self.heads[size as usize] == id);
        nodes[older as usize].set_newer(newer);
        if newer == NIL {
            self.heads[size as usize] = older;
            self.filled ^= u64::from(older == NIL) << size;
        } else {
            nodes[newer as usize].set_older(older);
        }
    }

    /// The newest of the smallest holes that have `size` or more.
    #[inline(always)]
    fn first_from(&self, size: u32) -> Option<Id> {
        let filled = self.filled.checked_shr(size)?;
        self.heads
            .get((size + filled.trailing_zeros()) as usize)
            .copied()
    }
}

struct Bins {
    /// Bit `w` is set when `filled[w]` is not zero.
    filled_words: u32,
    filled: [u64; WORDS],
    roots: [Id; BINS],
}

/// Every doubling has 32 bins. Those of the small sizes stay empty.
#[inline(always)]
fn bin_of(size: u32) -> usize {
    let shift = 26 - (size | 32).leading_zeros();
    ((shift << 5) + (size >> shift)) as usize % BINS
}

impl Bins {
    #[inline(always)]
    fn insert<T>(&mut self, nodes: &mut [Node<T>], id: Id) {
        let bin = bin_of(nodes[id as usize].size);
        let root = &mut self.roots[bin];
        if *root != NIL {
            return Tree { nodes, root }.insert(id);
        }
        *root = id;
        self.filled[bin / 64] |= 1 << (bin % 64);
        self.filled_words |= 1 << (bin / 64);
    }

    #[inline(always)]
    fn remove<T>(&mut self, nodes: &mut [Node<T>], id: Id) {
        let bin = bin_of(nodes[id as usize].size);
        let root = &mut self.roots[bin];
        if *root != id || !nodes[id as usize].is_unlinked() {
            if !nodes[id as usize].is_set_aside(id) {
                Tree { nodes, root }.remove(id);
            }
            return;
        }
        *root = NIL;
        let word = &mut self.filled[bin / 64];
        *word &= !(1 << (bin % 64));
        self.filled_words &= !(u32::from(*word == 0) << (bin / 64));
    }

    /// The best hole for `size`, leaving out those of exactly that size which lie below `start`.
    #[inline(always)]
    fn first_from<T>(&self, nodes: &[Node<T>], size: u32, start: u32) -> Id {
        let mut bin = bin_of(size);
        loop {
            let mut word = bin / 64;
            let mut bins = self.filled[word % WORDS] & (u64::MAX << (bin % 64));
            if bins == 0 {
                let words = self.filled_words & (!1 << word);
                if words == 0 {
                    return NIL;
                }
                word = words.trailing_zeros() as usize;
                bins = self.filled[word % WORDS];
            }
            bin = (word * 64 + bins.trailing_zeros() as usize) % BINS;
            let found = tree::first_from(nodes, self.roots[bin], rank_of(size, start));
            if found != NIL {
                return found;
            }
            // Only the size's own bin can hold nothing large enough, so this happens once at most.
            bin += 1;
        }
    }

    fn last<T>(&self, nodes: &[Node<T>]) -> Id {
        self.filled_words.checked_ilog2().map_or(NIL, |word| {
            let bin = word * 64 + self.filled[word as usize].ilog2();
            tree::last(nodes, self.roots[bin as usize])
        })
    }
}
