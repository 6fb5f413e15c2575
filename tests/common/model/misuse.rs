//! Calls that must be refused. The audit that follows shows that they changed nothing.

use tensorheap::{
    Error, Handle, Member, PagedOptions, Pool, PoolOptions, RentOptions, Session, Span,
    plan::{Buffer, Plan},
};

use super::{
    super::{
        script::{Block, Pick},
        sparse::SparseMemory,
    },
    Kind, MAX_HEAP_BYTES, Model, pick,
};

type TestPool = Pool<SparseMemory>;

/// Every name that was once valid.
#[derive(Default)]
pub struct Dead {
    pub sessions: Vec<Session>,
    pub handles: Vec<Handle>,
    pub spans: Vec<Span>,
    pub offsets: Vec<u64>,
}

/// Every way to rent that takes options.
fn rent_with(pool: &mut TestPool, owner: Session, bytes: u64, options: RentOptions) -> Vec<Error> {
    let mut buffer = Buffer::new(0..1, bytes);
    buffer.offset = Some(0);
    let plan = Plan::verified(vec![buffer], &[], 1, bytes).unwrap();
    vec![
        pool.rent_with(owner, bytes, options).unwrap_err(),
        pool.workspace_with(owner, bytes, options).unwrap_err(),
        pool.malloc_with(owner, bytes, options).unwrap_err(),
        pool.region(owner, bytes, options).unwrap_err(),
        pool.bind(owner, &plan, options).unwrap_err(),
    ]
}

fn rent(pool: &mut TestPool, owner: Session, bytes: u64) -> Vec<Error> {
    let mut errors = rent_with(pool, owner, bytes, RentOptions::default());
    errors.extend(rent_with(
        pool,
        owner,
        bytes,
        RentOptions::default().guard(true),
    ));
    let (small, member) = (Member::new(1), Member::new(bytes));
    errors.extend([
        pool.rent(owner, bytes).unwrap_err(),
        pool.workspace(owner, bytes).unwrap_err(),
        pool.malloc(owner, bytes).unwrap_err(),
        pool.contiguous(owner, &[member]).unwrap_err(),
        pool.contiguous(owner, &[small, member, member.guard(true)])
            .unwrap_err(),
    ]);
    errors
}

fn use_session(pool: &mut TestPool, session: Session, live: Option<Handle>) -> Vec<Error> {
    let mut errors = rent(pool, session, 64);
    errors.push(pool.close_session(session).unwrap_err());
    errors.push(pool.session_stats(session).unwrap_err());
    errors.push(
        pool.paged(session, 64, PagedOptions::default())
            .unwrap_err(),
    );
    errors.extend(live.map(|handle| pool.fork(handle, session).unwrap_err()));
    errors.extend(live.map(|handle| pool.move_to(handle, session).unwrap_err()));
    errors
}

fn use_span(pool: &mut TestPool, span: Span) -> Vec<Error> {
    vec![
        pool.range(span).unwrap_err(),
        pool.pin(span).unwrap_err(),
        pool.share(pool.root(), span).unwrap_err(),
    ]
}

fn rent_items(pool: &mut TestPool, region: Handle, bytes: u64, options: RentOptions) -> Vec<Error> {
    vec![
        pool.static_item(region, bytes, options).unwrap_err(),
        pool.dynamic_item(region, bytes, options).unwrap_err(),
    ]
}

fn use_handle(pool: &mut TestPool, handle: Handle) -> Vec<Error> {
    let mut errors = use_span(pool, handle.into());
    errors.extend(rent_items(pool, handle, 0, RentOptions::default()));
    errors.extend([
        pool.ref_count(handle).unwrap_err(),
        pool.retain(handle).unwrap_err(),
        pool.release(handle).unwrap_err(),
        pool.set_ref_count(handle, 0).unwrap_err(),
        pool.move_to(handle, pool.root()).unwrap_err(),
        pool.resize(handle, 64).unwrap_err(),
        pool.reset_dynamic(handle).unwrap_err(),
        pool.append(handle, 1).unwrap_err(),
        pool.row(handle, 0).unwrap_err(),
        pool.truncate(handle, 0).unwrap_err(),
        pool.fork(handle, pool.root()).unwrap_err(),
    ]);
    errors
}

#[track_caller]
fn all_are(errors: Vec<Error>, expected: Error) {
    assert!(errors.iter().all(|&error| error == expected), "{errors:?}");
}

#[track_caller]
fn all_invalid(errors: Vec<Error>) {
    let is_invalid = |error: &Error| matches!(error, Error::InvalidArgument(_));
    assert!(errors.iter().all(is_invalid), "{errors:?}");
}

impl Model {
    pub(super) fn misuse(&mut self, which: Pick, value: u16) {
        match value % 5 {
            0 => self.use_the_dead(which),
            1 => self.use_another_pool(which),
            2 => self.free_wrongly(which),
            3 => self.ask_too_much(which, value / 5),
            _ => self.ask_nonsense(which, value / 5),
        }
    }

