//! The block manager against a naive twin, which keeps a list of blocks and works out the rest.

use core::{cell::Cell, ops::Range};
use std::{collections::BTreeMap, vec, vec::Vec};

use allocator_api2::alloc::Global;
use fastrand::Rng;
#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

use super::{
    ALIGNED_TRIES, Effort, Heap, Id, MAX_GRANULES, NIL, Need, NoRoom, Pages, Reach,
    holes::LISTED_SIZES,
};

const PAGE: u32 = 1024;

/// Pages, and which of them are the heap's.
#[derive(Default)]
struct Land {
    page_count: u32,
    max_pages: u32,
    /// Pages that others grow just before each of the next growths.
    races: Vec<u32>,
    /// The heap's runs of granules, each with the end of what was handed out in it.
    estates: Vec<(Range<u32>, u32)>,
    grow_count: u64,
}

impl Pages for Land {
    fn page_count(&self) -> u64 {
        self.page_count.into()
    }

    fn add_pages(&mut self, count: u64) -> Option<u64> {
        self.page_count += self.races.pop().unwrap_or(0);
        let first = self.page_count;
        let end = u64::from(first) + count;
        self.page_count = (end <= self.max_pages.into()).then_some(end as u32)?;
        self.grow_count += 1;
        let range = (first * PAGE).max(1)..self.page_count * PAGE;
        match self.estates.last_mut() {
            Some((last, _)) if last.end == range.start => last.end = range.end,
            _ => self.estates.push((range.clone(), range.start)),
        }
        Some(first.into())
    }
}

/// Each block's data says whether it may slide.
struct Twins {
    heap: Heap<bool>,
    land: Land,
    /// From each block's start to its end and its id.
    blocks: BTreeMap<u32, (u32, Id)>,
    /// When each hole, by its start and end, was first seen.
    births: BTreeMap<(u32, u32), u64>,
    clock: u64,
}

impl Twins {
    fn new(max_pages: u32) -> Self {
        Self {
            heap: Heap::new_in(Global, MAX_GRANULES).unwrap(),
            land: Land {
                max_pages,
                ..Land::default()
            },
            blocks: BTreeMap::new(),
            births: BTreeMap::new(),
            clock: 0,
        }
    }

    /// The holes in address order, and the free tail, which may be empty.
    fn gaps(&self) -> (Vec<Range<u32>>, Range<u32>) {
        let mut gaps = Vec::new();
        for (estate, _) in &self.land.estates {
            let mut start = estate.start;
            for (&next, &(end, _)) in self.blocks.range(estate.clone()) {
                gaps.push(start..next);
                start = end;
            }
            gaps.push(start..estate.end);
        }
        let tail = gaps.pop().unwrap_or(0..0);
        gaps.retain(|gap| !gap.is_empty());
        (gaps, tail)
    }

    /// The smallest hole that fits, and the tail last. A tie goes to the newest of small holes, and
    /// the lowest of larger ones. After `tries` holes that are misaligned, only those count that fit
    /// wherever they lie.
    fn best_fit(&self, need: Need, tries: usize) -> Option<Range<u32>> {
        let place_in = |gap: &Range<u32>| {
            let start = (gap.start + need.skew).next_multiple_of(need.align) - need.skew;
            Some(start..start + need.size).filter(|block| block.end <= gap.end)
        };
        let (mut holes, tail) = self.gaps();
        holes.retain(|hole| hole.len() >= need.size as usize);
        holes.sort_by_key(|hole| {
            let age = self.births.get(&(hole.start, hole.end)).map(|birth| !birth);
            let is_small = hole.len() < LISTED_SIZES as usize;
            (hole.len(), age.filter(|_| is_small), hole.start)
        });
        let always_fits = |hole: &&Range<u32>| hole.len() >= (need.size + need.align - 1) as usize;
        (holes.iter().take(tries))
            .chain(holes.iter().filter(always_fits))
            .chain([&tail])
            .find_map(place_in)
    }

