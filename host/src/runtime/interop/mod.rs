//! Running on another library's context, stream and buffers, with no copies.
//!
//! The features `cudarc` and `cust` make this safe for those libraries, through a
//! [`BorrowedStream`]. For any other there are [`Device::borrow_cuda_context`],
//! [`Device::borrow_stream`] and [`Device::borrow_memory`].

#[cfg(feature = "cudarc")]
mod cudarc;
#[cfg(feature = "cust")]
mod cust;
mod raw;
#[cfg(test)]
mod tests;

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

#[cfg(doc)]
use crate::runtime::Device;
use crate::runtime::Stream;
use crate::runtime::tensor::{Buffer, Ownership};

/// A [`Stream`] that queues its work on `S`, another library's stream. Keep it: it holds the plans
/// of the one-call forms.
pub struct BorrowedStream<S> {
    stream: Stream,
    lender: S,
}

impl<S> BorrowedStream<S> {
    /// Calls `work`, which borrows that library's buffers as tensors and queues operations on them.
    /// It does not wait for them to run.
    ///
    /// Such a tensor serves only this stream, and only until `work` returns. Any other use of it is
    /// an error.
    pub fn scope<'a, T>(&'a self, work: impl FnOnce(&mut Scope<'a, S>) -> T) -> T {
        work(&mut Scope { stream: self, loans: Vec::new() })
    }

    /// The other library's stream.
    pub fn lender(&self) -> &S {
        &self.lender
    }
}

impl<S> Deref for BorrowedStream<S> {
    type Target = Stream;

    fn deref(&self) -> &Stream {
        &self.stream
    }
}

impl<S> fmt::Debug for BorrowedStream<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.stream.fmt(f)
    }
}

/// Borrows buffers until it ends. See [`BorrowedStream::scope`].
pub struct Scope<'a, S> {
    #[cfg_attr(not(any(test, feature = "cudarc", feature = "cust")), expect(dead_code))]
    stream: &'a BorrowedStream<S>,
    /// Each buffer, and what its library wants dropped once the work is queued.
    loans: Vec<(Arc<Buffer>, Box<dyn Guard + 'a>)>,
}

trait Guard {}
impl<T> Guard for T {}

#[cfg(any(test, feature = "cudarc", feature = "cust"))]
impl<'a, S> Scope<'a, S> {
    /// # Safety
    /// There are `length` elements at `address`, which the stream may use for as long as `'a`.
    unsafe fn lend(
        &mut self,
        (address, guard): (u64, impl Guard + 'a),
        dtype: crate::base::DType,
        length: usize,
        is_writable: bool,
    ) -> crate::base::Result<super::Tensor> {
        let ownership = Ownership::Lent(self.stream.queue("lend")?.0);
        let tensor = self.stream.device().adopt(address, dtype, length, is_writable, ownership)?;
        self.loans.push((tensor.buffer().clone(), Box::new(guard)));
        Ok(tensor)
    }
}

impl<S> Drop for Scope<'_, S> {
    fn drop(&mut self) {
        // The lock also waits for a thread that is queueing work with a clone of the tensor.
        self.loans.iter().for_each(|(buffer, _)| *buffer.ownership() = Ownership::Returned);
    }
}

impl<S> fmt::Debug for Scope<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a scope of {} loans", self.loans.len())
    }
}