    fn use_the_dead(&mut self, which: Pick) {
        let live = self.pick_handle(which).map(|(_, handle)| handle);
        let (pool, dead) = (&mut self.pool, &self.dead);
        if let Some(&session) = pick(&dead.sessions, which) {
            all_are(use_session(pool, session, live), Error::SessionClosed);
        }
        if let Some(&handle) = pick(&dead.handles, which) {
            all_are(use_handle(pool, handle), Error::UseAfterRelease);
        }
        for &span in dead.spans.iter().rev().take(which.into()) {
            all_are(use_span(pool, span), Error::UseAfterRelease);
        }
    }

    fn use_another_pool(&mut self, which: Pick) {
        let memory = SparseMemory {
            max_pages: 1,
            ..SparseMemory::default()
        };
        let mut other = Pool::new(memory, PoolOptions::default()).unwrap();
        let handle = other.rent(other.root(), 64).unwrap();
        let live = self.pick_handle(which).map(|(_, handle)| handle);
        let mut errors = use_session(&mut self.pool, other.root(), live);
        errors.extend(use_handle(&mut self.pool, handle));
        errors.push(self.pool.unpin(other.pin(handle).unwrap()).unwrap_err());
        all_are(errors, Error::WrongPool);
    }

    fn free_wrongly(&mut self, which: Pick) {
        assert_eq!((self.pool.owns(0), self.pool.free(0)), (false, Ok(())));
        let mut offsets = vec![1, 64, u64::MAX, u64::MAX - 63];
        offsets.extend(pick(&self.dead.offsets, which));
        for rental in self.rentals.iter().filter(|r| !r.stretches.is_empty()) {
            let start = rental.data.first().map_or(64, |data| data.range.start);
            let far = [1 << 32, 1 << 37, 1 << 38].map(|beyond: u64| start + beyond);
            offsets.extend([start, start + 1, start + 64, rental.stretches[0].start]);
            offsets.extend(far);
        }
        for rental in self
            .rentals
            .iter()
            .filter(|r| r.kind == Kind::Block(Block::Malloc))
        {
            offsets.retain(|&offset| offset != rental.data[0].range.start);
        }
        for offset in offsets {
            assert!(!self.pool.owns(offset));
            assert_eq!(self.pool.free(offset), Err(Error::UnknownPointer));
        }
    }

    fn ask_too_much(&mut self, which: Pick, value: u16) {
        let less = u64::from(value / 3);
        let bytes = [u64::MAX - less, (1 << 63) - less, MAX_HEAP_BYTES + 1 + less];
        let (session, bytes) = (self.session(which), bytes[usize::from(value % 3)]);
        let mut errors = rent(&mut self.pool, session, bytes);
        errors.push(self.pool.admit(bytes, None).unwrap_err());
        if let Some((index, handle)) = self.pick_handle(which) {
            let rental = &self.rentals[index];
            if rental.kind == Kind::Region {
                let options = RentOptions::default().guard(value.is_multiple_of(2));
                errors.extend(rent_items(&mut self.pool, handle, bytes, options));
            } else if matches!(rental.kind, Kind::Paged(_)) && !self.is_pinned(rental) {
                errors.push(self.pool.append(handle, bytes).unwrap_err());
            } else if self.can_resize(rental) {
                errors.push(self.pool.resize(handle, bytes).unwrap_err());
            }
        }
        let is_shortage = |error: &Error| matches!(error, Error::OutOfMemory(_));
        assert!(errors.iter().all(is_shortage), "{errors:?}");
    }

    fn ask_nonsense(&mut self, which: Pick, value: u16) {
        let alignment = [3, 96, 65, 1 << 37, 1 << 63, u64::MAX, 0][usize::from(value) % 7];
        let (session, options) = (self.session(which), RentOptions::default());
        let live = self.pick_handle(which);
        let pool = &mut self.pool;
        let mut errors = rent_with(pool, session, 64, options.alignment(alignment));
        let members = [Member::new(64), Member::new(64).alignment(alignment)];
        errors.push(pool.contiguous(session, &members).unwrap_err());
        errors.push(pool.close_session(pool.root()).unwrap_err());
        errors.push(pool.admit(65, Some(64)).unwrap_err());
        let no_rows = PagedOptions::default().rows_per_page(0);
        errors.push(pool.paged(session, 64, no_rows).unwrap_err());
        if let Some((index, handle)) = live {
            if !matches!(self.rentals[index].kind, Kind::Paged(_)) {
                errors.push(pool.append(handle, 1).unwrap_err());
                errors.push(pool.truncate(handle, 0).unwrap_err());
                errors.push(pool.fork(handle, session).unwrap_err());
            }
            errors.extend(rent_items(pool, handle, 0, options.alignment(alignment)));
            if self.rentals[index].kind != Kind::Region {
                errors.extend(rent_items(pool, handle, 0, options));
                errors.push(pool.reset_dynamic(handle).unwrap_err());
            }
        }
        all_invalid(errors);
    }
}