    /// Dates the holes that the last call made. Of two with the same birth, the lower is the newer.
    fn note_holes(&mut self) {
        self.clock += 1;
        let keys = self.gaps().0.into_iter().map(|hole| (hole.start, hole.end));
        let with_birth = |key| (key, *self.births.get(&key).unwrap_or(&self.clock));
        self.births = keys.map(with_birth).collect();
    }

    fn touched_end_at(&mut self, start: u32) -> &mut u32 {
        let mut estates = self.land.estates.iter_mut();
        &mut estates.find(|(range, _)| range.contains(&start)).unwrap().1
    }

    fn is_touched(&mut self, block: &Range<u32>) -> bool {
        block.end <= *self.touched_end_at(block.start)
    }

    fn range_of(&self, id: Id) -> Range<u32> {
        self.heap[id].start()..self.heap[id].end()
    }

    fn note(&mut self, id: Id) {
        let block = self.range_of(id);
        self.blocks.insert(block.start, (block.end, id));
        let touched_end = self.touched_end_at(block.start);
        *touched_end = block.end.max(*touched_end);
    }

    /// Goes the way that the ledger does: the fast path, then old bytes, then any.
    fn rent(&mut self, need: Need) -> Option<Id> {
        self.note_holes();
        let old_bytes = self
            .best_fit(need, ALIGNED_TRIES)
            .filter(|block| self.is_touched(block));
        let is_quick = need.align == 1 && self.heap.nodes.has_spare();
        let mut id = match is_quick {
            true => Some(self.heap.place_quickly(need.size, || false)).filter(|&id| id != NIL),
            false => self.heap.place(need, Reach::Touched).ok(),
        };
        assert_eq!(id.map(|id| self.range_of(id)), old_bytes);
        if id.is_none() {
            let (fits, grow_count) = (
                self.best_fit(need, ALIGNED_TRIES).is_some(),
                self.land.grow_count,
            );
            if is_quick {
                id = Some(self.heap.place_quickly(need.size, || true)).filter(|&id| id != NIL);
            }
            id = id.or_else(|| self.heap.allocate(need, &mut self.land).ok());
            let best =
                (self.best_fit(need, ALIGNED_TRIES)).or_else(|| self.best_fit(need, usize::MAX));
            assert_eq!(id.map(|id| self.range_of(id)), best);
            assert!(
                !fits || self.land.grow_count == grow_count,
                "grew needlessly"
            );
        }
        self.note(id?);
        id
    }

    fn free(&mut self, id: Id) {
        self.note_holes();
        self.blocks.remove(&self.heap[id].start());
        self.heap.free(id);
    }

    fn resize(&mut self, id: Id, size: u32, reach: Option<Reach>) {
        self.note_holes();
        let start = self.heap[id].start();
        let (is_last, grow_count) = (
            self.gaps().1.start == self.heap[id].end(),
            self.land.grow_count,
        );
        let can_extend = is_last && self.gaps().1.end == self.land.page_count * PAGE;
        let had_room = start + size <= self.gaps().1.end;
        let is_raced = !self.land.races.is_empty();
        let result = match reach {
            Some(reach) => self.heap.resize(id, size, reach),
            None => self.heap.resize_growing(id, size, &mut self.land),
        };
        let (mut estates, wanted) = (self.land.estates.iter(), start..start + size);
        let is_owned = estates.any(|(range, _)| range.contains(&start) && wanted.end <= range.end);
        let fits = is_owned
            && self.blocks.range(start + 1..wanted.end).next().is_none()
            && (reach != Some(Reach::Touched) || self.is_touched(&wanted));
        assert_eq!(result.is_ok(), fits);
        if !can_extend || had_room {
            assert_eq!(self.land.grow_count, grow_count, "grew needlessly");
        } else if reach.is_none() && !is_raced {
            assert_eq!(fits, wanted.end <= self.land.max_pages * PAGE);
        }
        if fits {
            assert_eq!(self.range_of(id), wanted);
            self.note(id);
        }
    }

