//! The Rust API on real bytes: `NativeMemory`, or under wasm-pack the module's own memory.

use tensorheap::{
    DirectMemory, Error, Handle, Limit, MAX_RENTALS, MAX_SESSIONS, MEMORY_PAGE_BYTES as PAGE,
    Member, Memory, PagedOptions, Pool, PoolOptions, ReadError, RentOptions, SharedPool, Shortage,
    Span,
    plan::{self, Buffer},
};
#[cfg(target_arch = "wasm32")]
use wasm_bindgen_test::wasm_bindgen_test as test;

#[cfg(target_arch = "wasm32")]
type Real = tensorheap::WasmMemory;
#[cfg(not(target_arch = "wasm32"))]
type Real = tensorheap::NativeMemory;

const MIB: u64 = 1 << 20;

fn memory() -> Real {
    #[cfg(target_arch = "wasm32")]
    return Real::new();
    #[cfg(not(target_arch = "wasm32"))]
    return Real::new(512 * MIB).unwrap();
}

fn pool_with(options: PoolOptions) -> Pool<Real> {
    Pool::new(memory(), options).unwrap()
}

fn pool() -> Pool<Real> {
    pool_with(PoolOptions::default())
}

fn filled(pool: &mut Pool<Real>, bytes: u64, byte: u8) -> Handle {
    let handle = pool.rent(pool.root(), bytes).unwrap();
    pool.bytes_mut(handle).unwrap().fill(byte);
    handle
}

fn holds(pool: &Pool<Real>, span: impl Into<Span>, byte: u8) -> bool {
    pool.bytes(span).unwrap().iter().all(|&found| found == byte)
}

#[track_caller]
fn shortage<T: std::fmt::Debug>(result: Result<T, Error>) -> Shortage {
    match result {
        Err(Error::OutOfMemory(shortage)) => shortage,
        other => panic!("{other:?}"),
    }
}

fn is_invalid<T>(result: Result<T, Error>) -> bool {
    matches!(result, Err(Error::InvalidArgument(_)))
}

#[test]
fn a_memory_fills_copies_and_reads() {
    let mut memory = memory();
    let start = memory.grow(2).unwrap() * PAGE;
    assert!(memory.size_bytes() >= start + 2 * PAGE);
    let at = start + PAGE - 4;
    let [low, high] = memory.slices_mut([at..at + 2, at + 2..at + 4]).unwrap();
    low.copy_from_slice(&[1, 2]);
    high.copy_from_slice(&[3, 4]);
    memory.copy(at..at + 4, at + 2);
    memory.copy(at + 1..at + 4, at);
    memory.fill(at + 7..at + 8, 9);
    let mut found = [0xFF; 9];
    memory.read(at, &mut found);
    assert_eq!(found, [2, 1, 2, 2, 3, 4, 0, 9, 0]);
    assert_eq!(memory.slice(at..at + 9), Some(&found[..]));
}

#[test]
fn a_memory_reaches_nothing_but_its_own_pages() {
    let mut memory = memory();
    let start = memory.grow(1).unwrap() * PAGE;
    let end = start + PAGE;
    memory.fill(start..end, 7);
    let beyond = [
        end - 1..end + 1,
        start + (1 << 32)..start + (1 << 32) + 1,
        1..u64::MAX,
    ];
    for range in beyond {
        assert!(memory.slice(range.clone()).is_none() && !memory.can_lend(range.clone()));
        assert!(memory.slices_mut([range.clone()]).is_none());
        memory.fill(range.clone(), 1);
        memory.copy(range.clone(), start);
    }
    memory.fill(start..start + 2, 1);
    memory.copy(start..start + 2, end - 1);
    memory.copy(start..start + 2, u64::MAX);
    let mut found = [3; 2];
    memory.read(end - 1, &mut found);
    memory.read(u64::MAX, &mut found);
    assert_eq!(found, [3; 2]);
    assert!(
        memory
            .slice(start + 2..end)
            .unwrap()
            .iter()
            .all(|&byte| byte == 7)
    );
    for pages in [1 << 16, 1 << 32, 1 << 48, u64::MAX] {
        assert_eq!(memory.grow(pages), None);
    }
}

