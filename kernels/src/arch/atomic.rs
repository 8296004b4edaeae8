//! Atomic operations on integers.

/// What an atomic operation leaves in memory, given an operand of type `T`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Update<T> {
    /// The wrapping sum.
    Add(T),
    /// The smaller.
    Min(T),
    /// The larger.
    Max(T),
    /// The bits that both have.
    And(T),
    /// The bits that either has.
    Or(T),
    /// The bits that only one has.
    Xor(T),
    /// The operand.
    Exchange(T),
    /// The second operand, if memory holds the first.
    CompareExchange(T, T),
}

impl<T> Update<T> {
    /// The same operation on other operands.
    #[inline]
    #[doc(hidden)]
    pub fn map<U>(self, to: impl Fn(T) -> U) -> Update<U> {
        match self {
            Self::Add(x) => Update::Add(to(x)),
            Self::Min(x) => Update::Min(to(x)),
            Self::Max(x) => Update::Max(to(x)),
            Self::And(x) => Update::And(to(x)),
            Self::Or(x) => Update::Or(to(x)),
            Self::Xor(x) => Update::Xor(to(x)),
            Self::Exchange(x) => Update::Exchange(to(x)),
            Self::CompareExchange(old, new) => Update::CompareExchange(to(old), to(new)),
        }
    }
}

impl Update<u64> {
    /// Applies it to the integer of that many `bytes` at `at`, and gives the bits that were there.
    ///
    /// # Safety
    /// `at` is aligned, and valid for atomic reads and writes.
    #[inline]
    #[doc(hidden)]
    pub unsafe fn apply(self, at: *mut u8, bytes: usize, is_signed: bool) -> u64 {
        use core::sync::atomic::{AtomicI32, AtomicI64, AtomicU32, Ordering::Relaxed};
        macro_rules! apply {
            ($atomic:ty, $integer:ty) => {{
                // SAFETY: by the caller.
                let atomic = unsafe { <$atomic>::from_ptr(at.cast()) };
                (match self.map(|bits| bits as $integer) {
                    Update::Add(x) => atomic.fetch_add(x, Relaxed),
                    Update::Min(x) => atomic.fetch_min(x, Relaxed),
                    Update::Max(x) => atomic.fetch_max(x, Relaxed),
                    Update::And(x) => atomic.fetch_and(x, Relaxed),
                    Update::Or(x) => atomic.fetch_or(x, Relaxed),
                    Update::Xor(x) => atomic.fetch_xor(x, Relaxed),
                    Update::Exchange(x) => atomic.swap(x, Relaxed),
                    Update::CompareExchange(old, new) => {
                        let (Ok(found) | Err(found)) =
                            atomic.compare_exchange(old, new, Relaxed, Relaxed);
                        found
                    }
                }) as u64
            }};
        }
        match (bytes, is_signed) {
            (4, false) => apply!(AtomicU32, u32),
            (4, true) => apply!(AtomicI32, i32),
            _ => apply!(AtomicI64, i64),
        }
    }
}