    /// The invariants of the module's docs, and every figure that the heap reports.
    fn audit(&self) {
        let (heap, (holes, tail)) = (&self.heap, self.gaps());
        let (mut below, mut blocks, mut found_holes) = (NIL, BTreeMap::new(), Vec::new());
        for id in heap.ring() {
            let node = &heap[id];
            assert!(node.size > 0 && node.below == below);
            assert!(
                below == NIL || heap[below].end() == node.start,
                "the ring has a gap"
            );
            if node.is_hole() {
                found_holes.push(self.range_of(id));
            } else if !node.is_fence() {
                blocks.insert(node.start, (node.end(), id));
            }
            below = id;
        }
        assert_eq!(heap[NIL].below, below);
        assert_eq!((&blocks, &found_holes), (&self.blocks, &holes));
        assert_eq!(heap.touched_and_top().1..heap.tail_limits()[0], tail);

        let estates = || self.land.estates.iter();
        let free: Vec<_> = holes
            .into_iter()
            .chain([tail])
            .filter(|gap| !gap.is_empty())
            .collect();
        let with_touched_end = |gap: &Range<u32>| {
            let (_, end) = estates()
                .find(|(range, _)| range.contains(&gap.start))
                .unwrap();
            (gap.clone(), gap.end.min(*end))
        };
        assert!(heap.free_ranges().eq(free.iter().map(with_touched_end)));
        let sizes = || free.iter().map(|gap| gap.len() as u32);
        assert_eq!(heap.free_size(), sizes().sum::<u32>());
        assert_eq!(heap.largest_free_size(), sizes().max().unwrap_or(0));
        assert_eq!(
            heap.capacity(),
            estates().map(|(range, _)| range.len() as u32).sum::<u32>()
        );
        assert_eq!(
            heap.high_water(),
            estates().map(|(range, end)| end - range.start).sum::<u32>()
        );
        assert_eq!(heap.grow_count(), self.land.grow_count);
    }

    fn any_block(&self, rng: &mut Rng) -> Option<Id> {
        let index = rng.u32(..self.blocks.len().max(1) as u32);
        self.blocks.values().nth(index as usize).map(|&(_, id)| id)
    }

    fn any_step(&mut self, rng: &mut Rng, size: u32, live_count: usize) {
        let (id, other) = (self.any_block(rng), self.any_block(rng));
        match (rng.u8(..40), id) {
            (0, _) if self.land.max_pages % 2 == 1 => self.land.page_count += rng.u32(1..4),
            (1, _) if self.land.max_pages % 2 == 1 => self.land.races = vec![rng.u32(..3), 1],
            (2..6, Some(id)) => {
                let reaches = [None, None, Some(Reach::Touched), Some(Reach::Owned)];
                self.resize(id, size, reaches[usize::from(rng.u8(..4))]);
            }
            (6, Some(id)) if size < self.heap[id].size() => {
                self.heap.reserve(1).unwrap();
                let rest = self.heap.split(id, size);
                self.note(id);
                self.note(rest);
                assert_eq!(self.heap[id].size(), size);
            }
            (7, Some(id)) if other != Some(id) => {
                let other = other.unwrap();
                let places = [self.range_of(id), self.range_of(other)];
                self.heap.exchange(id, other);
                assert_eq!([self.range_of(other), self.range_of(id)], places);
                self.note(id);
                self.note(other);
            }
            (8..14, _) => {
                let (align, skew) = (1 << rng.u8(..9), rng.u32(..9));
                self.rent(Need { size, align, skew });
            }
            (roll, Some(id)) if roll < 22 || self.blocks.len() > live_count => self.free(id),
            _ => drop(self.rent(Need::of(size))),
        }
    }
}

/// Sizes that spread over every bin, or that crowd into a few.
fn any_size(rng: &mut Rng, seed: u64) -> u32 {
    match seed % 4 {
        0 => rng.u32(1..5),
        1 => rng.u32(4000..4200),
        _ => {
            let bits = rng.u64(..seed % 30 + 1);
            rng.u32(1..=1 << bits)
        }
    }
}

