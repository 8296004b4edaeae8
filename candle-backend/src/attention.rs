//! Attention.

use tilekit::{Attention, AttentionOperands, Error, Result};

use crate::{Storage, View};

impl View<'_> {
    /// With this as the queries. All are `[batch, heads, positions, head]`, or have their positions before their heads.
    pub fn attention(
        &self,
        [k, v]: [&View<'_>; 2],
        options: &Attention,
        more: AttentionOperands<'_>,
        has_positions_first: bool,
    ) -> Result<Storage> {
        let shapes = [self, k, v].map(View::shape);
        let [&[a, b, c, _], &[_, _, _, _], &[_, _, _, columns]] = shapes else {
            return Err(Error::invalid(format!(
                "q, k and v have 4 axes each, but their shapes are {shapes:?}"
            )));
        };
        let order = if has_positions_first { [0, 2, 1, 3] } else { [0, 1, 2, 3] };
        self.device.produce(self.dtype(), &[a, b, c, columns], |stream, y| {
            let [q, k, v] = [self, k, v].map(|it| it.tensor.permute(order));
            options.run(stream, &q?, &k?, &v?, &mut y.permute(order)?, more)
        })
    }
}