#[test]
#[cfg(target_arch = "wasm32")]
fn the_modules_memory_is_shared_with_its_allocator_and_other_pools() {
    let (mut pools, mut held) = ([pool(), pool()], Vec::new());
    for round in 0..8 {
        let pool = &mut pools[usize::from(round % 2)];
        let handle = filled(pool, MIB + 1, round);
        let address = pool.bytes(handle).unwrap().as_ptr().addr();
        assert_eq!(address as u64, pool.range(handle).unwrap().start);
        held.push((round, handle, vec![!round; 3 << 20]));
    }
    pools.iter_mut().for_each(Pool::clear_idle);
    for (round, handle, theirs) in held {
        let (pool, other) = (
            &pools[usize::from(round % 2)],
            &pools[usize::from(!round % 2)],
        );
        assert!(holds(pool, handle, round) && theirs.iter().all(|&byte| byte == !round));
        assert_eq!(other.memory().slice(pool.range(handle).unwrap()), None);
        let address = theirs.as_ptr().addr() as u64;
        assert_eq!(pool.memory().slice(address..address + 1), None);
    }
    assert!(is_invalid(Pool::new(
        memory(),
        PoolOptions::default().heap_base(1024)
    )));
}

#[test]
#[cfg(target_arch = "wasm32")]
fn addresses_above_2_gib_work_and_longer_slices_are_refused() {
    let mut pool = pool();
    let vast = pool.rent(pool.root(), 1 << 31).unwrap();
    let high = filled(&mut pool, 4096, 5);
    assert!(pool.range(high).unwrap().start > 1 << 31 && holds(&pool, high, 5));
    assert!(is_invalid(pool.bytes(vast)) && is_invalid(pool.bytes_mut(vast)));
    for bytes in [1 << 31, (1 << 32) - 4095, (1 << 32) + 64] {
        assert_eq!(shortage(pool.rent(pool.root(), bytes)).limit, Limit::Pool);
    }
}

#[test]
fn aligned_offsets_are_aligned_addresses() {
    let mut pool = pool();
    for alignment in [64, 4096, PAGE] {
        let options = RentOptions::default().alignment(alignment);
        let handle = pool.rent_with(pool.root(), 100, options).unwrap();
        assert_eq!(
            pool.bytes(handle).unwrap().as_ptr().addr() as u64 % alignment,
            0
        );
    }
}

#[test]
fn disjoint_spans_are_lent_together_and_overlapping_ones_are_not() {
    let mut pool = pool();
    let [a, b, sum, empty] = [(8, 1), (8, 2), (8, 0), (0, 0)].map(|(n, x)| filled(&mut pool, n, x));
    let [out, x, y, none, _] = pool.disjoint_mut([sum, a, b, empty, empty]).unwrap();
    (0..8).for_each(|index| out[index] = x[index] + y[index]);
    assert!(none.is_empty() && holds(&pool, sum, 3));
    assert!(is_invalid(pool.disjoint_mut([a, b, a])));
    pool.release(b).unwrap();
    assert_eq!(pool.disjoint_mut([a, b]), Err(Error::UseAfterRelease));

    let buffers = [
        Buffer::new(0..2, 64),
        Buffer::new(1..3, 64),
        Buffer::new(2..4, 64),
    ];
    let plan = plan::plan(&buffers, &plan::Options::default()).unwrap();
    let binding = pool
        .bind(pool.root(), &plan, RentOptions::default())
        .unwrap();
    let [first, second, third] = [0, 1, 2].map(|index| pool.buffer(binding, &plan, index).unwrap());
    assert!(pool.disjoint_mut([first, second, a.into()]).is_ok());
    assert!(is_invalid(pool.disjoint_mut([first, third])));
}