#[test]
fn placement_is_that_of_a_naive_exact_best_fit() {
    for seed in 0..90 {
        // Others grow the memories whose limit is odd.
        let max_pages = [1 << 16, (1 << 18) - 1, 1 << 20][seed as usize % 3];
        let (mut twins, mut rng) = (Twins::new(max_pages), Rng::with_seed(seed));
        for step in 0..600 {
            let size = any_size(&mut rng, seed);
            twins.any_step(&mut rng, size, if step % 300 < 220 { 100 } else { 30 });
            twins.audit();
        }
        while let Some(id) = twins.any_block(&mut rng) {
            twins.free(id);
            twins.audit();
        }
    }
}

#[test]
fn best_fit_stays_exact_when_hundreds_of_holes_share_a_bin() {
    for seed in [0, 1] {
        let (mut twins, mut rng) = (Twins::new(1 << 16), Rng::with_seed(seed));
        let mut ids: Vec<Id> = (0..1200)
            .map(|_| twins.rent(Need::of(any_size(&mut rng, seed))).unwrap())
            .step_by(2)
            .collect();
        rng.shuffle(&mut ids);
        ids.into_iter().for_each(|id| twins.free(id));
        for _ in 0..1000 {
            let size = any_size(&mut rng, seed);
            twins.any_step(&mut rng, size, usize::MAX);
        }
        twins.audit();
    }
}

#[test]
fn holes_that_come_in_order_make_no_deep_tree() {
    for stride in [1, 2, 3, 16, 89] {
        let mut heap = Twins::new(0).heap;
        heap.start_with(0..MAX_GRANULES, false);
        let rent = |_| heap.place(Need::of(LISTED_SIZES), Reach::Owned).unwrap();
        let ids: Vec<Id> = (0..4096 * (stride + 1)).map(rent).collect();
        let holes: Vec<Id> = ids.into_iter().step_by(stride + 1).collect();
        holes.iter().for_each(|&id| heap.free(id));
        let height = |id| {
            let (mut level, mut height) = (vec![id], 0);
            while !level.is_empty() {
                let children = level
                    .iter()
                    .flat_map(|&id| [0, 1].map(|side| heap[id].child(side)));
                (level, height) = (children.filter(|&id| id != NIL).collect(), height + 1);
            }
            height
        };
        // A tree of 4,096 nodes that came in random order is about 28 high.
        let highest = holes.into_iter().map(height).max().unwrap();
        assert!((12..40).contains(&highest), "{stride}: {highest}");
    }
}

#[test]
fn an_aligned_request_gives_up_on_tight_holes_but_not_on_a_roomy_one() {
    let mut twins = Twins::new(1);
    // From granule 1, these make holes of one granule at odd granules, then one of two.
    let sizes = [1; 2 * ALIGNED_TRIES + 2].into_iter().chain([2, 1]);
    let ids: Vec<Id> = sizes
        .map(|size| twins.rent(Need::of(size)).unwrap())
        .collect();
    let roomy = twins.range_of(ids[ids.len() - 2]);
    ids.into_iter().step_by(2).for_each(|id| twins.free(id));
    let id = twins.rent(Need {
        size: 1,
        align: 2,
        skew: 0,
    });
    assert_eq!(twins.range_of(id.unwrap()), roomy.start + 1..roomy.end);
}

#[test]
fn an_aligned_request_tries_every_hole_before_it_is_refused() {
    let mut twins = Twins::new(1);
    let ids: Vec<Id> = core::iter::from_fn(|| twins.rent(Need::of(1))).collect();
    // From granule 1, these are holes at odd granules on both sides of one at an even granule.
    let holes = (0..100)
        .step_by(2)
        .chain([103])
        .chain((106..200).step_by(2));
    holes.for_each(|index| twins.free(ids[index]));
    let (size, align, skew) = (1, 2, 0);
    let id = twins.rent(Need { size, align, skew }).unwrap();
    assert_eq!(twins.range_of(id), 104..105);
    assert_eq!(twins.rent(Need { size, align, skew }), None);
}

