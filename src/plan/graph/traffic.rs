//! Follows the ops byte by byte through each family with views, to check that a tensor's bytes are
//! all written before it is read, and that none is written again until its last read.
//!
//! Those families are laid end to end, and cut into *cells* wherever a member starts or ends. The
//! tensors of other families have no cells, since their lifetimes say all.

use alloc::vec::Vec;
use core::ops::Range;

use super::families::{Families, Home};
use super::uses::{Latest, Use, UseMap};
use super::{Graph, Op, fault};
use crate::plan::table::{self, Fallible};
use crate::plan::{GraphFault, PlanError};

const NONE: usize = usize::MAX;
/// When the graph's inputs are written.
const START: usize = 1;

pub fn time_of(op: usize) -> usize {
    op + START + 1
}

#[derive(Clone, Default)]
pub struct Track {
    cells: Range<usize>,
    /// The nearest of the tensors that it is a view of which something makes, or `NONE`.
    anchor: usize,
    /// The last time at which a write can be part of its value; 0 until it has one.
    born: usize,
    /// Whether a pair names it as the output, so that it is written whole.
    is_paired: bool,
    /// The input in its own family that it is written over.
    replaces: Option<usize>,
    /// The output in its own family that is written over it.
    replaced_by: Option<usize>,
    pub last_used: usize,
    /// Another tensor that had written any of its bytes before it was made.
    pub forerunner: Option<usize>,
    /// For a root, the family's uses.
    pub uses: Latest,
    /// For a root, the family's writes, with each time negated, so that the earliest count.
    pub writes: Latest,
}

pub struct Traffic {
    pub tracks: Vec<Track>,
    /// Where each cell starts.
    edges: Vec<u64>,
    used: UseMap,
}

struct Walk<'a> {
    families: &'a Families,
    traffic: Traffic,
    written: UseMap,
    /// Leads from each cell towards the next that nothing has written.
    blanks: Vec<usize>,
    op: Option<usize>,
    now: usize,
}

impl Traffic {
    /// The graph must have passed `lifetimes`.
    pub fn new(graph: &Graph<'_>, families: &Families) -> Result<Self, PlanError> {
        let mut tracks = table::filled(Track::default(), families.members.len())?;
        let edges = cut_into_cells(graph, families, &mut tracks)?;
        find_anchors(graph, families, &mut tracks)?;
        let mut walk = Walk {
            families,
            written: UseMap::new(edges.len())?,
            blanks: table::collect(0..edges.len())?,
            traffic: Self {
                tracks,
                used: UseMap::new(edges.len())?,
                edges,
            },
            op: None,
            now: START,
        };
        for &tensor in graph.inputs {
            walk.traffic.tracks[tensor].born = START;
            walk.note_write(tensor, walk.cells(tensor));
        }
        for (index, op) in graph.ops.iter().enumerate() {
            (walk.op, walk.now) = (Some(index), time_of(index));
            walk.run(op)?;
        }
        (walk.op, walk.now) = (None, time_of(graph.ops.len()));
        walk.run(&Op::new(graph.outputs, &[]))?;
        Ok(walk.traffic)
    }

    /// The last use of a tensor's first `bytes` by another member of its family.
    pub fn last_use_by_kin(&self, tensor: usize, bytes: u64) -> Use {
        let Range { start, end } = self.tracks[tensor].cells;
        let edges = &self.edges[start..end];
        let count = edges.partition_point(|edge| edge - edges[0] < bytes);
        self.used.latest(start..start + count).other_than(tensor)
    }
}