#[test]
fn a_pool_can_be_sent_and_a_shared_one_shared() {
    fn sendable<T: Send>(value: T) -> T {
        value
    }
    fn shareable<T: Sync>(value: T) -> T {
        value
    }
    let shared = shareable(SharedPool::new(sendable(pool())));
    filled(&mut shared.lock(), 100, 1);
    assert_eq!(shared.into_inner().stats().live_bytes, 100);
}

#[test]
#[cfg(not(target_arch = "wasm32"))]
fn threads_share_one_pool() {
    let shared = SharedPool::new(pool_with(PoolOptions::default().compact(true)));
    let work = |byte: u8| {
        let mut rng = fastrand::Rng::with_seed(byte.into());
        let (session, mut held) = (shared.lock().open_session(None).unwrap(), Vec::new());
        for _ in 0..2000 {
            let handle = shared.lock().rent(session, rng.u64(..1000)).unwrap();
            shared.lock().bytes_mut(handle).unwrap().fill(byte);
            held.push(handle);
            if held.len() > 20 {
                let handle = held.swap_remove(rng.usize(..20));
                assert!(holds(&shared.lock(), handle, byte));
                assert_eq!(shared.lock().release(handle), Ok(0));
            }
        }
        assert_eq!(shared.lock().session_stats(session).unwrap().live_count, 20);
        shared.lock().close_session(session).unwrap();
    };
    std::thread::scope(|scope| {
        for byte in 1..=4 {
            scope.spawn(move || work(byte));
        }
    });
    let stats = shared.into_inner().stats();
    assert_eq!((stats.used_bytes, stats.session_count), (0, 0));
}

#[test]
fn rentals_stop_at_their_limit() {
    let mut pool = pool();
    let (session, options) = (pool.open_session(None).unwrap(), RentOptions::default());
    let spare = filled(&mut pool, 4096, 1);
    let last = (2..MAX_RENTALS)
        .map(|_| pool.malloc(session, 0).unwrap())
        .fold(0, u64::max);
    let pair = [Member::new(1); 2];
    assert_eq!(
        shortage(pool.contiguous(session, &pair)).limit,
        Limit::Rentals
    );
    // With a hole at hand, the fast path must refuse too.
    pool.resize(spare, 1).unwrap();
    pool.contiguous(session, &pair[..1]).unwrap();
    assert_eq!(pool.stats().live_count, u64::from(MAX_RENTALS));
    assert_eq!(shortage(pool.rent(session, 1)).limit, Limit::Rentals);
    assert_eq!(shortage(pool.malloc(session, 1)).limit, Limit::Rentals);
    assert_eq!(
        shortage(pool.region(session, 1, options)).limit,
        Limit::Rentals
    );
    pool.free(last).unwrap();
    pool.workspace(session, 1).unwrap();
    pool.close_session(session).unwrap();
    assert_eq!(pool.stats().used_bytes, 64);
}

#[test]
fn sessions_stop_at_their_limit() {
    let mut pool = pool();
    let first = pool.open_session(None).unwrap();
    for _ in 1..MAX_SESSIONS {
        pool.open_session(None).unwrap();
    }
    assert_eq!(shortage(pool.open_session(None)).limit, Limit::Sessions);
    pool.close_session(first).unwrap();
    assert_ne!(pool.open_session(None).unwrap(), first);
    assert_eq!(pool.stats().session_count, u64::from(MAX_SESSIONS));
}

#[test]
fn pins_stop_at_their_limit() {
    let mut pool = pool();
    let handle = filled(&mut pool, 64, 1);
    let pins: Vec<_> = std::iter::from_fn(|| pool.pin(handle).ok())
        .take(1 << 17)
        .collect();
    assert_eq!((pins.len(), pool.release(handle)), (65_535, Ok(0)));
    for pin in pins {
        assert_eq!(pool.stats().used_bytes, 64);
        pool.unpin(pin).unwrap();
    }
    assert_eq!(pool.stats().used_bytes, 0);
}

