//! What a test does to a pool. Any bytes decode to a script, and any script is valid: a [`Pick`]
//! chooses among whatever exists at that step.

use arbitrary::Arbitrary;

pub type Pick = u8;

#[derive(Arbitrary, Clone, Debug)]
pub struct Script {
    pub setup: Setup,
    pub ops: Vec<Op>,
}

#[derive(Arbitrary, Clone, Debug)]
pub struct Setup {
    /// Sizes have up to this many bits, modulo 36.
    pub size_bits: u8,
    pub address_space: AddressSpace,
    pub ground: Ground,
    pub max_bytes: Option<Size>,
    pub initial_bytes: Option<Size>,
    pub compact: bool,
    pub debug: bool,
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum AddressSpace {
    Wasm32,
    Memory64,
    /// Larger than a pool can manage.
    Vast,
    /// A few times the largest size.
    Tight,
}

/// What the memory holds before the pool is made.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Ground {
    Empty,
    /// Pages that are not the pool's.
    Occupied(Size),
    HeapBase {
        base: Size,
        len: Size,
    },
    Fixed {
        base: Size,
        len: Size,
    },
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Size {
    /// Spread evenly over the number of bits.
    Any {
        bits: u8,
        value: u64,
    },
    /// Near the largest size, which fills the address space in a few steps.
    Large(u64),
    NearPowerOfTwo {
        bits: u8,
        nudge: Nudge,
    },
    /// Few enough values that holes tie and cached workspaces match.
    Pages(u8),
    Tiny(u8),
    NearLargestHole(Nudge),
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Nudge(u8);

impl Nudge {
    fn applied_to(self, bytes: u64) -> u64 {
        let nudges = [0, 0, -1, 1, -64, 64, -32, -4095, -1024];
        bytes.saturating_add_signed(nudges[usize::from(self.0) % nudges.len()])
    }
}

impl Size {
    pub fn bytes(self, size_bits: u8, largest_hole_bytes: u64) -> u64 {
        let power = |bits: u8| 1_u64 << (bits % (size_bits + 1));
        match self {
            Self::Any { bits, value } => value % power(bits),
            Self::Large(value) => value % power(size_bits),
            Self::NearPowerOfTwo { bits, nudge } => nudge.applied_to(power(bits)),
            Self::Pages(count) => u64::from(count % 8) * 4096,
            Self::Tiny(bytes) => u64::from(bytes).saturating_sub(32),
            Self::NearLargestHole(nudge) => nudge.applied_to(largest_hole_bytes),
        }
    }
}

/// Half of all values are the defaults, which take the fast paths.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Extras {
    pub alignment_bits: Option<u8>,
    pub guard: bool,
    pub zeroed: bool,
}

#[derive(Arbitrary, Clone, Copy, Debug, PartialEq)]
pub enum Block {
    Tensor,
    Workspace,
    Malloc,
}

#[derive(Arbitrary, Clone, Copy, Debug, PartialEq)]
pub enum End {
    Dynamic,
    Static,
}

/// A member of a group, or a buffer of a plan.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Part {
    pub size: Size,
    pub alignment_bits: Option<u8>,
    /// A member has guards; a buffer has a gap before it.
    pub set_apart: bool,
}

#[derive(Arbitrary, Clone, Debug)]
pub enum Op {
    OpenSession(Option<Size>),
    /// A reservation, and how far the budget lies above it.
    Admit(Size, Option<Size>),
    CloseSession(Pick),
    Rent(Pick, Size),
    RentBlock(Pick, Block, Size, Option<Extras>),
    Group(Pick, [Option<Part>; 8]),
    Bind(Pick, Part, [Option<Part>; 4], Option<Extras>),
    Region(Pick, Size, Option<Extras>),
    Item(Pick, End, Size, Option<Extras>),
    ResetDynamic(Pick),
    Share(Pick, Pick, Pick),
    Paged {
        owner: Pick,
        row: Size,
        rows_per_page: u8,
        guard: bool,
    },
    Append(Pick, u8),
    Truncate(Pick, u8),
    DropBefore(Pick, u8),
    /// Maps several ranges of about one size.
    Map(Pick, Size, u8),
    MapPart(Pick, Size, Size),
    Unmap(Pick),
    PinMapped {
        which: Pick,
        read_fails: bool,
    },
    UnpinMapped(Pick),
    /// Pins and unpins this many mappings in turn.
    UseMapped(Pick, u8),
    WriteMapped(Pick),
    Fork(Pick, Pick),
    Retain(Pick),
    Release(Pick),
    SetRefCount(Pick, u8),
    MoveTo(Pick, Pick),
    Resize(Pick, Size),
    Pin(Pick, Pick),
    Unpin(Pick),
    /// Overwrites one byte of a guard.
    Damage(Pick, Pick, u16),
    Trim,
    ClearIdle,
    Compact,
    /// Uses dead and foreign handles, wrong addresses and impossible sizes.
    Misuse(Pick, u16),
    OthersGrow {
        size: Size,
        unseen: bool,
    },
    /// Others grow the memory between the pool's look at its size and its next growths.
    OthersRace([Option<u8>; 3]),
    FailGrows {
        after: u8,
        count: u8,
    },
    /// The global allocator grants this many more allocations, or is healed.
    RationBookkeeping(Option<u8>),
}