impl Walk<'_> {
    fn cells(&self, tensor: usize) -> Range<usize> {
        self.traffic.tracks[tensor].cells.clone()
    }

    fn run(&mut self, op: &Op<'_>) -> Result<(), PlanError> {
        let now = self.now;
        for &tensor in op.inputs {
            self.read(tensor)?;
        }
        for &[output, input] in op.in_place.iter().chain(op.may_in_place) {
            let [to, from] = [output, input].map(|tensor| self.families.members[tensor]);
            let tracks = &mut self.traffic.tracks;
            tracks[output].is_paired = true;
            let is_free = tracks[output]
                .replaces
                .or(tracks[input].replaced_by)
                .is_none();
            if is_free && (to.root, to.offset) == (from.root, from.offset) {
                (tracks[output].replaces, tracks[input].replaced_by) = (Some(input), Some(output));
            }
        }
        for &tensor in op.workspaces {
            // What an earlier op left in it must still be there.
            if self.traffic.tracks[tensor].born > 0 {
                self.check_intact(tensor, NONE)?;
            }
        }
        for &tensor in op.outputs.iter().chain(op.workspaces) {
            self.traffic.tracks[tensor].born = now;
        }
        let kept = self.cells_of_all(op.inputs)?;
        for &tensor in op.outputs {
            self.make(tensor, &kept)?;
        }
        for &tensor in op.workspaces {
            self.write(tensor, self.cells(tensor))?;
        }
        for &tensor in op.inputs {
            let tracks = &self.traffic.tracks;
            let partner = (tracks[tensor].replaced_by).filter(|&output| tracks[output].born == now);
            self.check_intact(tensor, partner.unwrap_or(NONE))?;
        }
        Ok(())
    }

    fn read(&mut self, tensor: usize) -> Result<(), PlanError> {
        let cells = self.cells(tensor);
        if !cells.is_empty() && self.next_blank(cells.start) < cells.end {
            return fault(self.op, tensor, GraphFault::ReadBeforeMade, None);
        }
        if self.traffic.tracks[tensor].born == 0 {
            // A view has its source's value. A whole has that of its parts when it is first read.
            self.traffic.tracks[tensor].born = self.anchor_born(tensor).unwrap_or(self.now - 1);
        }
        self.note_use(tensor, cells);
        Ok(())
    }

    fn anchor_born(&self, tensor: usize) -> Option<usize> {
        let tracks = &self.traffic.tracks;
        let anchor = tracks.get(tracks[tensor].anchor)?;
        Some(anchor.born).filter(|&born| born > 0)
    }

    fn check_intact(&self, tensor: usize, partner: usize) -> Result<(), PlanError> {
        let write = self.written.latest(self.cells(tensor)).other_than(partner);
        if write.time > self.traffic.tracks[tensor].born {
            let op = write.time.checked_sub(time_of(0));
            return fault(op, write.tensor, GraphFault::Overwrites, Some(tensor));
        }
        Ok(())
    }

    /// Writes an output. Unless it is in a pair, the cells `kept` for the inputs stay as they are.
    fn make(&mut self, tensor: usize, kept: &[Range<usize>]) -> Result<(), PlanError> {
        let Range { mut start, end } = self.cells(tensor);
        let kept = &kept[kept.partition_point(|cells| cells.end <= start)..];
        let kept = &kept[..kept.partition_point(|cells| cells.start < end)];
        let is_paired = self.traffic.tracks[tensor].is_paired;
        if self.anchor_born(tensor) == Some(self.now) && (!is_paired || kept.is_empty()) {
            // The op makes these bytes as those of the source.
            let track = &mut self.traffic.tracks[tensor];
            track.forerunner = Some(track.anchor);
            return Ok(());
        }
        if is_paired || kept.is_empty() {
            return self.write(tensor, start..end);
        }
        self.note_use(tensor, start..end);
        for cells in kept.iter().chain([&(end..end)]) {
            if start < cells.start {
                self.write(tensor, start..cells.start)?;
            }
            start = cells.end;
        }
        Ok(())
    }

    fn write(&mut self, tensor: usize, cells: Range<usize>) -> Result<(), PlanError> {
        let before = self.written.latest(cells.clone()).other_than(tensor);
        if before.time == self.now {
            return fault(self.op, tensor, GraphFault::Overwrites, Some(before.tensor));
        }
        if before.time > 0 {
            self.traffic.tracks[tensor].forerunner = Some(before.tensor);
        }
        self.note_write(tensor, cells);
        Ok(())
    }

    fn note_write(&mut self, tensor: usize, cells: Range<usize>) {
        let (time, root) = (self.now, self.families.members[tensor].root);
        self.written.add(cells.clone(), Use { time, tensor });
        (self.traffic.tracks[root].writes).add(Use {
            time: !time,
            tensor,
        });
        let mut cell = cells.start;
        while cell < cells.end {
            self.blanks[cell] = self.blanks[cell].max(cell + 1);
            cell = self.next_blank(cell);
        }
        self.note_use(tensor, cells);
    }

    fn note_use(&mut self, tensor: usize, cells: Range<usize>) {
        let (time, root) = (self.now, self.families.members[tensor].root);
        self.traffic.used.add(cells, Use { time, tensor });
        self.traffic.tracks[root].uses.add(Use { time, tensor });
        self.traffic.tracks[tensor].last_used = time;
    }

    /// The last edge starts no tensor's cell, so it stays blank and ends every search.
    fn next_blank(&mut self, mut cell: usize) -> usize {
        while self.blanks[cell] != cell {
            self.blanks[cell] = self.blanks[self.blanks[cell]];
            cell = self.blanks[cell];
        }
        cell
    }

    /// Sorted ranges that do not touch.
    fn cells_of_all(&self, tensors: &[usize]) -> Fallible<Vec<Range<usize>>> {
        let mut all: Vec<Range<usize>> = Vec::new();
        for (_, at) in table::sorted(tensors.len(), &|at| self.cells(tensors[at]).start as u64)? {
            let cells = self.cells(tensors[at as usize]);
            match all.last_mut() {
                _ if cells.is_empty() => {}
                Some(last) if cells.start <= last.end => last.end = last.end.max(cells.end),
                _ => table::push(&mut all, cells)?,
            }
        }
        Ok(all)
    }
}

