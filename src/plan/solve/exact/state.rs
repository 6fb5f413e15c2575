//! A partial plan that grows from the bottom, can be undone, and notices early that it is doomed.
//!
//! A block's *support* is the highest top among the blocks under it. The state holds, for each
//! section, a *floor*: a bound on the support of every unplaced block there. Floors are doubled:
//! `2h` means "at least `h`", and `2h + 1` means "more than `h`".

use alloc::vec::Vec;
use core::ops::Range;

use crate::plan::solve::group::Group;
use crate::plan::solve::problem::{Block, FREE};
use crate::plan::table::{self, Fallible};

/// Sections `first..end`.
#[derive(Clone, Copy, PartialEq)]
pub struct Span {
    pub first: u32,
    pub end: u32,
}

impl Span {
    pub fn of(block: &Block) -> Self {
        Self {
            first: block.first,
            end: block.end,
        }
    }

    pub fn sections(self) -> Range<usize> {
        self.first as usize..self.end as usize
    }

    pub fn meets(self, other: Self) -> bool {
        self.first < other.end && other.first < self.end
    }

    pub fn holds(self, other: Self) -> bool {
        self.first <= other.first && other.end <= self.end
    }

    pub fn join(self, other: Self) -> Self {
        Self {
            first: self.first.min(other.first),
            end: self.end.max(other.end),
        }
    }
}

/// An unplaced block.
#[derive(Clone, Copy)]
pub struct Open {
    pub span: Span,
    pub index: u32,
    /// The highest floor in its span.
    pub floor: u64,
}

/// What a step overwrote.
#[derive(Clone, Copy)]
pub struct Undo {
    pub span: Span,
    floor: u64,
    trail_len: usize,
    /// The place in `open` of the block that it placed, and that block's entry.
    placed: Option<(usize, Open)>,
    covered: u32,
}

/// No block.
pub const NONE: u32 = u32::MAX;
pub const UNPLACED: u64 = u64::MAX;

pub struct State<'a> {
    pub blocks: &'a [Block],
    pub target: u64,
    pub floors: Vec<u64>,
    /// For each section, the target less its unplaced units: the highest that those may start.
    pub ceilings: Vec<u64>,
    /// For each section and the one past the last, the unplaced blocks that enter it from the left.
    pub crossings: Vec<u32>,
    /// For each section, the last block placed that starts there.
    pub last_placed: Vec<u32>,
    pub open: Vec<Open>,
    /// `UNPLACED` for the blocks in `open`.
    pub offsets: Vec<u64>,
    /// Earlier floors of entries of `open`.
    pub trail: Vec<(u64, u32)>,
    /// Work done, for the caller to take.
    pub steps: usize,
    /// Scratch: the entries of `open` under the floor being raised, each after its least support.
    lower: Vec<(u64, u32)>,
    /// Scratch: each section's ceiling, had some of those been placed.
    levels: Vec<u64>,
}

impl<'a> State<'a> {
    /// The target must not be under the group's lower bound.
    pub fn new(group: &'a Group, target: u64) -> Fallible<Self> {
        let (blocks, sections) = (&group.blocks[..], group.loads.len());
        let mut crossings = table::filled(0u32, sections + 1)?;
        for block in blocks {
            let Range { start, end } = block.sections();
            crossings[start + 1] = crossings[start + 1].wrapping_add(1);
            crossings[end] = crossings[end].wrapping_sub(1);
        }
        for section in 1..=sections {
            crossings[section] = crossings[section].wrapping_add(crossings[section - 1]);
        }
        let floor = 2 * group.base;
        Ok(Self {
            blocks,
            target,
            floors: table::filled(floor, sections)?,
            ceilings: table::collect(group.loads.iter().map(|load| target - load))?,
            crossings,
            last_placed: table::filled(NONE, sections)?,
            open: table::collect(blocks.iter().enumerate().map(|(index, block)| Open {
                span: Span::of(block),
                index: index as u32,
                floor,
            }))?,
            offsets: table::filled(UNPLACED, blocks.len())?,
            trail: Vec::new(),
            steps: 0,
            lower: table::with_capacity(blocks.len())?,
            levels: table::filled(0, sections)?,
        })
    }

    /// Where a block lands if its support is `height`. For a fixed block that may be too low.
    pub fn landing(block: &Block, height: u64) -> u64 {
        if block.fixed == FREE {
            block.aligned(height)
        } else {
            block.fixed
        }
    }

    /// Whether any unplaced block is live in a section.
    pub fn is_busy(&self, section: usize) -> bool {
        self.ceilings[section] < self.target
    }

    /// Places `open[at]` on its floor, which must be flat under it. Returns the new floor there.
    pub fn place(&mut self, at: usize) -> (Undo, u64) {
        let entry @ Open { span, index, floor } = self.open.swap_remove(at);
        let block = &self.blocks[index as usize];
        let offset = Self::landing(block, floor / 2);
        self.offsets[index as usize] = offset;
        self.ceilings[span.sections()]
            .iter_mut()
            .for_each(|ceiling| *ceiling += block.size);
        self.crossings[span.sections()][1..]
            .iter_mut()
            .for_each(|count| *count -= 1);
        let covered = core::mem::replace(&mut self.last_placed[span.first as usize], index);
        (
            Undo {
                placed: Some((at, entry)),
                covered,
                ..self.mark(span)
            },
            2 * (offset + block.size),
        )
    }