#[test]
fn filed_blocks_are_found_until_they_are_withdrawn() {
    let (mut heap, mut rng) = (Twins::new(0).heap, Rng::with_seed(1));
    heap.start_with(0..MAX_GRANULES, false);
    let mut filed = Vec::new();
    for _ in 0..3000 {
        let id = heap
            .place(Need::of(rng.u32(2..100_000)), Reach::Owned)
            .unwrap();
        let key = heap[id].start() + rng.u32(..2);
        heap.file_address(id, key);
        filed.push((key, id));
    }
    let next_in_chain = |&id: &Id| Some(heap[id].next_filed()).filter(|&next| next != NIL);
    for &(_, id) in &filed {
        assert!(core::iter::successors(Some(id), next_in_chain).count() < 10);
    }
    rng.shuffle(&mut filed);
    for (key, id) in filed {
        assert_eq!((heap.address_of(id), heap.find_address(key)), (key, id));
        assert_eq!(heap.find_address(2 * heap[id].start() + 1 - key), NIL);
        assert_eq!(heap.withdraw_address(key), id);
        assert_eq!(
            (heap.find_address(key), heap.withdraw_address(key)),
            (NIL, NIL)
        );
        heap.free(id);
    }
}

#[test]
fn nodes_are_reused() {
    let (mut twins, mut rng) = (Twins::new(1 << 16), Rng::with_seed(2));
    for _ in 0..3000 {
        let size = rng.u32(1..100);
        twins.any_step(&mut rng, size, 0);
        twins.heap.reserve(1).unwrap();
        let record = twins.heap.take_record();
        twins.heap.return_record(record);
    }
    assert!(twins.heap.get(200).is_none());
    assert_eq!(twins.heap.reserve(1 << 31), Err(NoRoom::Bookkeeping));
}

impl Twins {
    /// A heap with holes, fences, and some blocks that cannot move.
    fn scattered(seed: u64) -> Self {
        let (mut twins, mut rng) = (Self::new(4096 + seed as u32 % 2), Rng::with_seed(seed));
        for _ in 0..rng.u32(..150) {
            let size = rng.u32(1..300);
            twins.any_step(&mut rng, size, 25);
        }
        for &(_, id) in twins.blocks.values() {
            twins.heap[id].data = rng.u64(..=seed % 16) > 0;
        }
        twins
    }

    /// What lies in `range`, if it is all the heap's and can all slide.
    fn cost_of(&self, range: Range<u32>) -> Option<u32> {
        let mut estates = self.land.estates.iter();
        estates.find(|(estate, _)| estate.start <= range.start && range.end <= estate.end)?;
        let blocks = self.blocks.range(range);
        blocks
            .map(|(start, &(end, id))| self.heap[id].data.then_some(end - start))
            .sum()
    }

    /// Tries every pair of holes.
    fn least_cost(&self, size: u32, tail_end: u32) -> Option<u32> {
        let (mut gaps, tail) = self.gaps();
        gaps.push(tail.start..tail_end.max(tail.start));
        let runs =
            (0..gaps.len()).flat_map(|first| (first..gaps.len()).map(move |last| first..=last));
        runs.map(|run| &gaps[run])
            .filter(|run| run.iter().map(Range::len).sum::<usize>() >= size as usize)
            .filter_map(|run| self.cost_of(run[0].start..run[run.len() - 1].start))
            .min()
    }

    /// Moves the twin's blocks as the heap asked its memory to, and returns how much that was.
    fn follow(&mut self, copies: Vec<(Range<u32>, u32)>) -> u32 {
        let mut cost = 0;
        for (source, target) in copies {
            assert_eq!(self.cost_of(source.clone()), Some(source.len() as u32));
            cost += source.len() as u32;
            let moved: Vec<_> = self
                .blocks
                .range(source.clone())
                .map(|(&at, _)| at)
                .collect();
            let moved: Vec<_> = moved
                .iter()
                .map(|at| (at, self.blocks.remove(at).unwrap()))
                .collect();
            for (&start, (end, id)) in moved {
                let place = start - source.start + target..end - source.start + target;
                assert_eq!(self.range_of(id), place);
                let under = self.blocks.range(..place.end).next_back();
                assert!(
                    under.is_none_or(|(_, &(end, _))| end <= place.start),
                    "overwritten"
                );
                self.note(id);
            }
        }
        cost
    }
}

