//! Buffers, reduced to what the searches need.
//!
//! Sizes and offsets are counted in *units*, the largest number of bytes that divides them all.
//! Time is cut into *sections*, one for each largest set of buffers that are live together.
//! Buffers whose offsets are tied to each other, by aliases or contiguous lists, form one *block*.

use alloc::vec::Vec;
use core::ops::Range;

use crate::plan::input::{common_alignment, gcd};
use crate::plan::table::{self, Fallible, time_key};
use crate::plan::{Buffer, PlanError, verify};

/// All blocks stacked, with their padding, stay below this, so no search needs checked sums.
const MAX_TOTAL_BYTES: u64 = 1 << 62;

/// The `fixed` of a block that may go anywhere.
pub const FREE: u64 = u64::MAX;

/// The rectangle around a block. It is empty in time if none of the block's bytes are ever live.
#[derive(Clone, Copy)]
pub struct Block {
    pub first: u32,
    pub end: u32,
    pub size: u64,
    pub alignment: u64,
    pub fixed: u64,
    /// The length of its life in the caller's time, for ranking only.
    pub duration: u64,
}

impl Block {
    pub fn sections(&self) -> Range<usize> {
        self.first as usize..self.end as usize
    }

    /// Whether it can rest directly on anything.
    pub fn is_plain(&self) -> bool {
        self.alignment == 1 && self.fixed == FREE
    }

    /// The lowest aligned offset from `floor` up.
    pub fn aligned(&self, floor: u64) -> u64 {
        if self.alignment == 1 {
            floor
        } else {
            floor.next_multiple_of(self.alignment)
        }
    }
}

/// An offset for each of some blocks.
pub struct Placement {
    pub offsets: Vec<u64>,
    /// The highest top.
    pub height: u64,
}

impl Placement {
    pub fn new(blocks: &[Block], offsets: Vec<u64>) -> Self {
        let tops = blocks
            .iter()
            .zip(&offsets)
            .map(|(block, offset)| offset + block.size);
        Self {
            height: tops.max().unwrap_or(0),
            offsets,
        }
    }

    /// Becomes a copy of another placement of the same blocks, unless that is higher.
    pub fn keep_lower(&mut self, offsets: &[u64], height: u64) {
        if height <= self.height {
            self.offsets.copy_from_slice(offsets);
            self.height = height;
        }
    }
}

/// One buffer, `rise` units above the start of its block.
#[derive(Clone, Copy, Default)]
pub struct Part {
    pub buffer: u32,
    pub first: u32,
    pub end: u32,
    pub rise: u64,
    pub size: u64,
}

pub struct Problem {
    pub unit_bytes: u64,
    pub section_count: usize,
    pub blocks: Vec<Block>,
    /// Grouped by block: those of block `b` start at `part_starts[b]`.
    parts: Vec<Part>,
    part_starts: Vec<u32>,
    /// The most units that are live at once.
    pub peak_load: u64,
    /// No plan is lower: the peak load, or the top of one block at its lowest.
    pub plain_bound: u64,
    /// Whether each block fills its rectangle. If not, what is proved of the rectangles says
    /// nothing about the buffers.
    pub is_solid: bool,
}

impl Problem {
    pub fn new(
        buffers: &[Buffer],
        contiguous: &[&[usize]],
        alignment: u64,
    ) -> Result<Self, PlanError> {
        let unit_bytes = unit_bytes(buffers, alignment).ok_or(PlanError::TooLarge)?;
        let mut parts = table::collect(buffers.iter().enumerate().map(|(index, buffer)| Part {
            buffer: index as u32,
            size: buffer.size_bytes.next_multiple_of(alignment) / unit_bytes,
            ..Part::default()
        }))?;
        let section_count = cut_into_sections(buffers, &mut parts)?;
        let peak_load = peak_load(buffers, &parts, section_count)?;
        let (parts, part_starts) = tie(buffers, contiguous, &parts)?;
        let blocks = table::with_capacity(part_starts.len() - 1)?;
        let mut problem = Self {
            unit_bytes,
            section_count,
            blocks,
            parts,
            part_starts,
            peak_load,
            plain_bound: peak_load,
            is_solid: true,
        };
        for block in 0..problem.part_starts.len() - 1 {
            problem.enclose(block, buffers, alignment)?;
        }
        if !contiguous.is_empty() || problem.blocks.iter().any(|block| block.fixed != FREE) {
            problem.check_forced_offsets(buffers)?;
        }
        Ok(problem)
    }

