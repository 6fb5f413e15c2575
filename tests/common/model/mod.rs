//! The shadow model: a flat list of what should be live, held against the pool after every call.
//!
//! It knows the documented rules and nothing of the pool's structures. It does not predict where a
//! block lands; `src/blocks/tests.rs` does that.

mod audit;
mod containers;
mod lifetimes;
mod mapped;
mod misuse;
mod renting;
mod reservations;
mod sharing;

use std::ops::Range;

use tensorheap::{
    Error, Handle, Limit, MEMORY_PAGE_BYTES, Pinned, Pool, PoolOptions, RentOptions, Session, Span,
    Stats,
};

use super::{
    allocator::{rationed, take_refusal},
    script::{AddressSpace, Block, End, Extras, Ground, Op, Pick, Setup, Size},
    sparse::SparseMemory,
};

const GUARD_BYTES: u64 = 512;
const POISON: u32 = 0xDD;
/// What [`Op::Damage`] writes. Tags are larger.
const SCRIBBLE: u32 = 256;
const MAX_HEAP_BYTES: u64 = 1 << 36;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Block(Block),
    Member,
    Region,
    Binding,
    Share,
    Paged(sharing::Cache),
    /// Or a page table.
    Page,
}

/// Bytes that the caller may use.
#[derive(Clone, Debug)]
struct Data {
    /// `None` for a `malloc` block, a row, and for a dynamic item that only a pin keeps.
    span: Option<Span>,
    range: Range<u64>,
    /// Fills the range, and is in no other.
    tag: u32,
    is_dynamic: bool,
}

#[derive(Clone, Debug)]
struct Guards {
    data: Range<u64>,
    sides: [Range<u64>; 2],
    of_item: Option<End>,
}

/// A rental whose bytes have not come back.
#[derive(Debug)]
struct Rental {
    number: u32,
    kind: Kind,
    handle: Option<Handle>,
    /// `None` once its session has closed.
    session: Option<Session>,
    bytes: u64,
    alignment: u64,
    /// 0 when only pins or holders keep it.
    count: u32,
    /// The numbers of the rentals that it keeps alive.
    holds: Vec<u32>,
    /// All the heap that it takes, with padding and guards.
    stretches: Vec<Range<u64>>,
    data: Vec<Data>,
    guards: Vec<Guards>,
    damage_reported: bool,
    room: Option<containers::Room>,
}

impl Rental {
    fn charge_bytes(&self) -> u64 {
        self.stretches.iter().map(len).sum()
    }
}

struct Account {
    session: Session,
    max_bytes: u64,
    reserve_bytes: u64,
    peak_live_bytes: u64,
}

struct Pin {
    pinned: Pinned,
    rental: u32,
    tag: u32,
}

/// How far a script got, so that a test can tell that it proves something.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub rentals: u32,
    pub split_bindings: u32,
    pub damage_reports: u32,
    pub refusals: u32,
    pub bookkeeping_refusals: u32,
    pub moves: u32,
    pub pages_copied: u32,
    pub charges_passed: u32,
    pub reservations_defended: u32,
    pub evictions: u32,
    pub mapped_moves: u32,
    pub writes_reported: u32,
    pub grow_calls: u32,
    pub highest_end: u64,
}

/// Faults that last for a whole script.
#[derive(Clone, Debug, Default)]
pub struct Faults {
    pub failing_grows: Range<u32>,
    pub ration: Option<u32>,
}

pub struct Model {
    pool: Pool<SparseMemory>,
    size_bits: u8,
    compact: bool,
    debug: bool,
    can_grow: bool,
    /// Reserving takes pages ahead of their use.
    has_reserved: bool,
    max_bytes: u64,
    ration: Option<u32>,
    /// The root comes first.
    accounts: Vec<Account>,
    rentals: Vec<Rental>,
    pins: Vec<Pin>,
    files: mapped::Files,
    dead: misuse::Dead,
    last_tag: u32,
    peak_live_bytes: u64,
    /// What bindings and pages touched before they were rolled back.
    rolled_back_bytes: u64,
    /// What passed to the root in the present step.
    passed_bytes: u64,
    initial_capacity_bytes: u64,
    /// The accounts, and the memory's refusals, before the present step.
    before: (Stats, u32),
    tally: Tally,
}

