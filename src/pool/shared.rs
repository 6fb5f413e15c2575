use core::ops::DerefMut;

use super::Pool;

/// A [`Pool`] behind a lock, for threads that share one heap.
///
/// The lock spins, since a browser's main thread may not block. Hold it to rent and release, and
/// run long kernels on [pinned](Pool::pin) offsets outside it.
pub struct SharedPool<M>(spin::mutex::SpinMutex<Pool<M>>);

impl<M> SharedPool<M> {
    /// Puts `pool` behind the lock.
    pub const fn new(pool: Pool<M>) -> Self {
        Self(spin::mutex::SpinMutex::new(pool))
    }

    /// Waits for the pool, and holds it until the result is dropped. It is not re-entrant.
    pub fn lock(&self) -> impl DerefMut<Target = Pool<M>> {
        self.0.lock()
    }

    /// Takes the pool back.
    pub fn into_inner(self) -> Pool<M> {
        self.0.into_inner()
    }
}

impl<M> core::fmt::Debug for SharedPool<M> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("SharedPool").finish_non_exhaustive()
    }
}
