//! `tilekit sort`.

use clap::Subcommand;
use tilekit::{DType, Sort, TensorDesc, Tiling, reference};

use crate::case::*;

#[derive(Clone, Subcommand)]
pub enum Command {
    /// The indices that sort the last axis, keeping equals in order. Inputs: x
    Sort {
        /// The shape, such as 64x128256
        #[arg(long, value_parser = list)]
        shape: Option<List>,
        /// Put the greatest first
        #[arg(long)]
        descending: bool,
        /// Give only the first K
        #[arg(long, value_name = "K")]
        top: Option<usize>,
        /// The indices' type: i64, u32 or i32
        #[arg(long, value_name = "TYPE", value_parser = dtype, default_value = "i64")]
        to: DType,
    },
}

impl Commands for Command {
    const CHECKS: &str = include_str!("check.txt");
    const OPTIONS: &[&str] = &[];

    fn most_inputs(&self) -> usize {
        1
    }

    fn job(&self, given: Given<'_>) -> Outcome<Job> {
        let &Self::Sort { ref shape, descending, top, to } = self;
        let x = TensorDesc::new(given.dtype, given.shape("--shape", shape.as_deref(), 0)?)?;
        let mut shape = x.shape().to_vec();
        if let Some((length, top)) = shape.last_mut().zip(top) {
            *length = top;
        }
        let rows = Rows::new(x.shape(), |nth| nth + 1 == shape.len());
        given.unary(Sorting { is_descending: descending, rows }, x, TensorDesc::new(to, shape)?)
    }

    fn draw(draw: &mut Draw<'_>) {
        if draw.dtype.bytes() < 8 && draw.rng.one_in(2) {
            draw.dtype =
                draw.rng.pick(&[DType::F16, DType::Bf16, DType::U8, DType::I8, DType::I16]);
        }
        draw.word("sort");
        let length = *draw.shape(1).last().expect("it has an axis");
        let top = draw.rng.pick(&[length, 70, 3]);
        let (top, to) = (1 + draw.rng.below(top.max(1)), draw.rng.pick(&["i64", "u32", "i32"]));
        draw.sometimes(2, "top", top);
        draw.sometimes(2, "descending", "");
        draw.option("to", to);
    }
}

struct Sorting {
    is_descending: bool,
    rows: Rows<Vec<usize>>,
}

impl Task for Sorting {
    type Operation = Sort;

    fn operation(&self, tiling: Tiling) -> Sort {
        Sort::new(-1).descending(self.is_descending).tiling(tiling)
    }
}

impl Reference for Sorting {
    fn expected(&self, index: &[usize], inputs: &Inputs<'_>) -> Expected {
        let x = &inputs.sources[0];
        let order = self.rows.of_element(x.position(index), |row| {
            match (x.dtype.is_float(), self.rows.positions(row)) {
                (true, row) => reference::argsort(
                    &Vec::from_iter(row.map(|at| x.number(at))),
                    self.is_descending,
                ),
                (false, row) => reference::argsort(
                    &Vec::from_iter(row.map(|at| x.integer(at))),
                    self.is_descending,
                ),
            }
        });
        Expected::Bits(order[index.last().copied().unwrap_or(0)] as u64)
    }
}
