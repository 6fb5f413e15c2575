//! Where the exact search branches next, and which alternatives are worth trying there.
//!
//! Alternatives are left out only if one particular plan cannot need them: among the plans that
//! fit, take those with the least sum of size times offset, and of these the one whose offsets, in
//! order of rank, come first.

use alloc::vec::Vec;

use super::state::{NONE, Open, Span, State, UNPLACED, Undo};
use crate::plan::solve::group::Group;
use crate::plan::solve::random::Random;
use crate::plan::table::{self, Fallible};

pub struct Choice {
    pub section: usize,
    /// Its untried blocks are in `Chooser::candidates` from here on, the best last.
    pub candidates_start: usize,
    /// The last alternative, which places nothing: raise this span to this floor.
    pub waste: Option<(Span, u64)>,
    /// The sections that its list of alternatives, and their failures so far, depend on.
    pub blame: Span,
    pub taken: Option<Undo>,
}

/// A flat run of sections. On each side the floor is higher, or no unplaced block leads there.
#[derive(Clone, Copy)]
struct Valley {
    span: Span,
    floor: u64,
    /// The floors beside it; `u64::MAX` where no block leads.
    walls: [u64; 2],
}

impl Valley {
    fn lower_wall(&self) -> u64 {
        self.walls[0].min(self.walls[1])
    }
}

/// Which section a run branches on.
#[derive(Clone, Copy)]
enum Focus {
    FewestOptions,
    LeastSlack,
    Lowest,
    LowestThenHeaviest,
}

/// Which blocks a run tries first, whatever their rank.
#[derive(Clone, Copy)]
enum Liking {
    None,
    /// Those that fill the valley from wall to wall.
    Filling,
    /// Those that touch a wall, the more so if they end level with it.
    Snug,
}

pub struct Chooser {
    /// Each is a preference and a place in `State::open`.
    pub candidates: Vec<(u64, u32)>,
    ranks: Vec<u32>,
    /// For each block, the identical one that is ranked just before it.
    twins: Vec<u32>,
    focus: Focus,
    liking: Liking,
    valleys: Vec<Valley>,
    /// For each section, the end of its valley, or 0.
    valley_ends: Vec<u32>,
    /// For each section of a valley, how many candidates cover it.
    counts: Vec<i32>,
}

impl Chooser {
    pub fn new(group: &Group, ranking: &[u32], random: &mut Random) -> Fallible<Self> {
        let (blocks, sections) = (&group.blocks, group.loads.len());
        // Identical blocks are neighbours in a group, so each kind is named by its first.
        let mut kinds = table::collect(0..blocks.len())?;
        for (index, pair) in blocks.windows(2).enumerate() {
            let is_same = Span::of(&pair[0]) == Span::of(&pair[1]) && pair[0].size == pair[1].size;
            if is_same && pair[0].is_plain() && pair[1].is_plain() {
                kinds[index + 1] = kinds[index];
            }
        }
        let mut last_of_kind = table::filled(NONE, blocks.len())?;
        let mut twins = table::filled(NONE, blocks.len())?;
        let mut ranks = table::filled(0, blocks.len())?;
        for (rank, &index) in ranking.iter().enumerate() {
            let at = index as usize;
            ranks[at] = rank as u32;
            twins[at] = core::mem::replace(&mut last_of_kind[kinds[at]], index);
        }
        let foci = [
            Focus::FewestOptions,
            Focus::LeastSlack,
            Focus::Lowest,
            Focus::LowestThenHeaviest,
        ];
        Ok(Self {
            candidates: Vec::new(),
            ranks,
            twins,
            focus: foci[random.below(4) as usize],
            liking: [Liking::None, Liking::Filling, Liking::Snug][random.below(3) as usize],
            valleys: table::with_capacity(sections)?,
            valley_ends: table::filled(0, sections)?,
            counts: table::filled(0, sections + 1)?,
        })
    }

    /// Some block must be unplaced. `near` is the section of the choice before.
    pub fn choose(
        &mut self,
        state: &State,
        weights: &[f32],
        near: Option<usize>,
    ) -> Fallible<Choice> {
        self.find_valleys(state, independent_span(state, near));
        if let Some(barren) = self.valleys.iter().find(|valley| valley.floor % 2 == 1) {
            return Ok(self.choice(barren, barren.span.first as usize, give_up(state, barren)));
        }
        self.count_candidates(state);
        let (valley, section) = self.pick_section(state, weights);
        let mut here = Span {
            first: section as u32,
            end: section as u32 + 1,
        };
        while self.counts[section] == 0
            && here.end < valley.span.end
            && self.counts[here.end as usize] == 0
        {
            here.end += 1;
        }
        let mut choice = self.choice(&valley, section, Some((here, valley.floor + 1)));

        // If nothing covers the section on the floor, its lowest block rests on one of the others.
        let mut least_support = valley.lower_wall().div_ceil(2);
        for (at, open) in state.open.iter().enumerate() {
            if !valley.span.holds(open.span) {
                continue;
            }
            let top = valley.floor / 2 + state.blocks[open.index as usize].size;
            if !open.span.sections().contains(&section) {
                least_support = least_support.min(top);
            } else if !self.is_redundant(state, open) {
                let preference = self.preference(&valley, open, top);
                table::push(&mut self.candidates, (preference, at as u32))?;
            }
        }
        table::sort(&mut self.candidates[choice.candidates_start..]);
        choice.waste = choice
            .waste
            .filter(|_| least_support <= state.ceilings[section]);
        Ok(choice)
    }