#[test]
fn a_cheap_run_is_as_cheap_as_a_brute_force_search_finds() {
    let mut slides = 0;
    for seed in 0..600 {
        let (mut twins, mut rng) = (Twins::scattered(seed), Rng::with_seed(seed));
        let (holes, tail) = twins.gaps();
        // The sum of some neighbouring holes, so that exact fits are tried.
        let some = holes
            .iter()
            .skip(rng.u8(..4).into())
            .take(rng.u8(1..5).into());
        let size = (some.map(|hole| hole.len() as u32).sum::<u32>() + rng.u32(..2)).max(1);
        let tail_end = rng.u32(tail.start.saturating_sub(50)..=tail.end.min(tail.start + 200));
        let least_cost = twins.least_cost(size, tail_end);
        let from = twins.any_block(&mut rng).unwrap_or(NIL);
        let limit = [u64::MAX, rng.u64(..300)][usize::from(rng.bool())];
        let mut effort = Effort::up_to(limit);
        let run = (twins.heap).cheap_run(size, tail_end, from, |&can| can, &mut effort);
        let cost = run.map(|run| {
            let mut copies = Vec::new();
            (twins.heap).slide(run, |source, target| copies.push((source, target)));
            twins.follow(copies)
        });
        twins.audit();
        assert!(effort.spent() <= limit);
        // The search may settle for less only after more visits than the run costs.
        let visits = effort.spent() - u64::from(cost.unwrap_or(0));
        match (cost, least_cost) {
            (Some(cost), Some(least)) => assert!(cost == least || visits >= cost.into()),
            (None, Some(least)) => assert!(!effort.covers(least) || visits > 0, "seed {seed}"),
            (_, None) => assert_eq!(cost, None),
        }
        assert!(cost.is_none() || twins.least_cost(size, tail_end) == Some(0));
        slides += u32::from(cost > Some(0));
        twins.rent(Need::of(size));
    }
    assert!(slides > 50, "{slides}");
}

/// 2 x `count` blocks of one granule, of which every other one is free.
fn checkered(count: u32) -> Heap<bool> {
    let mut heap = Twins::new(0).heap;
    heap.start_with(0..MAX_GRANULES, false);
    let rent = |_| heap.place(Need::of(1), Reach::Owned).unwrap();
    let ids: Vec<Id> = (0..2 * count).map(rent).collect();
    ids.into_iter().step_by(2).for_each(|id| heap.free(id));
    heap
}

#[test]
fn a_search_visits_as_few_blocks_in_a_large_heap_as_in_a_small_one() {
    for count in [2000, 20_000] {
        let (mut heap, mut from, visits) = (checkered(count), NIL, Cell::new(0));
        let can_move = |_: &bool| visits.replace(visits.get() + 1) < u32::MAX;
        for _ in 0..count / 2 {
            let run = heap.cheap_run(2, 0, from, can_move, &mut { Effort::UNLIMITED });
            from = heap.slide(run.unwrap(), |_, _| {});
            heap.place(Need::of(2), Reach::Touched).unwrap();
        }
        assert!(visits.get() < 64 * count / 2, "{}", visits.get());
    }
}

#[test]
fn a_search_that_finds_nothing_ends_with_its_effort() {
    let (heap, visits) = (checkered(20_000), Cell::new(0));
    let can_move = |_: &bool| visits.replace(visits.get() + 1) == u32::MAX;
    let run = heap.cheap_run(2, 0, NIL, can_move, &mut Effort::up_to(1000));
    assert!(run.is_none() && (500..600).contains(&visits.get()));
}