/// Gives the tracks their cells, and returns the edges.
fn cut_into_cells(
    graph: &Graph<'_>,
    families: &Families,
    tracks: &mut [Track],
) -> Result<Vec<u64>, PlanError> {
    let (sizes, members) = (graph.tensor_bytes, families.members.iter().enumerate());
    let followed = members.filter(|(_, member)| member.has_kin && member.home == Home::Transient);
    let (mut bases, mut total) = (table::filled(0, sizes.len())?, 0u64);
    for (root, _) in followed.clone().filter(|(t, member)| *t == member.root) {
        bases[root] = total;
        total = total.checked_add(sizes[root]).ok_or(PlanError::TooLarge)?;
    }
    let mut bounds = Vec::new();
    for (tensor, member) in followed {
        let start = bases[member.root] + member.offset;
        table::push(&mut bounds, (start, 2 * tensor as u32))?;
        table::push(&mut bounds, (start + sizes[tensor], 2 * tensor as u32 + 1))?;
    }
    table::sort(&mut bounds);
    let mut edges = Vec::new();
    for (edge, bound) in bounds {
        if edges.last() != Some(&edge) {
            table::push(&mut edges, edge)?;
        }
        let Range { start, end } = &mut tracks[bound as usize / 2].cells;
        *(if bound % 2 == 0 { start } else { end }) = edges.len() - 1;
    }
    Ok(edges)
}

fn find_anchors(graph: &Graph<'_>, families: &Families, tracks: &mut [Track]) -> Fallible<()> {
    let mut is_made = table::filled(false, tracks.len())?;
    for &tensor in (graph.ops.iter().flat_map(|op| op.outputs)).chain(graph.inputs) {
        is_made[tensor] = true;
    }
    tracks.iter_mut().for_each(|track| track.anchor = NONE);
    for view in &families.views {
        tracks[view.tensor].anchor = if is_made[view.source] {
            view.source
        } else {
            tracks[view.source].anchor
        };
    }
    Ok(())
}
