//! Which resident bytes are worth least. It is the rule of LIRS (Jiang and Zhang, 2002), with a
//! time of last use in place of its stack.
//!
//! - Bytes are *overdue* to a mapping that has been used twice since they were used once. They go
//!   first, oldest first. So an idle model makes way, and a skewed load keeps its favourites.
//! - Bytes are *hot* once a use has found them resident, or they have taken the place of overdue
//!   ones. The others go next, newest first. In a loop nothing is overdue, so whatever does not fit
//!   streams through one place, and the rest stays.

use core::iter::successors;

use super::{
    Mapping, MappingId, Mappings,
    lists::{List, Thread},
};
use crate::ledger::SessionId;

/// A use that follows the last within this many pins is part of it, and proves nothing.
const REPEAT_PINS: u64 = 4;

/// What resident bytes are worth, from the least.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Class {
    /// Only in relation to some other mapping.
    Overdue,
    /// They lie where others are evicted time and again.
    #[default]
    Streaming,
    /// They took free room elsewhere, and may stay if the stream does not need it.
    Settling,
    /// They were read ahead, and have not been used yet.
    Ahead,
    Hot,
}

impl Class {
    /// The classes that have a list.
    pub(super) const SPARE: [Self; 3] = [Self::Streaming, Self::Settling, Self::Ahead];

    /// The cost of evicting one granule.
    pub(super) fn worth(self) -> u64 {
        [1, 1 << 4, 1 << 8, 1 << 11, 1 << 12][self as usize]
    }
}

impl Mapping {
    fn listed_class(&self) -> Class {
        match self.class {
            Class::Streaming | Class::Settling if self.is_ahead => Class::Ahead,
            class => class,
        }
    }
}

/// The bytes that may be evicted: resident, and not pinned.
#[derive(Clone, Copy, Default)]
pub(super) struct Order {
    /// All of them, in the order of their unpinning.
    recency: List,
    /// Those of each of [`Class::SPARE`].
    spare: [List; 3],
    /// In granules.
    pub(super) size: u32,
}

/// Whose limit is in the way: the pool's, or else a session's.
pub(super) type Scope = Option<SessionId>;

fn threads_of(scope: Scope) -> [Thread; 2] {
    match scope {
        None => [Thread::PoolRecency, Thread::PoolSpare],
        Some(_) => [Thread::SessionRecency, Thread::SessionSpare],
    }
}

impl Mappings {
    pub(super) fn order(&self, scope: Scope) -> Order {
        match scope {
            None => self.order,
            Some(session) => self.tenant(session).order,
        }
    }

    /// Enters the mapping in the orders of its pool and its session, or takes it out.
    pub(super) fn set_evictable(&mut self, id: MappingId, size: u32, is_evictable: bool) {
        let mapping = &self.table[id];
        let (session, class) = (mapping.session, mapping.listed_class());
        let change = if is_evictable {
            List::push
        } else {
            List::remove
        };
        let own = &mut self.tenants[session as usize].order;
        for (order, scope) in [(&mut self.order, None), (own, Some(session))] {
            let [recency, spare] = threads_of(scope);
            change(&mut order.recency, &mut self.table, recency, id);
            if let Some(list) = order.spare.get_mut(class as usize - 1) {
                change(list, &mut self.table, spare, id);
            }
            order.size = if is_evictable {
                order.size + size
            } else {
                order.size - size
            };
        }
    }

    /// What was last used before this time is overdue to the mapping. One that was never used goes
    /// by the first use in its session, so that a new model need not wait for its second pass.
    pub(super) fn due_time(&self, id: MappingId) -> u64 {
        let mapping = &self.table[id];
        match (mapping.last_use, self.tenant(mapping.session).first_use) {
            (0, 0) => self.clock + 1,
            (0, first_use) => first_use,
            (last_use, _) => last_use,
        }
    }

    /// Notes a pin of bytes that were resident, or that have taken the place of overdue ones.
    /// For any other pin `is_deserving` is false.
    pub(super) fn note_use(&mut self, id: MappingId, is_deserving: bool) {
        self.clock += 1;
        let mapping = &mut self.table[id];
        let last_use = core::mem::replace(&mut mapping.last_use, self.clock);
        mapping.is_proven = is_deserving && last_use > 0 && self.clock - last_use > REPEAT_PINS;
        let tenant = &mut self.tenants[mapping.session as usize];
        if tenant.first_use == 0 {
            tenant.first_use = self.clock;
        }
    }

    /// Notes the last unpin. A read ahead and the use that follows it count as one.
    pub(super) fn note_end_of_use(&mut self, id: MappingId, was_used: bool) {
        let mapping = &mut self.table[id];
        if mapping.is_proven && !(mapping.is_ahead && was_used) {
            mapping.class = Class::Hot;
        }
        mapping.is_ahead = !was_used;
        mapping.read_bytes_at_last_use = self.read_bytes;
    }

    /// The evictable bytes, oldest first.
    pub(super) fn oldest(&self, scope: Scope) -> impl Iterator<Item = MappingId> {
        let [recency, _] = threads_of(scope);
        successors(self.order(scope).recency.oldest(), move |&id| {
            self.table[id].newer(recency)
        })
    }

    pub(super) fn overdue(&self, scope: Scope, due: u64) -> impl Iterator<Item = MappingId> {
        (self.oldest(scope)).take_while(move |&id| self.table[id].last_use < due)
    }

    /// The bytes of one of [`Class::SPARE`], newest first.
    pub(super) fn newest(&self, scope: Scope, class: Class) -> impl Iterator<Item = MappingId> {
        let ([_, spare], list) = (
            threads_of(scope),
            self.order(scope).spare[class as usize - 1],
        );
        successors(list.newest(), move |&id| self.table[id].older(spare))
    }

    /// The class of a resident mapping, when bytes last used before `due` are overdue.
    pub(super) fn class_of(&self, id: MappingId, due: u64) -> Class {
        match &self.table[id] {
            mapping if mapping.last_use < due => Class::Overdue,
            mapping => mapping.listed_class(),
        }
    }
}