fn len(range: &Range<u64>) -> u64 {
    range.end - range.start
}

/// Whether a call did its work: damage is reported only once it has.
fn unless_damage(result: Result<(), Error>) -> Result<(), Error> {
    result.or_else(|error| match error {
        Error::GuardCorrupted(_) => Ok(()),
        _ => Err(error),
    })
}

fn pick<T>(from: impl IntoIterator<Item = T>, pick: Pick) -> Option<T> {
    let mut all: Vec<T> = from.into_iter().collect();
    let index = usize::from(pick).checked_rem(all.len())?;
    Some(all.swap_remove(all.len() - 1 - index))
}

/// Runs a script, and panics at the first thing that the pool does wrong.
pub fn run(setup: &Setup, ops: &[Op], faults: Faults) -> Tally {
    let mut model = match Model::new(setup, faults) {
        Ok(model) => model,
        Err(tally) => return tally,
    };
    for op in ops {
        model.step(op);
    }
    model.empty();
    model.tally.grow_calls = model.memory().grow_calls;
    model.tally
}

impl Model {
    fn new(setup: &Setup, mut faults: Faults) -> Result<Self, Tally> {
        let size_bits = setup.size_bits % 36;
        let bytes = |size: Size| size.bytes(size_bits, 1 << size_bits);
        let mut options = (PoolOptions::default().compact(setup.compact)).debug(setup.debug);
        let (end, lent) = match setup.ground {
            Ground::Empty => (0, None),
            Ground::Occupied(size) => (bytes(size), None),
            Ground::HeapBase { base, len } => {
                options = options.heap_base(bytes(base));
                let end = (bytes(base) + bytes(len)).next_multiple_of(MEMORY_PAGE_BYTES);
                (end, Some(bytes(base)..end))
            }
            Ground::Fixed { base, len } => {
                let end = bytes(base) + 8 * bytes(len);
                options = options.heap_base(bytes(base)).heap_end(end);
                (end, Some(bytes(base)..end))
            }
        };
        let address_bytes: u64 = match setup.address_space {
            AddressSpace::Wasm32 => 1 << 32,
            AddressSpace::Memory64 => 1 << 34,
            AddressSpace::Vast => 1 << 40,
            AddressSpace::Tight => 4 << size_bits,
        };
        let mut memory = SparseMemory {
            pages: end.div_ceil(MEMORY_PAGE_BYTES),
            max_pages: address_bytes.max(end).div_ceil(MEMORY_PAGE_BYTES),
            failing_calls: faults.failing_grows,
            ..SparseMemory::default()
        };
        if let Some(range) = lent {
            memory.give(range);
        }
        let max_bytes = setup.max_bytes.map(|size| 8 * bytes(size));
        if let Some(max_bytes) = max_bytes {
            options = options.max_bytes(max_bytes);
        }
        let max_bytes = max_bytes.unwrap_or(u64::MAX);
        let initial_bytes = setup.initial_bytes.map_or(0, bytes).min(max_bytes);
        options = options.initial_bytes(initial_bytes);

        take_refusal();
        let pool = match rationed(&mut faults.ration, || Pool::new(memory, options)) {
            Ok(pool) => pool,
            Err(Error::OutOfMemory(shortage)) => {
                let starved = shortage.limit == Limit::Bookkeeping;
                assert!(if starved {
                    take_refusal()
                } else {
                    initial_bytes > 0
                });
                return Err(Tally {
                    bookkeeping_refusals: starved.into(),
                    ..Tally::default()
                });
            }
            Err(error) => panic!("{error}"),
        };
        let stats = pool.stats();
        assert!(stats.largest_free_bytes >= initial_bytes.min(max_bytes / 64 * 64));
        Ok(Self {
            accounts: vec![Account {
                session: pool.root(),
                max_bytes: u64::MAX,
                reserve_bytes: 0,
                peak_live_bytes: 0,
            }],
            before: (stats, pool.memory().refusals),
            pool,
            size_bits,
            compact: setup.compact,
            debug: setup.debug,
            can_grow: !matches!(setup.ground, Ground::Fixed { .. }),
            has_reserved: false,
            max_bytes,
            ration: faults.ration,
            rentals: Vec::new(),
            pins: Vec::new(),
            files: mapped::Files::default(),
            dead: misuse::Dead::default(),
            last_tag: SCRIBBLE,
            peak_live_bytes: 0,
            rolled_back_bytes: 0,
            passed_bytes: 0,
            initial_capacity_bytes: stats.capacity_bytes,
            tally: Tally::default(),
        })
    }

