//! Doubly linked lists that run through the mappings, so that joining or leaving one cannot fail.

use super::{Mapping, MappingId};
use crate::ledger::slab::Slab;

const NONE: MappingId = MappingId::MAX;

/// Which of a mapping's links a list uses.
#[derive(Clone, Copy)]
pub(super) enum Thread {
    /// The mappings of a session, or the parts of a mapping.
    Family,
    Edges,
    PoolRecency,
    PoolSpare,
    SessionRecency,
    SessionSpare,
}

/// A mapping's older and newer neighbour on each thread.
#[derive(Clone, Copy, Default)]
pub(super) struct Links([[MappingId; 2]; 6]);

#[derive(Clone, Copy)]
pub(super) struct List {
    oldest: MappingId,
    newest: MappingId,
}

impl Default for List {
    fn default() -> Self {
        Self {
            oldest: NONE,
            newest: NONE,
        }
    }
}

fn some(id: MappingId) -> Option<MappingId> {
    (id != NONE).then_some(id)
}

impl List {
    pub(super) fn oldest(self) -> Option<MappingId> {
        some(self.oldest)
    }

    pub(super) fn newest(self) -> Option<MappingId> {
        some(self.newest)
    }

    pub(super) fn push(&mut self, table: &mut Slab<Mapping>, thread: Thread, id: MappingId) {
        let older = core::mem::replace(&mut self.newest, id);
        table[id].links.0[thread as usize] = [older, NONE];
        match older {
            NONE => self.oldest = id,
            _ => table[older].links.0[thread as usize][1] = id,
        }
    }

    pub(super) fn remove(&mut self, table: &mut Slab<Mapping>, thread: Thread, id: MappingId) {
        let [older, newer] = table[id].links.0[thread as usize];
        debug_assert_eq!(older == NONE, self.oldest == id);
        debug_assert_eq!(newer == NONE, self.newest == id);
        match older {
            NONE => self.oldest = newer,
            _ => table[older].links.0[thread as usize][1] = newer,
        }
        match newer {
            NONE => self.newest = older,
            _ => table[newer].links.0[thread as usize][0] = older,
        }
    }
}

impl Mapping {
    pub(super) fn older(&self, thread: Thread) -> Option<MappingId> {
        some(self.links.0[thread as usize][0])
    }

    pub(super) fn newer(&self, thread: Thread) -> Option<MappingId> {
        some(self.links.0[thread as usize][1])
    }
}