    /// What it will take to undo raising a flat span.
    pub fn mark(&self, span: Span) -> Undo {
        let floor = self.floors[span.first as usize];
        Undo {
            span,
            floor,
            trail_len: self.trail.len(),
            placed: None,
            covered: NONE,
        }
    }

    pub fn undo(&mut self, undo: &Undo) {
        let sections = undo.span.sections();
        self.steps += sections.len() + self.trail.len() - undo.trail_len;
        self.floors[sections.clone()].fill(undo.floor);
        for (floor, at) in self.trail.drain(undo.trail_len..) {
            self.open[at as usize].floor = floor;
        }
        if let Some((at, entry)) = undo.placed {
            let size = self.blocks[entry.index as usize].size;
            self.offsets[entry.index as usize] = UNPLACED;
            self.last_placed[sections.start] = undo.covered;
            self.ceilings[sections.clone()]
                .iter_mut()
                .for_each(|ceiling| *ceiling -= size);
            self.crossings[sections][1..]
                .iter_mut()
                .for_each(|count| *count += 1);
            let last = self.open.len();
            self.open.push(entry);
            self.open.swap(at, last);
        }
    }

    /// Raises the floor of a span. If the plan can then no longer be completed, returns a section
    /// that is overfull, and the sections whose state is enough to make it so.
    pub fn raise(&mut self, span: Span, floor: u64) -> Fallible<Option<(usize, Span)>> {
        self.floors[span.sections()].fill(floor);
        self.trail
            .try_reserve(self.open.len())
            .map_err(|_| table::NoMemory)?;
        self.steps += self.open.len() + span.sections().len();
        let height = floor.div_ceil(2);
        let mut affected = span;
        self.lower.clear();
        for (at, open) in self.open.iter_mut().enumerate() {
            if open.floor >= floor {
                continue;
            }
            if !open.span.meets(span) {
                self.lower.push((open.floor.div_ceil(2), at as u32));
                continue;
            }
            self.trail.push((open.floor, at as u32));
            open.floor = floor;
            affected = affected.join(open.span);
            let block = &self.blocks[open.index as usize];
            let offset = Self::landing(block, height);
            if offset < height || offset + block.size > self.target {
                return Ok(Some((open.span.first.max(span.first) as usize, span)));
            }
        }
        Ok(self
            .overfull(affected, height)
            .map(|(at, height)| (at, self.explain(at, height))))
    }

    /// Looks for a section and a height, up to `highest`, such that the section's blocks that must
    /// start there or above cannot all end within the target.
    fn overfull(&mut self, mut span: Span, highest: u64) -> Option<(usize, u64)> {
        let ceilings = &self.ceilings[span.sections()];
        self.steps += ceilings.len() + self.lower.len();
        let first = ceilings.iter().position(|&ceiling| ceiling < highest)?;
        let last = ceilings.iter().rposition(|&ceiling| ceiling < highest)?;
        span = Span {
            first: span.first + first as u32,
            end: span.first + last as u32 + 1,
        };

        self.levels[span.sections()].copy_from_slice(&self.ceilings[span.sections()]);
        self.lower
            .retain(|&(_, at)| self.open[at as usize].span.meets(span));
        table::sort(&mut self.lower);
        self.steps += 8 * self.lower.len();
        for &(height, at) in &self.lower {
            let open = &self.open[at as usize];
            let size = self.blocks[open.index as usize].size;
            let first = open.span.first.max(span.first) as usize;
            let levels = &mut self.levels[first..open.span.end.min(span.end) as usize];
            self.steps += levels.len();
            for (section, level) in levels.iter_mut().enumerate() {
                if *level < height {
                    return Some((first + section, height));
                }
                *level += size;
            }
        }
        span.sections()
            .find(|&section| self.levels[section] < highest)
            .map(|at| (at, highest))
    }

    /// The sections around an overfull one whose floors keep its blocks at `height` or above.
    fn explain(&mut self, section: usize, height: u64) -> Span {
        let here = Span {
            first: section as u32,
            end: section as u32 + 1,
        };
        let is_high = |floor: &u64| floor.div_ceil(2) >= height;
        let left = self.floors[..=section].iter().rposition(is_high);
        let right = self.floors[section..]
            .iter()
            .position(is_high)
            .map(|at| section + at);
        let (mut needs_left, mut needs_right) = (false, false);
        for open in self
            .open
            .iter()
            .filter(|open| open.span.meets(here) && is_high(&open.floor))
        {
            needs_left |= right.is_none_or(|right| open.span.end as usize <= right);
            needs_right |= left.is_none_or(|left| left < open.span.first as usize);
        }
        self.steps += self.open.len();
        Span {
            first: left
                .filter(|_| needs_left || !needs_right)
                .unwrap_or(section) as u32,
            end: right.filter(|_| needs_right).unwrap_or(section) as u32 + 1,
        }
    }
}
