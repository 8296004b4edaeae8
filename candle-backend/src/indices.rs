//! Operations that take indices. In candle, the largest value of an index's type is padding.

use tilekit::{DType, Gather, Result, Scatter};

use crate::storage::{Types, compute};
use crate::{Storage, View};

impl View<'_> {
    /// `index_select` with indices of rank 1, and otherwise `gather`.
    pub fn gather(&self, indices: &View<'_>, axis: usize) -> Result<Storage> {
        let shape = match *indices.shape() {
            [count] => [&self.shape()[..axis], &[count], &self.shape()[axis + 1..]].concat(),
            _ => indices.shape().to_vec(),
        };
        self.device.produce(self.dtype(), &shape, |stream, y| {
            Gather::new(axis as isize).padded(true).run(stream, &self.tensor, &indices.tensor, y)
        })
    }

    /// A copy with the `updates` added.
    pub fn index_add(
        &self,
        indices: &View<'_>,
        updates: &View<'_>,
        axis: usize,
    ) -> Result<Storage> {
        compute(Types::Numbers, [self, updates], (None, self.shape()), |stream, [x, updates], y| {
            Scatter::new(axis as isize).padded(true).accumulate(true).run(
                stream,
                x,
                &indices.tensor,
                updates,
                y,
            )
        })
    }

    /// Puts or adds the `updates` in place.
    pub fn scatter(
        self,
        indices: &View<'_>,
        updates: &View<'_>,
        axis: usize,
        adds: bool,
    ) -> Result<()> {
        if adds && self.dtype() == DType::F8E4M3 {
            return self.index_add(indices, updates, axis)?.whole().copy_to(self);
        }
        let scatter = Scatter::new(axis as isize).padded(true).accumulate(adds);
        scatter.run(
            self.device.stream(),
            &self.tensor,
            &indices.tensor,
            &updates.tensor,
            &mut self.tensor.clone(),
        )
    }
}
