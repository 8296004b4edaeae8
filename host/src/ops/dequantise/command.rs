//! `tilekit dequantise`.

use clap::Subcommand;
use tilekit::{BlockFormat, DType, Dequantise, Rounding, TensorDesc, Tiling, reference};

use crate::case::*;

#[derive(Clone, Subcommand)]
pub enum Command {
    /// GGUF's blocks as floats of --dtype. Inputs: blocks as u8 [, rows]
    #[command(alias = "dequantize")]
    Dequantise {
        /// q4_0, q4_1, q5_0, q5_1, q8_0, q8_1, q2_k, q3_k, q4_k, q5_k, q6_k or q8_k
        #[arg(value_parser = block_format)]
        format: BlockFormat,
        /// The shape of the weights, such as 14336x4096
        #[arg(long, value_parser = list)]
        shape: Option<List>,
        /// Only this many rows, which a list names
        #[arg(long, value_name = "N")]
        rows: Option<usize>,
    },
}

impl Commands for Command {
    const CHECKS: &str = include_str!("check.txt");
    const OPTIONS: &[&str] = &[];

    fn most_inputs(&self) -> usize {
        2
    }

    fn job(&self, mut given: Given<'_>) -> Outcome<Job> {
        let &Self::Dequantise { format, ref shape, rows } = self;
        let with_last = |shape: &[usize], [from, to]: [usize; 2]| {
            let mut shape = shape.to_vec();
            shape.last_mut().into_iter().for_each(|last| *last = (*last / from).saturating_mul(to));
            shape
        };
        let of_file = given
            .files
            .first()
            .map(|file| with_last(&file.shape, [format.bytes(), format.weights()]));
        let mut shape = needed("--shape", shape.clone().or(of_file))?;
        let list = given.files.get(1).map(|file| (file.dtype, file.len()));
        let list = list
            .map(|(dtype, length)| (dtype, rows.unwrap_or(length)))
            .or(rows.map(|rows| (DType::U32, rows)));
        let (to, mut files) = (given.options.dtype.unwrap_or(DType::F32), given.take_files());

        let blocks =
            TensorDesc::new(DType::U8, with_last(&shape, [format.weights(), format.bytes()]))?;
        let mut inputs =
            vec![Operand { blocks: Some(format), ..Operand::new(blocks, files.next())? }];
        if let (Some((dtype, rows)), Some(first)) = (list, shape.first_mut()) {
            let (list, limit) = (
                Operand::new(TensorDesc::new(dtype, [rows])?, files.next())?,
                std::mem::replace(first, rows),
            );
            inputs.push(Operand { name: Some("row list"), limit: Some(limit), ..list });
        }
        let output = Operand::new(TensorDesc::new(to, shape)?, None)?;
        Ok(Job { task: Box::new(Unpacking { format, to }), inputs, output })
    }

    fn draw(draw: &mut Draw<'_>) {
        // Linear layers run on this kernel too.
        if draw.dtype != DType::F32 && draw.rng.one_in(2) {
            return super::super::linear::command::Command::draw(draw);
        }
        let (format, rank) = (draw.rng.pick(BlockFormat::ALL), 1 + draw.rng.below(3));
        let shape = [
            draw.length(0.1),
            draw.length(0.3),
            draw.length(0.7).next_multiple_of(format.weights()),
        ];
        draw.word(format!("dequantise {format} --shape {}", joined(&shape[3 - rank..])));
        if rank == 2 && shape[1] > 0 {
            let rows = draw.length(0.3);
            draw.sometimes(2, "rows", rows);
        }
    }
}

struct Unpacking {
    format: BlockFormat,
    to: DType,
}

impl Task for Unpacking {
    type Operation = Dequantise;

    fn operation(&self, tiling: Tiling) -> Dequantise {
        Dequantise::new(self.format).tiling(tiling)
    }
}

impl Reference for Unpacking {
    fn expected(&self, index: &[usize], &Inputs { sources, .. }: &Inputs<'_>) -> Expected {
        let (format, mut first) = (self.format, index.to_vec());
        if let Some(rows) = sources.get(1) {
            first[0] = rows.integer(index[0]) as usize;
        }
        let column = first.pop().expect("it has an axis");
        first.push(column / format.weights() * format.bytes());
        let block = &sources[0].bytes[sources[0].position(&first)..][..format.bytes()];
        let weight = reference::dequantise(format, block)[column % format.weights()];
        Expected::Bits(reference::convert(
            DType::F32,
            weight.to_bits().into(),
            self.to,
            Rounding::Nearest,
            true,
        ))
    }
}
