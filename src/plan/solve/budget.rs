//! How much searching is left. Work is counted, not timed, so that plans are reproducible.

use core::ops::ControlFlow;

use super::random::Random;
use crate::plan::Progress;

const STEPS_BETWEEN_REPORTS: u64 = 1 << 19;

pub struct Budget<'a> {
    spent: u64,
    limit: u64,
    /// Where the current turn ends. Never past `limit`.
    turn_end: u64,
    next_report: u64,
    watch: Option<&'a dyn Fn(Progress) -> ControlFlow<()>>,
    /// What the watcher is told.
    pub progress: Progress,
    /// The one source of chance for all searches.
    pub random: Random,
}

impl<'a> Budget<'a> {
    pub fn new(
        limit: u64,
        watch: Option<&'a dyn Fn(Progress) -> ControlFlow<()>>,
        progress: Progress,
    ) -> Self {
        Self {
            spent: 0,
            limit,
            turn_end: limit,
            next_report: 0,
            watch,
            progress,
            random: Random::default(),
        }
    }

    /// Gives the next search this many steps, or what is left.
    pub fn start_turn(&mut self, steps: u64) {
        self.turn_end = self.spent.saturating_add(steps).min(self.limit);
    }

    /// Counts work done, and says whether the turn goes on.
    pub fn spend(&mut self, steps: usize) -> bool {
        self.spent += steps as u64;
        if self.spent >= self.next_report {
            self.report();
        }
        self.spent < self.turn_end
    }

    pub fn spent(&self) -> u64 {
        self.spent
    }

    pub fn is_turn_over(&self) -> bool {
        self.spent >= self.turn_end
    }

    pub fn is_exhausted(&self) -> bool {
        self.spent >= self.limit
    }

    #[cold]
    fn report(&mut self) {
        self.next_report = self.spent + STEPS_BETWEEN_REPORTS;
        if self
            .watch
            .is_some_and(|watch| watch(self.progress).is_break())
        {
            (self.limit, self.turn_end, self.watch) = (0, 0, None);
        }
    }
}