#[test]
fn a_block_widens_whenever_the_holes_within_reach_are_enough() {
    let (mut widened, mut slid_both_ways) = (0, 0);
    for seed in 0..1500 {
        let (mut twins, mut rng) = (Twins::scattered(seed), Rng::with_seed(seed));
        let Some(id) = twins.any_block(&mut rng) else {
            continue;
        };
        let (old, (holes, tail)) = (twins.range_of(id), twins.gaps());
        let free_within_reach = |is_below: bool| -> u32 {
            let gaps = holes.iter().chain([&tail]);
            gaps.filter(|gap| match is_below {
                true => gap.start < old.start && twins.cost_of(gap.start..old.start).is_some(),
                false => {
                    gap.start >= old.end
                        && twins.cost_of(old.end..gap.start).is_some()
                        && twins
                            .land
                            .estates
                            .iter()
                            .any(|(it, _)| it.contains(&old.start) && gap.end <= it.end)
                }
            })
            .map(|gap| gap.len() as u32)
            .sum()
        };
        let align = 1 << rng.u8(..4);
        let room = free_within_reach(true) / align * align + free_within_reach(false);
        let added = [room, room + 1, rng.u32(..=room)][usize::from(rng.u8(..3))].max(1);
        let (size, skew) = (old.len() as u32 + added, old.start.wrapping_neg() % align);
        let (need, tail_end) = (Need { size, align, skew }, rng.u32(..=tail.end));
        let mut effort = Effort::UNLIMITED;
        let plan = (twins.heap).plan_widening(id, need, tail_end, |&can| can, &mut effort);
        let plan = plan.filter(|plan| twins.heap.make_room_for(plan, &mut Land::default()).is_ok());
        assert_eq!(plan.is_some(), added <= room, "seed {seed}");
        let Some(plan) = plan else { continue };

        let (mut copies, rented_size) = (Vec::new(), twins.heap.rented_size());
        (twins.heap).widen(plan, |source, target| copies.push((source, target)));
        let goes = |up| copies.iter().any(|(from, to)| (*to > from.start) == up);
        slid_both_ways += u32::from(goes(true) && goes(false));
        assert!(effort.spent() >= twins.follow(copies).into());
        let new = twins.range_of(id);
        assert_eq!(
            (new.len() as u32, (old.start - new.start) % align),
            (size, 0)
        );
        assert_eq!(twins.heap.rented_size(), rented_size + u64::from(added));
        twins.blocks.remove(&old.start);
        twins.note(id);
        twins.audit();
        widened += 1;
    }
    assert!(
        widened > 500 && slid_both_ways > 50,
        "{widened}, {slid_both_ways}"
    );
}