    fn step(&mut self, op: &Op) {
        self.before = (self.pool.stats(), self.memory().refusals);
        take_refusal();
        self.apply(op);
        self.audit();
    }

    /// Returns `None` if there was nothing to apply it to, or the pool rightly refused.
    fn apply(&mut self, op: &Op) -> Option<()> {
        match *op {
            Op::OpenSession(budget) => {
                self.open_session(budget.map(|size| 4 * self.bytes(size)))?
            }
            Op::Admit(size, spare) => {
                self.open_reserved(2 * self.bytes(size), spare.map(|size| self.bytes(size)))?
            }
            Op::CloseSession(which) => self.close_session(which)?,
            Op::Rent(owner, size) => self.rent(owner, Block::Tensor, size, None)?,
            Op::RentBlock(owner, block, size, extras) => self.rent(owner, block, size, extras)?,
            Op::Group(owner, parts) => self.group(owner, parts.into_iter().flatten())?,
            Op::Bind(owner, first, rest, extras) => {
                let parts = [first].into_iter().chain(rest.into_iter().flatten());
                self.bind(owner, parts, extras)?;
            }
            Op::Region(owner, size, extras) => self.region(owner, size, extras)?,
            Op::Item(which, end, size, extras) => self.item(which, end, size, extras)?,
            Op::ResetDynamic(which) => self.reset_dynamic(which)?,
            Op::Share(which, part, owner) => self.share(which, part, owner)?,
            Op::Paged {
                owner,
                row,
                rows_per_page,
                guard,
            } => self.paged(owner, row, rows_per_page, guard)?,
            Op::Append(which, count) => self.append(which, count)?,
            Op::Truncate(which, dropped) => self.truncate(which, dropped)?,
            Op::DropBefore(which, kept) => self.drop_before(which, kept)?,
            Op::Map(owner, size, count) => self.map(owner, size, count)?,
            Op::MapPart(which, start, size) => self.map_part(which, start, size)?,
            Op::Unmap(which) => self.unmap(which)?,
            Op::PinMapped { which, read_fails } => self.pin_mapped(which, read_fails)?,
            Op::UnpinMapped(which) => self.unpin_mapped(which)?,
            Op::UseMapped(first, count) => self.use_mapped(first, count),
            Op::WriteMapped(which) => self.write_mapped(which)?,
            Op::Fork(which, owner) => self.fork(which, owner)?,
            Op::Retain(which) => self.retain(which)?,
            Op::Release(which) => self.release(which)?,
            Op::SetRefCount(which, count) => {
                self.set_ref_count(which, [0, 0, 0, 1, 2, u32::MAX][usize::from(count) % 6])?;
            }
            Op::MoveTo(which, owner) => self.move_to(which, owner)?,
            Op::Resize(which, size) => self.resize(which, size)?,
            Op::Pin(which, part) => self.pin(which, part)?,
            Op::Unpin(which) => self.unpin(which)?,
            Op::Damage(which, side, position) => self.damage(which, side, position)?,
            Op::Trim => {
                self.call(Pool::trim);
                assert_eq!(self.pool.stats().cached_bytes, 0);
                self.expect_all_evicted();
            }
            Op::ClearIdle => self.clear_idle(),
            Op::Compact => self.compact(),
            Op::Misuse(which, value) => self.misuse(which, value),
            Op::OthersGrow { size, unseen } => {
                let pages = self.bytes(size) / MEMORY_PAGE_BYTES + 1;
                let memory = self.pool.memory_mut();
                memory.unseen_pages = memory.grow_for_others(pages) * u64::from(unseen);
            }
            Op::OthersRace(pages) => {
                self.pool.memory_mut().races = pages.map(|n| n.unwrap_or(0).into()).into();
            }
            Op::FailGrows { after, count } => {
                let memory = self.pool.memory_mut();
                let first = memory.grow_calls + u32::from(after % 4);
                memory.failing_calls = first..first + u32::from(count % 4);
            }
            Op::RationBookkeeping(count) => self.ration = count.map(|count| (count % 4).into()),
        }
        Some(())
    }

