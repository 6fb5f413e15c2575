//! An in-place pair puts its output at its input's offset, and so joins their families in a *clan*.
//!
//! Every clan lies inside one of its roots, its *host*. Two clans are joined only if, in the bytes
//! that they would share, one's uses end with the pair's input and the other's begin with its output.
//! So the values in any one byte of a clan follow each other in time.

use alloc::vec::Vec;

use super::families::{Families, Home};
use super::traffic::{Traffic, time_of};
use super::uses::Latest;
use super::{Graph, fault};
use crate::plan::input::{common_alignment, hands_over};
use crate::plan::table::{self, Fallible};
use crate::plan::{Buffer, GraphFault, PlanError};

/// One for each root. Only a host's describes a clan.
#[derive(Clone, Copy)]
struct Clan {
    /// A root that this one lies in, `offset` bytes from its start. A host names itself.
    outer: usize,
    offset: u64,
    uses: Latest,
    /// With negated times.
    writes: Latest,
    /// The first and last times of joins that shared more bytes than their pair does. Across those,
    /// a byte can pass to a tensor that its own family knows nothing of.
    wide_joins: (usize, usize),
    is_spared: bool,
}

/// Why a pair cannot be taken: a tensor, what is wrong with it, and the other tensor at fault.
type Refusal = (usize, GraphFault, usize);

pub struct Sharing<'a> {
    graph: &'a Graph<'a>,
    families: &'a Families,
    traffic: Traffic,
    clans: Vec<Clan>,
    /// For each tensor, whether it is the output, and whether the input, of a pair that was taken.
    is_taken: Vec<[bool; 2]>,
    /// The output's root and the input's, for each pair that joined two clans.
    joins: Vec<[usize; 2]>,
}

impl<'a> Sharing<'a> {
    pub fn new(graph: &'a Graph<'a>, families: &'a Families, traffic: Traffic) -> Fallible<Self> {
        let clans = traffic.tracks.iter().enumerate().map(|(root, track)| Clan {
            outer: root,
            offset: 0,
            uses: track.uses,
            writes: track.writes,
            wide_joins: (usize::MAX, 0),
            is_spared: false,
        });
        Ok(Self {
            graph,
            families,
            clans: table::collect(clans)?,
            is_taken: table::filled([false; 2], traffic.tracks.len())?,
            traffic,
            joins: Vec::new(),
        })
    }

    pub fn join_required(&mut self) -> Result<(), PlanError> {
        for (index, op) in self.graph.ops.iter().enumerate() {
            for &pair in op.in_place {
                if let Err((tensor, why, other)) = self.join(time_of(index), pair, 1)? {
                    return fault(Some(index), tensor, why, Some(other));
                }
            }
        }
        Ok(())
    }

    /// Returns the pairs that it took. None leaves a tensor less aligned than it was.
    pub fn join_optional(
        &mut self,
        alignment: u64,
        spared: &[&[usize]],
    ) -> Result<Vec<[usize; 2]>, PlanError> {
        let alignment = (self.graph.element_bytes.iter())
            .try_fold(alignment, |all, &bytes| common_alignment(all, bytes))
            .ok_or(PlanError::TooLarge)?;
        for &tensor in spared.iter().copied().flatten() {
            if tensor < self.clans.len() {
                let (host, _) = self.place_of(tensor);
                self.clans[host].is_spared = true;
            }
        }
        let mut taken = Vec::new();
        for (index, op) in self.graph.ops.iter().enumerate() {
            for &pair in op.may_in_place {
                let is_free = (0..2).all(|side| {
                    self.families.members[pair[side]].home == Home::Transient
                        && !self.is_taken[pair[side]][side]
                });
                if is_free && self.join(time_of(index), pair, alignment)?.is_ok() {
                    table::push(&mut taken, pair)?;
                }
            }
        }
        Ok(taken)
    }

    /// A tensor's host, and its offset there.
    fn place_of(&mut self, tensor: usize) -> (usize, u64) {
        let member = &self.families.members[tensor];
        let (mut root, mut offset) = (member.root, member.offset);
        while self.clans[root].outer != root {
            // Each root on the way is hung one level higher, which keeps the ways short.
            let above = self.clans[self.clans[root].outer];
            let clan = &mut self.clans[root];
            (clan.outer, clan.offset) = (above.outer, clan.offset + above.offset);
            (root, offset) = (clan.outer, offset + clan.offset);
        }
        (root, offset)
    }