#[test]
fn sliding_everything_joins_all_holes_that_can_be_joined() {
    for seed in 0..200 {
        let (mut twins, mut copies) = (Twins::scattered(seed), Vec::new());
        let lowest_top = twins.heap.lowest_top(|&can| can);
        (twins.heap).slide_all(|&can| can, |source, target| copies.push((source, target)));
        twins.follow(copies);
        twins.audit();
        let (mut gaps, tail) = twins.gaps();
        assert_eq!(tail.start, lowest_top, "seed {seed}");
        gaps.push(tail);
        for pair in gaps.windows(2) {
            assert_eq!(
                twins.cost_of(pair[0].start..pair[1].start),
                None,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn small_needs_share_their_growths() {
    let mut twins = Twins::new(1 << 16);
    for _ in 0..1 << 14 {
        twins
            .heap
            .allocate(Need::of(1000), &mut twins.land)
            .unwrap();
        let mark = twins.heap.high_water();
        assert!(twins.heap.capacity() <= mark + mark / 32 + 16 * PAGE);
    }
    // Steps of 1/32 reach 1 GiB in about 140 growths; single pages would take 16,384.
    assert!(twins.land.grow_count < 200, "{}", twins.land.grow_count);
}

#[test]
fn a_large_need_takes_only_what_the_tail_lacks() {
    let mut twins = Twins::new(1 << 16);
    for pages in 1..50 {
        let id = twins.rent(Need::of(200 * pages * PAGE - 1)).unwrap();
        assert_eq!(twins.land.page_count, 200 * pages);
        twins.free(id);
    }
}

#[test]
fn one_growth_is_enough_unless_it_is_raced() {
    let mut twins = Twins::new(1 << 16);
    let (size, align) = (100 * PAGE, 64);
    // The heap's first granule is 1, so this ends just inside a further page.
    twins
        .rent(Need {
            size,
            align,
            skew: 0,
        })
        .unwrap();
    let last = twins.rent(Need::of(PAGE - align)).unwrap();
    assert_eq!(
        (twins.land.grow_count, twins.heap.free_size()),
        (1, align - 1)
    );
    // Others' pages follow a heap with no free tail, whose last block then cannot grow.
    twins.land.page_count += 1;
    twins.resize(last, PAGE, None);
    twins.rent(Need::of(size)).unwrap();
    assert_eq!(twins.land.grow_count, 2);
    twins.audit();

    let (mut twins, size, align) = (Twins::new(1 << 16), size - 1, PAGE);
    twins
        .rent(Need {
            size,
            align,
            skew: 0,
        })
        .unwrap();
    assert_eq!((twins.land.grow_count, twins.land.page_count), (1, 101));
}

#[test]
fn a_request_could_ever_fit_if_it_fits_the_emptied_heap() {
    for seed in 0..300 {
        let (mut heap, mut rng) = (
            Heap::<bool>::new_in(Global, 6 * PAGE).unwrap(),
            Rng::with_seed(seed),
        );
        let (mut land, mut ids) = (Twins::new(1 << 16).land, Vec::new());
        while heap.capacity() < heap.max_size() {
            land.page_count += rng.u32(..3) / 2;
            ids.extend(heap.allocate(Need::of(rng.u32(1..PAGE)), &mut land));
        }
        let (size, align, skew) = (rng.u32(1..=6) * PAGE - rng.u32(..3), 1 << rng.u8(..12), 0);
        let need = Need { size, align, skew };
        let could_fit = heap.could_ever_fit(need);
        ids.into_iter().for_each(|id| heap.free(id));
        assert_eq!(
            heap.allocate(need, &mut land).is_ok(),
            could_fit,
            "seed {seed}"
        );
    }
}

#[test]
fn padding_is_given_up_only_when_the_limit_requires_it() {
    for (max_size, first_free) in [(142, 128), (143, 100), (144, 100)] {
        let mut heap = Heap::<bool>::new_in(Global, max_size).unwrap();
        heap.start_with(100..PAGE, true);
        let (size, align) = (115, 64);
        heap.grow_tail(
            Need {
                size,
                align,
                skew: 0,
            },
            &mut Land::default(),
        )
        .unwrap();
        assert_eq!(heap.touched_and_top().1, first_free);
    }
}

#[test]
fn a_thread_that_always_wins_the_race_cannot_starve_the_heap() {
    let mut twins = Twins::new(1 << 16);
    twins.rent(Need::of(1)).unwrap();
    for (size, align) in [(100 * PAGE, 64), (300 * PAGE - 62, 64), (900 * PAGE + 1, 1)] {
        let grow_count = twins.land.grow_count;
        twins.land.races = vec![1; 10];
        twins
            .rent(Need {
                size,
                align,
                skew: 1,
            })
            .unwrap();
        assert!(twins.land.grow_count <= grow_count + 2);
        twins.audit();
    }
}

#[test]
fn a_memory_that_gives_the_same_pages_twice_is_refused() {
    let mut twins = Twins::new(1 << 16);
    twins.rent(Need::of(4 * PAGE - 1)).unwrap();
    let mut forgetful = Land {
        page_count: 3,
        max_pages: 100,
        ..Land::default()
    };
    assert_eq!(
        twins.heap.allocate(Need::of(1), &mut forgetful),
        Err(NoRoom::Heap)
    );
    twins.audit();
}

#[test]
fn no_heap_reaches_past_the_last_granule() {
    let mut twins = Twins::new(1 << 21);
    assert_eq!(twins.rent(Need::of(MAX_GRANULES)), None);
    twins.land.page_count = 1;
    assert_eq!(twins.rent(Need::of(MAX_GRANULES - PAGE + 1)), None);
    assert_eq!(twins.land.grow_count, 0);
    twins.rent(Need::of(MAX_GRANULES - PAGE)).unwrap();
    assert_eq!(twins.rent(Need::of(1)), None);
    twins.audit();
}