#[test]
fn contradictory_options_are_refused() {
    let mut lender = memory();
    let start = lender.grow(1).unwrap() * PAGE;
    let options = PoolOptions::default();
    for options in [
        options.max_bytes(100).initial_bytes(101),
        options.heap_end(PAGE),
        options.heap_base(u64::MAX),
        options.heap_base(128).heap_end(64),
        options.heap_base(64).heap_end(u64::MAX),
    ] {
        assert!(is_invalid(Pool::new(memory(), options)), "{options:?}");
    }
    let mut pool = Pool::new(lender, options.heap_base(start + 65).heap_end(start + 1023)).unwrap();
    let handle = pool.rent(pool.root(), 832).unwrap();
    assert_eq!(pool.range(handle), Ok(start + 128..start + 960));
    assert_eq!(shortage(pool.rent(pool.root(), 0)).max_bytes, 832);
}

#[test]
fn a_pool_grows_once_past_pages_that_others_took() {
    let mut pool = pool();
    filled(&mut pool, 100, 1);
    let capacity_bytes = pool.stats().capacity_bytes;
    pool.memory_mut().grow(1).unwrap();
    pool.rent(pool.root(), 4 * MIB).unwrap();
    let stats = pool.stats();
    assert_eq!(
        (stats.grow_count, stats.capacity_bytes),
        (2, capacity_bytes + 4 * MIB)
    );
}

#[test]
fn a_refusal_gives_its_figures_and_the_pool_goes_on() {
    let mut pool = pool_with(
        PoolOptions::default()
            .max_bytes(16 * MIB)
            .initial_bytes(16 * MIB),
    );
    filled(&mut pool, 10 * MIB, 1);
    let before = pool.stats();
    let message = pool.rent(pool.root(), 8 * MIB).unwrap_err().to_string();
    for figure in [
        "8388608 bytes requested",
        "10485760 live",
        "hole 6291456",
        "limit 16777216",
    ] {
        assert!(message.contains(figure), "{message}");
    }
    assert_eq!(pool.stats(), before);
    filled(&mut pool, 6 * MIB, 2);
}

#[test]
fn a_damaged_guard_is_named_by_side_and_offset() {
    let mut pool = pool();
    for (offset, side) in [(-1, "before"), (100, "after")] {
        let options = RentOptions::default().guard(true);
        let handle = pool.rent_with(pool.root(), 100, options).unwrap();
        let start = pool.range(handle).unwrap().start;
        let at = start.wrapping_add_signed(offset);
        pool.memory_mut().fill(at..at + 1, 0);
        let expected = format!(
            "the guard {side} the 100-byte rental at {start} was overwritten at offset {offset}"
        );
        assert_eq!(pool.release(handle).unwrap_err().to_string(), expected);
        assert_eq!(pool.stats().used_bytes, 0);
    }
}

#[test]
fn a_limit_of_the_plans_size_is_enough_to_bind_it() {
    for alignment in [1, 64, 256, 4096, PAGE] {
        let mut options = plan::Options::default();
        options.alignment = alignment;
        let buffers = [4096, 4096, 10_000].map(|bytes| Buffer::new(0..1, bytes));
        let plan = plan::plan(&buffers, &options).unwrap();
        let max_bytes = plan.size_bytes().next_multiple_of(64);
        let mut lender = memory();
        let base = lender.grow(1).unwrap() * PAGE + 64;
        let options = PoolOptions::default().max_bytes(max_bytes);
        for mut pool in [
            Pool::new(lender, options.heap_base(base)).unwrap(),
            pool_with(options),
        ] {
            let bound = pool.bind(pool.root(), &plan, RentOptions::default());
            assert!(bound.is_ok(), "alignment {alignment}: {bound:?}");
            assert_eq!(pool.stats().capacity_bytes, max_bytes);
        }
    }
}

#[test]
fn a_new_pool_can_take_over_the_pages_of_an_old_one() {
    let mut old = pool_with(PoolOptions::default().initial_bytes(MIB));
    let handle = filled(&mut old, MIB, 4);
    let range = old.range(handle).unwrap();
    let options = (PoolOptions::default().heap_base(range.start)).heap_end(range.end);
    let mut new = Pool::new(old.into_memory(), options).unwrap();
    assert_eq!(new.range(handle), Err(Error::WrongPool));
    let handle = new.rent(new.root(), MIB).unwrap();
    assert!(holds(&new, handle, 4));
}