    /// Takes a pair, if that is safe and one host comes to lie at a multiple of `alignment` in the
    /// other.
    fn join(
        &mut self,
        now: usize,
        pair @ [output, input]: [usize; 2],
        alignment: u64,
    ) -> Fallible<Result<(), Refusal>> {
        let sizes = self.graph.tensor_bytes;
        let (to, from) = (self.place_of(output), self.place_of(input));
        let roots = pair.map(|tensor| self.families.members[tensor].root);
        let cannot_lie = (output, GraphFault::InPlaceElsewhere, input);
        if to.0 == from.0 {
            // Within a family, `traffic` has checked the write.
            if to != from || roots[0] != roots[1] {
                return Ok(Err(cannot_lie));
            }
        } else if self.clans[to.0].is_spared || self.clans[from.0].is_spared {
            return Ok(Err(cannot_lie));
        } else {
            let shift_of = |(inner, inner_at): (usize, u64), (outer, outer_at): (usize, u64)| {
                let shift = outer_at.checked_sub(inner_at)?;
                let fits = shift <= sizes[outer].checked_sub(sizes[inner])?;
                (fits && shift.is_multiple_of(alignment)).then_some((inner, inner_at, outer, shift))
            };
            let Some((inner, inner_at, outer, shift)) =
                shift_of(to, from).or_else(|| shift_of(from, to))
            else {
                return Ok(Err(cannot_lie));
            };
            // The clans would share the inner host's bytes. For each side: are those all its own?
            let [only_output, only_input] = pair.map(|tensor| {
                (inner_at == 0 && sizes[inner] <= sizes[tensor]).then_some(sizes[inner])
            });
            if let Some(user) = self.later_user(now, from.0, input, only_input) {
                return Ok(Err((input, GraphFault::InPlaceViewStillNeeded, user)));
            }
            if let Some(user) = self.earlier_user(now, to.0, output, only_output.is_some()) {
                return Ok(Err((input, GraphFault::InPlaceOccupied, user)));
            }
            table::push(&mut self.joins, roots)?;
            let guest = self.clans[inner];
            (self.clans[inner].outer, self.clans[inner].offset) = (outer, shift);
            let host = &mut self.clans[outer];
            host.uses.merge(guest.uses);
            host.writes.merge(guest.writes);
            let widen = |a: (usize, usize), b: (usize, usize)| (a.0.min(b.0), a.1.max(b.1));
            host.wide_joins = widen(host.wide_joins, guest.wide_joins);
            if only_output.and(only_input).is_none() {
                host.wide_joins = widen(host.wide_joins, (now, now));
            }
        }
        (self.is_taken[output][0], self.is_taken[input][1]) = (true, true);
        Ok(Ok(()))
    }

    /// A tensor of the input's clan that may need the shared bytes from `now` on. `only_bytes` is
    /// their number, if they all lie at the start of the input.
    fn later_user(
        &self,
        now: usize,
        host: usize,
        input: usize,
        only_bytes: Option<u64>,
    ) -> Option<usize> {
        if self.traffic.tracks[input].last_used > now {
            return Some(input);
        }
        let clan = &self.clans[host];
        let last = match only_bytes {
            Some(bytes) if now > clan.wide_joins.1 => self.traffic.last_use_by_kin(input, bytes),
            _ => clan.uses.other_than(input),
        };
        (last.time >= now).then_some(last.tensor)
    }

    /// A tensor of the output's clan that may have had the shared bytes by `now`.
    fn earlier_user(&self, now: usize, host: usize, output: usize, only: bool) -> Option<usize> {
        let clan = &self.clans[host];
        if only && now < clan.wide_joins.0 {
            return self.traffic.tracks[output].forerunner;
        }
        let first = clan.writes.other_than(output);
        (!first.time <= now).then_some(first.tensor)
    }

    /// Says in the buffers, which come with their own lifetimes, what bytes they share. Roots that
    /// hand one offset on, each as its life ends, become aliases, so that the bytes which a smaller
    /// one leaves can be reused. In any other clan they become views of the host.
    pub fn describe(mut self, buffers: &mut [Buffer]) -> Result<(), PlanError> {
        for view in &self.families.views {
            let member = &self.families.members[view.tensor];
            nest(buffers, view.tensor, member.root, member.offset);
        }
        let joins = core::mem::take(&mut self.joins);
        let mut has_alias = table::filled(false, buffers.len())?;
        let mut is_nested = table::filled(false, buffers.len())?;
        for &[to, from] in &joins {
            let (host, offset) = self.place_of(to);
            is_nested[host] |= buffers[to].alias_of.replace(from).is_some()
                || core::mem::replace(&mut has_alias[from], true)
                || self.place_of(from).1 != offset;
        }
        for &[to, from] in &joins {
            is_nested[self.place_of(to).0] |= !hands_over(&buffers[from], &buffers[to]);
        }
        for tensor in 0..buffers.len() {
            let (host, offset) = self.place_of(tensor);
            if !offset.is_multiple_of(*self.graph.element_bytes.get(tensor).unwrap_or(&1)) {
                return fault(None, tensor, GraphFault::ViewMisaligned, Some(host));
            }
            if self.families.members[tensor].home == Home::External {
                let buffer = &mut buffers[tensor];
                (buffer.lower, buffer.upper, buffer.size_bytes) = (0, 0, 0);
                (buffer.view_of, buffer.byte_offset, buffer.external) = (None, 0, true);
            } else if is_nested[host] {
                buffers[tensor].alias_of = None;
                if tensor != host {
                    nest(buffers, tensor, host, offset);
                }
            }
        }
        Ok(())
    }
}

/// Makes one buffer a view of another, which then lives at least as long.
fn nest(buffers: &mut [Buffer], view: usize, source: usize, byte_offset: u64) {
    (buffers[view].view_of, buffers[view].byte_offset) = (Some(source), byte_offset);
    let Buffer { lower, upper, .. } = buffers[view];
    let source = &mut buffers[source];
    if source.lower == source.upper {
        (source.lower, source.upper) = (lower, upper);
    } else if lower < upper {
        (source.lower, source.upper) = (source.lower.min(lower), source.upper.max(upper));
    }
}