    pub fn parts(&self, block: usize) -> &[Part] {
        &self.parts[self.part_starts[block] as usize..self.part_starts[block + 1] as usize]
    }

    pub fn write_offsets(&self, offsets: &[u64], buffers: &mut [Buffer]) {
        for (block, offset) in offsets.iter().enumerate() {
            for part in self.parts(block) {
                buffers[part.buffer as usize].offset = Some((offset + part.rise) * self.unit_bytes);
            }
        }
    }

    /// Adds the rectangle around a block's parts. Only lists give parts a rise, and only graphs
    /// have lists, so a part with its own alignment or offset lies at the start of its block.
    fn enclose(&mut self, index: usize, buffers: &[Buffer], base: u64) -> Result<(), PlanError> {
        let mut block = Block {
            first: u32::MAX,
            end: 0,
            size: 0,
            alignment: 1,
            fixed: FREE,
            duration: 0,
        };
        let (mut lower, mut upper) = (i64::MAX, i64::MIN);
        let parts = self.parts(index);
        let (mut same_bytes, mut same_life) = (true, true);
        for part in parts {
            let buffer = &buffers[part.buffer as usize];
            same_bytes &= (part.rise, part.size) == (parts[0].rise, parts[0].size);
            same_life &= (part.first, part.end) == (parts[0].first, parts[0].end);
            block.size = block.size.max(part.rise + part.size);
            if part.first < part.end {
                (block.first, block.end) = (block.first.min(part.first), block.end.max(part.end));
                (lower, upper) = (lower.min(buffer.lower), upper.max(buffer.upper));
            }
            if !base.is_multiple_of(buffer.alignment) {
                block.alignment = common_alignment(base, buffer.alignment)
                    .and_then(|bytes| common_alignment(block.alignment, bytes / self.unit_bytes))
                    .ok_or(PlanError::TooLarge)?;
            }
            if let Some(offset) = buffer.offset {
                if block.fixed != FREE && block.fixed != offset / self.unit_bytes {
                    return Err(PlanError::BadAlias {
                        buffer: part.buffer as usize,
                    });
                }
                block.fixed = offset / self.unit_bytes;
            }
        }
        if block.fixed != FREE && !block.fixed.is_multiple_of(block.alignment) {
            return Err(PlanError::Misaligned {
                buffer: parts[0].buffer as usize,
            });
        }
        block.first = block.first.min(block.end);
        block.duration = upper.abs_diff(lower);
        let lowest = if block.fixed == FREE { 0 } else { block.fixed };
        self.plain_bound = self.plain_bound.max(lowest + block.size);
        self.is_solid &= same_bytes || same_life;
        self.blocks.push(block);
        Ok(())
    }

    /// Refuses overlaps that no search could undo: among fixed blocks, or inside a block. The other
    /// blocks are stacked out of the way.
    fn check_forced_offsets(&self, buffers: &[Buffer]) -> Result<(), PlanError> {
        let fixed = self.blocks.iter().filter(|block| block.fixed != FREE);
        let mut top = fixed
            .map(|block| block.fixed + block.size)
            .max()
            .unwrap_or(0);
        let offsets = table::collect(self.blocks.iter().map(|block| {
            if block.fixed != FREE {
                return block.fixed;
            }
            top += block.size;
            top - block.size
        }))?;
        let mut stacked = table::collect(buffers.iter().copied())?;
        self.write_offsets(&offsets, &mut stacked);
        verify::no_overlap(&stacked)
    }
}

/// The unit, or `None` if the buffers could stack up to `MAX_TOTAL_BYTES`.
fn unit_bytes(buffers: &[Buffer], base: u64) -> Option<u64> {
    let (mut unit, mut total, mut highest_fixed) = (0, 0u64, 0);
    // Aliases share an offset, so a block's alignment can be the common multiple of several.
    let (mut all_alignments, mut aligned_count) = (base, 0);
    for buffer in buffers {
        let size = buffer.size_bytes.checked_next_multiple_of(base)?;
        total = total.checked_add(size)?;
        unit = gcd(size, unit);
        if !base.is_multiple_of(buffer.alignment) {
            let alignment = common_alignment(base, buffer.alignment)?;
            unit = gcd(alignment, unit);
            all_alignments = common_alignment(all_alignments, alignment)?;
            aligned_count += 1;
        }
        if let Some(offset) = buffer.offset {
            unit = gcd(offset, unit);
            highest_fixed = highest_fixed.max(offset);
        }
    }
    let padding = all_alignments.checked_mul(aligned_count)?;
    (total.checked_add(highest_fixed)?.checked_add(padding)? < MAX_TOTAL_BYTES)
        .then_some(unit.max(base))
}