    fn choice(&self, valley: &Valley, section: usize, waste: Option<(Span, u64)>) -> Choice {
        let [left, right] = valley.walls.map(|wall| u32::from(wall != u64::MAX));
        let blame = Span {
            first: valley.span.first - left,
            end: valley.span.end + right,
        };
        Choice {
            section,
            candidates_start: self.candidates.len(),
            waste,
            blame,
            taken: None,
        }
    }

    fn find_valleys(&mut self, state: &State, within: Span) {
        let (floors, crossings) = (&state.floors, &state.crossings);
        self.valleys.clear();
        self.valley_ends.fill(0);
        let mut first = within.first as usize;
        while first < within.end as usize {
            let (floor, mut end) = (floors[first], first + 1);
            while crossings[end] > 0 && floors[end] == floor {
                end += 1;
            }
            let left = if crossings[first] > 0 {
                floors[first - 1]
            } else {
                u64::MAX
            };
            let right = if crossings[end] > 0 {
                floors[end]
            } else {
                u64::MAX
            };
            if left > floor && right > floor && state.is_busy(first) {
                let span = Span {
                    first: first as u32,
                    end: end as u32,
                };
                self.valleys.push(Valley {
                    span,
                    floor,
                    walls: [left, right],
                });
                self.valley_ends[first..end].fill(span.end);
            }
            first = end;
        }
    }

    fn count_candidates(&mut self, state: &State) {
        self.counts.fill(0);
        for open in &state.open {
            let sections = open.span.sections();
            if open.span.end <= self.valley_ends[sections.start] && !self.is_redundant(state, open)
            {
                self.counts[sections.start] += 1;
                self.counts[sections.end] -= 1;
            }
        }
        let mut running = 0;
        for count in &mut self.counts {
            running += *count;
            *count = running;
        }
    }

    /// A section with no real choice if there is one, else the best by this run's focus.
    fn pick_section(&self, state: &State, weights: &[f32]) -> (Valley, usize) {
        let mut best = ((u64::MAX, f32::MAX), self.valleys[0], 0);
        for valley in &self.valleys {
            for section in valley.span.sections() {
                let slack = state.ceilings[section] - valley.floor / 2;
                let options = self.counts[section] + i32::from(slack > 0);
                if options <= 1 {
                    return (*valley, section);
                }
                let (options, weight) = (options as f32, weights[section]);
                let score = match self.focus {
                    Focus::FewestOptions => (0, options / weight),
                    Focus::LeastSlack => (0, (slack as f32 + 1.0) * options / weight),
                    Focus::Lowest => (valley.floor, options),
                    Focus::LowestThenHeaviest => (valley.floor, options / weight),
                };
                if score < best.0 {
                    best = (score, *valley, section);
                }
            }
        }
        (best.1, best.2)
    }

    /// Whether placing a block on its floor would only repeat, in another order, a stack of blocks
    /// with the same span.
    fn is_redundant(&self, state: &State, open: &Open) -> bool {
        let index = open.index as usize;
        if state.offsets.get(self.twins[index] as usize) == Some(&UNPLACED) {
            return true;
        }
        let under = state.last_placed[open.span.first as usize] as usize;
        state.blocks.get(under).is_some_and(|other| {
            other.end == open.span.end
                && self.ranks[index] < self.ranks[under]
                && state.offsets[under] + other.size == open.floor / 2
                && other.is_plain()
                && state.blocks[index].is_plain()
        })
    }

    fn preference(&self, valley: &Valley, open: &Open, top: u64) -> u64 {
        let touches = [
            open.span.first == valley.span.first,
            open.span.end == valley.span.end,
        ];
        let snugness =
            |side: usize| u64::from(touches[side]) << u8::from(valley.walls[side] == 2 * top);
        let liking = match self.liking {
            Liking::None => 0,
            Liking::Filling => u64::from(touches[0] && touches[1]),
            Liking::Snug => snugness(0) + snugness(1),
        };
        liking << 32 | u64::from(!self.ranks[open.index as usize])
    }
}

/// The sections that unplaced blocks join to the nearest busy one. Finishing them before any others
/// keeps the work on them from being undone by failures elsewhere.
fn independent_span(state: &State, near: Option<usize>) -> Span {
    let count = state.floors.len();
    let Some(near) = near else {
        return Span {
            first: 0,
            end: count as u32,
        };
    };
    let seed = (near..count)
        .chain((0..near).rev())
        .find(|&at| state.is_busy(at))
        .unwrap_or(0);
    let is_cut = |&section: &usize| state.crossings[section] == 0;
    let first = (0..seed + 1).rfind(is_cut).unwrap_or(0);
    let end = (seed + 1..count).find(is_cut).unwrap_or(count);
    Span {
        first: first as u32,
        end: end as u32,
    }
}

/// Nothing may rest on this valley's floor, so its lowest block must reach over a wall, and the
/// floor rises to the lower one. That is pointless if a block would fit in the room so wasted.
fn give_up(state: &State, valley: &Valley) -> Option<(Span, u64)> {
    let wall = valley.lower_wall();
    let would_fit = |open: &Open| {
        let block = &state.blocks[open.index as usize];
        valley.span.holds(open.span)
            && State::landing(block, valley.floor / 2) + block.size <= wall.div_ceil(2)
    };
    (wall != u64::MAX && !state.open.iter().any(would_fit)).then_some((valley.span, wall))
}