#[test]
fn released_workspaces_are_reused_last_in_first_out() {
    let mut pool = pool();
    let handles = [(); 3].map(|()| pool.workspace(pool.root(), 5000).unwrap());
    let ranges = handles.map(|handle| pool.range(handle));
    handles
        .into_iter()
        .for_each(|handle| assert_eq!(pool.release(handle), Ok(0)));
    assert_eq!(pool.stats().cached_bytes, 3 * 8192);
    for range in ranges.into_iter().rev() {
        let handle = pool.workspace(pool.root(), 8192).unwrap();
        assert_eq!(pool.range(handle), range);
    }
}

#[test]
fn a_steadily_growing_buffer_needs_little_more_than_its_size() {
    let mark_after = |replace: fn(&mut Pool<Real>, Handle, u64) -> Result<Handle, Error>| {
        let mut pool = pool();
        let mut handle = filled(&mut pool, 0, 0);
        for pages in 1..=256 {
            handle = replace(&mut pool, handle, pages * PAGE).unwrap();
        }
        pool.stats().high_water_bytes
    };
    let releasing_first = mark_after(|pool, old, bytes| {
        pool.release(old)?;
        pool.rent(pool.root(), bytes)
    });
    let renting_first = mark_after(|pool, old, bytes| {
        let new = pool.rent(pool.root(), bytes)?;
        pool.release(old).map(|_| new)
    });
    let resizing = mark_after(|pool, old, bytes| pool.resize(old, bytes).map(|()| old));
    assert_eq!((releasing_first, resizing), (16 * MIB, 16 * MIB));
    assert!(renting_first <= 48 * MIB);
}

#[test]
fn compaction_that_is_earned_keeps_the_mark_at_what_is_used() {
    // Room is taken at once, since in wasm other pages in between would pin the holes.
    let options = PoolOptions::default().compact(true).initial_bytes(8 * MIB);
    let (mut pool, mut rng) = (pool_with(options), fastrand::Rng::with_seed(3));
    let (mut held, mut peak_used_bytes) = (Vec::new(), 0);
    for round in 0..2000_u32 {
        held.push((
            filled(&mut pool, rng.u64(..u64::from(round + 1) * 20), round as u8),
            round as u8,
        ));
        peak_used_bytes = pool.stats().used_bytes.max(peak_used_bytes);
        assert!(pool.stats().high_water_bytes <= peak_used_bytes + peak_used_bytes / 200);
        if held.len() > 30 {
            let (handle, byte) = held.swap_remove(rng.u8(..30).into());
            assert!(holds(&pool, handle, byte));
            let bytes = pool.bytes(handle).unwrap().len() as u64;
            pool.release(handle).unwrap();
            // Scratch space, which fits the hole just left and earns the moves.
            for _ in 0..30 {
                let scratch = pool.rent(pool.root(), bytes).unwrap();
                pool.release(scratch).unwrap();
            }
        }
    }
    assert!(pool.stats().moved_bytes > 0);
}

#[test]
fn eight_forks_hold_a_prompt_once_and_list_its_pages() {
    let (mut pool, row_bytes) = (pool(), 3072);
    let origin = pool.open_session(None).unwrap();
    let prompt = (pool.paged(origin, row_bytes, PagedOptions::default())).unwrap();
    for token in 0..512 {
        assert_eq!(pool.append(prompt, 1), Ok(token));
        let row = pool.row(prompt, token).unwrap();
        pool.bytes_mut(row).unwrap().fill(token as u8);
    }
    let sessions = [(); 8].map(|()| pool.open_session(Some(1024)).unwrap());
    let forks = sessions.map(|session| pool.fork(prompt, session).unwrap());
    pool.close_session(origin).unwrap();
    assert_eq!(pool.stats().live_bytes, 512 * row_bytes + 8 * 512);

    for fork in forks {
        let (entries, _) = pool.bytes(fork).unwrap().as_chunks();
        assert_eq!(entries.len(), 64);
        for (token, &entry) in (0..).step_by(8).zip(entries) {
            let row = pool.row(fork, token).unwrap();
            assert_eq!(pool.range(row).unwrap().start, u64::from_le_bytes(entry));
            assert!(holds(&pool, row, token as u8));
        }
        assert_eq!(shortage(pool.append(fork, 1)).limit, Limit::Session);
    }
    for session in sessions {
        pool.close_session(session).unwrap();
    }
    assert_eq!(pool.stats().used_bytes, 0);
}