/// Gives each part that holds bytes its sections, and counts them. A section closes at the first
/// end that follows a start.
fn cut_into_sections(buffers: &[Buffer], parts: &mut [Part]) -> Fallible<usize> {
    let holds_bytes = |&(_, index): &(u64, u32)| {
        let buffer = &buffers[index as usize];
        buffer.size_bytes > 0 && buffer.lower < buffer.upper
    };
    let starts = table::sorted(buffers.len(), &|index| time_key(buffers[index].lower))?;
    let ends = table::sorted(buffers.len(), &|index| time_key(buffers[index].upper))?;
    let mut starts = starts.into_iter().filter(holds_bytes).peekable();
    let mut closed = 0;
    for (upper, ending) in ends.into_iter().filter(holds_bytes) {
        let open = closed;
        while let Some((_, starting)) = starts.next_if(|&(lower, _)| lower < upper) {
            parts[starting as usize].first = open;
            closed = open + 1;
        }
        parts[ending as usize].end = closed;
    }
    Ok(closed as usize)
}

fn peak_load(buffers: &[Buffer], parts: &[Part], section_count: usize) -> Fallible<u64> {
    let mut changes = table::filled(0i64, section_count + 1)?;
    for (buffer, part) in buffers.iter().zip(parts) {
        changes[part.first as usize] += part.size as i64;
        changes[part.end as usize] -= part.size as i64;
        // In the one section that they share, an alias and its source count once.
        let shared = buffer
            .alias_of
            .map_or(0, |source| part.size.min(parts[source].size));
        if shared > 0 {
            changes[part.first as usize] -= shared as i64;
            changes[part.first as usize + 1] += shared as i64;
        }
    }
    let (mut load, mut peak) = (0, 0);
    for change in changes {
        load += change;
        peak = peak.max(load);
    }
    Ok(peak as u64)
}

/// Groups the parts into blocks and gives each its rise. Returns them with each block's start.
fn tie(
    buffers: &[Buffer],
    contiguous: &[&[usize]],
    parts: &[Part],
) -> Result<(Vec<Part>, Vec<u32>), PlanError> {
    const NONE: u32 = u32::MAX;
    // For each buffer: its source, its alias, and the list members before and after it.
    let mut links = table::filled([NONE; 4], parts.len())?;
    for (index, buffer) in buffers.iter().enumerate() {
        if let Some(source) = buffer.alias_of {
            (links[index][0], links[source][1]) = (source as u32, index as u32);
        }
    }
    for pair in contiguous.iter().flat_map(|list| list.windows(2)) {
        (links[pair[1]][2], links[pair[0]][3]) = (pair[0] as u32, pair[1] as u32);
    }

    // Heights start in the middle of the range, since a list may extend either way. 0 is unvisited.
    let mut heights = table::filled(0, parts.len())?;
    let mut tied: Vec<Part> = table::with_capacity(parts.len())?;
    let mut starts = table::with_capacity(parts.len() + 1)?;
    for seed in 0..parts.len() {
        if heights[seed] != 0 {
            continue;
        }
        let start = tied.len();
        starts.push(start as u32);
        heights[seed] = MAX_TOTAL_BYTES;
        tied.push(parts[seed]);
        let (mut next, mut lowest) = (start, MAX_TOTAL_BYTES);
        while let Some(&Part { buffer, size, .. }) = tied.get(next) {
            let here = heights[buffer as usize];
            lowest = lowest.min(here);
            for (kind, &link) in links[buffer as usize].iter().enumerate() {
                let Some(other) = parts.get(link as usize) else {
                    continue;
                };
                let height = match kind {
                    2 => here.wrapping_sub(other.size),
                    3 => here + size,
                    _ => here,
                };
                match heights[link as usize] {
                    0 => tied.push(*other),
                    known if known == height => {}
                    _ => {
                        return Err(PlanError::BadList {
                            buffer: link as usize,
                        });
                    }
                }
                heights[link as usize] = height;
            }
            next += 1;
        }
        for part in &mut tied[start..] {
            part.rise = heights[part.buffer as usize] - lowest;
        }
    }
    starts.push(tied.len() as u32);
    Ok((tied, starts))
}
