//! For a renter that can take some of its blocks back: which neighbours to give up for a request,
//! and at which end of the hole to put it.

use core::ops::Range;

use allocator_api2::alloc::Allocator;

use super::{Heap, Id, MAX_GRANULES, NIL, Need, NoRoom, Node, Reach};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Side {
    Below,
    Above,
}

/// What it costs to give up a rented block, or `None` if it must stay.
pub(crate) type Price<'a, T> = &'a dyn Fn(&Node<T>) -> Option<u64>;

/// Neighbouring nodes that would serve a request if they were one hole. [`NIL`] is the free tail.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub(crate) first: Id,
    pub(crate) last: Id,
    pub(crate) cost: u64,
}

impl<T: Default, A: Allocator + Clone> Heap<T, A> {
    /// The granules from the start of `first` to the end of `last`.
    pub(crate) fn span(&self, first: Id, last: Id) -> Range<u32> {
        self.start_of(first)..self.limit_in(last, Reach::Owned)
    }

    pub(crate) fn can_serve(&self, first: Id, last: Id, need: Need) -> bool {
        let span = self.span(first, last);
        need.end_from(span.start) <= span.end
    }

    /// Whether `id` is a hole or the free tail.
    pub(crate) fn is_free(&self, id: Id) -> bool {
        id == NIL || self.nodes[id].is_hole()
    }

    /// The next node on that side, where the free tail is the highest.
    pub(crate) fn beside(&self, id: Id, side: Side) -> Option<Id> {
        match side {
            Side::Below => Some(self.nodes[id].below).filter(|&below| below != NIL),
            Side::Above => (id != NIL).then(|| self.nodes[id].above),
        }
    }

    /// The nearest block or fence on that side.
    pub(crate) fn block_beside(&self, id: Id, side: Side) -> Option<Id> {
        match self.beside(id, side)? {
            next if self.is_free(next) => self.beside(next, side),
            next => Some(next),
        }
    }

    fn price_of(&self, id: Id, price: Price<T>) -> Option<u64> {
        match &self.nodes[id] {
            _ if self.is_free(id) => Some(0),
            node if node.is_fence() => None,
            node => price(node),
        }
    }

    /// The shortest window that has `from` at one end and stretches toward `side`.
    pub(crate) fn window_from(
        &self,
        from: Id,
        side: Side,
        need: Need,
        price: Price<T>,
    ) -> Option<Window> {
        let (mut id, mut cost) = (from, 0);
        loop {
            cost += self.price_of(id, price)?;
            let (first, last) = match side {
                Side::Below => (id, from),
                Side::Above => (from, id),
            };
            if self.can_serve(first, last, need) {
                return Some(Window { first, last, cost });
            }
            id = self.beside(id, side)?;
        }
    }

    /// The cheapest window that holds the node `id`. It visits only the nodes that such a window
    /// could cover.
    pub(crate) fn window_around(&self, id: Id, need: Need, price: Price<T>) -> Option<Window> {
        let reach = |side| {
            let mut end = id;
            while let Some(next) = self.beside(end, side)
                && !self.can_serve(end, id, need)
                && !self.can_serve(id, end, need)
                && self.price_of(next, price).is_some()
            {
                end = next;
            }
            end
        };
        self.cheapest_window(reach(Side::Below), reach(Side::Above), need, price)
    }

    /// The cheapest window of all. It visits every node.
    pub(crate) fn window_anywhere(&self, need: Need, price: Price<T>) -> Option<Window> {
        self.cheapest_window(self.nodes[NIL].above, NIL, need, price)
    }

    fn cheapest_window(
        &self,
        lowest: Id,
        highest: Id,
        need: Need,
        price: Price<T>,
    ) -> Option<Window> {
        let mut cheapest: Option<Window> = None;
        let (mut first, mut last, mut cost) = (lowest, lowest, 0);
        loop {
            if let Some(added) = self.price_of(last, price) {
                cost += added;
                while first != last && self.can_serve(self.nodes[first].above, last, need) {
                    cost -= self.price_of(first, price).unwrap_or(0);
                    first = self.nodes[first].above;
                }
                if self.can_serve(first, last, need) && cheapest.is_none_or(|it| cost < it.cost) {
                    cheapest = Some(Window { first, last, cost });
                }
            } else {
                (first, cost) = (self.nodes[last].above, 0);
            }
            if last == highest {
                return cheapest;
            }
            last = self.nodes[last].above;
        }
    }

    /// The best hole for `need` that is not set aside.
    pub(crate) fn best_hole(&mut self, need: Need) -> Option<Id> {
        Some(self.fitting_hole(need, super::ALIGNED_TRIES)).filter(|&hole| hole != NIL)
    }

    /// The next best hole after one that is not set aside.
    pub(crate) fn next_hole(&mut self, hole: Id) -> Option<Id> {
        Some(self.holes.next_after(&mut self.nodes.table, hole)).filter(|&next| next != NIL)
    }

    /// Rents `need` at one end of a hole, or of the free tail.
    pub(crate) fn place_at(&mut self, hole: Id, side: Side, need: Need) -> Result<Id, NoRoom> {
        if !self.can_serve(hole, hole, need) {
            return Err(NoRoom::Heap);
        }
        self.reserve(2)?;
        if side == Side::Below {
            return self.place_in(hole, need, Reach::Owned);
        }
        let highest = self.span(hole, hole).end - need.size;
        let start = highest - ((highest + need.skew) & (need.align - 1));
        // No heap is larger than this alignment, so `start` is the one place that meets it.
        let exact = Need {
            size: need.size,
            align: MAX_GRANULES,
            skew: MAX_GRANULES - start,
        };
        self.place_in(hole, exact, Reach::Owned)
    }

    /// Keeps a hole from every search by size, until it changes or is put back.
    pub(crate) fn set_aside(&mut self, hole: Id) {
        self.holes.remove(&mut self.nodes.table, hole);
        self.nodes[hole].mark_set_aside(hole);
    }

    /// Whether `id`, a node of the ring, is such a hole.
    pub(crate) fn is_set_aside(&self, id: Id) -> bool {
        id != NIL && self.nodes[id].is_set_aside(id)
    }

    pub(crate) fn put_back(&mut self, hole: Id) {
        debug_assert!(self.is_set_aside(hole));
        self.holes.insert(&mut self.nodes.table, hole);
    }
}