    /// Ends every rental, after which the heap must be whole again.
    fn empty(&mut self) {
        while self.accounts.len() > 1 {
            self.step(&Op::CloseSession(0));
        }
        while self.has_mapped_pins() {
            self.step(&Op::UnpinMapped(0));
        }
        while !self.pins.is_empty() {
            self.step(&Op::Unpin(0));
        }
        while !self.rentals.is_empty() {
            self.step(&Op::SetRefCount(0, 0));
            self.step(&Op::Release(0));
        }
        self.step(&Op::Trim);
        self.step(&Op::ClearIdle);
    }

    /// Makes a call on the pool, within the bookkeeping's ration.
    fn call<T>(&mut self, call: impl FnOnce(&mut Pool<SparseMemory>) -> T) -> T {
        rationed(&mut self.ration, || call(&mut self.pool))
    }

    fn memory(&self) -> &SparseMemory {
        self.pool.memory()
    }

    fn bytes(&self, size: Size) -> u64 {
        size.bytes(self.size_bits, self.before.0.largest_free_bytes)
    }

    /// Mostly small, and now and then as large as a size.
    fn alignment(&self, bits: u8) -> u64 {
        1 << (bits % if bits < 224 { 13 } else { self.size_bits + 1 })
    }

    /// The options, with the alignment that they ask for and whether they ask for guards.
    fn options(&self, extras: Option<Extras>) -> (RentOptions, u64, bool) {
        let Some(extras) = extras else {
            return (RentOptions::default(), 1, false);
        };
        let options = (RentOptions::default().guard(extras.guard)).zeroed(extras.zeroed);
        match extras.alignment_bits.map(|bits| self.alignment(bits)) {
            Some(alignment) => (options.alignment(alignment), alignment, extras.guard),
            None => (options, 1, extras.guard),
        }
    }

    fn session(&self, which: Pick) -> Session {
        self.accounts[usize::from(which) % self.accounts.len()].session
    }

    fn owned_by(&self, session: Session) -> impl Iterator<Item = &Rental> {
        (self.rentals.iter()).filter(move |rental| rental.session == Some(session))
    }

    /// The index of a live rental that passes `test`.
    fn pick_rental(&self, which: Pick, test: impl Fn(&Rental) -> bool) -> Option<usize> {
        let fits = |&index: &usize| self.rentals[index].count > 0 && test(&self.rentals[index]);
        pick((0..self.rentals.len()).filter(fits), which)
    }

    fn pick_handle(&self, which: Pick) -> Option<(usize, Handle)> {
        let index = self.pick_rental(which, |rental| rental.handle.is_some())?;
        Some((index, self.rentals[index].handle?))
    }

    fn is_pinned(&self, rental: &Rental) -> bool {
        let has_pin = |rental: &Rental| self.pins.iter().any(|pin| pin.rental == rental.number);
        let is_pinned_share = |holder: &Rental| holder.kind == Kind::Share && has_pin(holder);
        has_pin(rental) || self.holders_of(rental).any(is_pinned_share)
    }

    fn can_resize(&self, rental: &Rental) -> bool {
        matches!(rental.kind, Kind::Block(_)) && !self.is_pinned(rental) && !self.is_held(rental)
    }

    fn can_slide(&self, rental: &Rental) -> bool {
        let is_plain_tensor = rental.kind == Kind::Block(Block::Tensor) && rental.alignment == 64;
        self.compact && is_plain_tensor && !self.is_pinned(rental)
    }
}