#[test]
fn reserved_room_is_for_its_session_alone() {
    let mut pool = pool_with(PoolOptions::default().max_bytes(MIB));
    let [first, second] = [(); 2].map(|()| pool.admit(MIB / 2, None).unwrap());
    assert_eq!(shortage(pool.admit(1, None)).limit, Limit::Reserved);
    assert_eq!(shortage(pool.admit(MIB + 1, None)).limit, Limit::Pool);
    assert_eq!(shortage(pool.malloc(pool.root(), 1)).limit, Limit::Reserved);
    pool.rent(first, MIB / 2).unwrap();
    assert_eq!(shortage(pool.rent(first, 1)).limit, Limit::Reserved);
    pool.close_session(second).unwrap();
    pool.rent(first, MIB / 2).unwrap();
}

/// A file whose every byte is its offset, modulo 251.
fn read_made_up(target: &mut [u8], offset: u64) -> Result<(), &'static str> {
    (target.iter_mut().zip(offset..)).for_each(|(byte, at)| *byte = (at % 251) as u8);
    Ok(())
}

#[test]
fn mapped_bytes_are_read_when_pinned_and_a_failed_read_leaves_nothing() {
    let mut pool = pool_with(PoolOptions::default().max_bytes(MIB));
    let start = 251 << 32;
    let model = pool.map(pool.root(), start..start + 4 * MIB).unwrap();
    let band = pool.map_part(model, 251..251 + MIB).unwrap();
    let failed = pool.pin_mapped(band, |_, _| Err("no disk"));
    assert_eq!(failed.unwrap_err(), ReadError::Read("no disk"));
    assert_eq!(pool.stats().mapped_bytes, 0);

    let pin = pool.pin_mapped(band, read_made_up).unwrap();
    assert_eq!(pool.bytes(&pin).unwrap()[..3], [0, 1, 2]);
    assert!(matches!(pool.pin(&pin), Err(Error::InvalidArgument(_))));
    assert!(pool.rent(pool.root(), 1).is_err());
    let span = Span::from(&pin);
    pool.unpin_mapped(pin).unwrap();
    assert_eq!(pool.bytes(span), Err(Error::UseAfterRelease));
    pool.rent(pool.root(), 1).unwrap();
    assert_eq!(pool.is_resident(band), Ok(false));
}

#[test]
fn gather_copies_rows_from_the_file_or_from_resident_bytes() {
    let mut pool = pool();
    let table = pool.map(pool.root(), 10..30).unwrap();
    for read_bytes in [8, 28] {
        let out = pool.rent(pool.root(), 8).unwrap();
        pool.gather(table, 2, &[9, 3, 4, 0], out, read_made_up)
            .unwrap();
        assert_eq!(pool.bytes(out).unwrap(), [28, 29, 16, 17, 18, 19, 10, 11]);
        assert_eq!(pool.stats().read_bytes, read_bytes);
        for indices in [&[0, 1, 2, 10][..], &[0]] {
            let refused = pool.gather(table, 2, indices, out, read_made_up);
            assert!(matches!(
                refused,
                Err(ReadError::Pool(Error::InvalidArgument(_)))
            ));
        }
        let pin = pool.pin_mapped(table, read_made_up).unwrap();
        pool.unpin_mapped(pin).unwrap();
    }
}
