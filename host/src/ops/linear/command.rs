//! `tilekit gemm` with quantised operands, or with groups.

use clap::{Args, Subcommand};
use tilekit::kernels::grid::{linear_args::SCALE_BLOCK, linear_blocks};
use tilekit::{
    BlockFormat, DType, EpilogueScalars, Granularity, Linear, TensorDesc, Tiling, reference,
};

use crate::case::*;

/// It has none of its own.
#[derive(Clone, Subcommand)]
pub enum Command {}

#[derive(Clone, Args)]
pub struct LinearArgs {
    /// B is N rows of GGUF's blocks, as u8: q4_0, q4_1, q5_0, q5_1, q8_0, q8_1, q2_k, q3_k, q4_k, q5_k, q6_k or q8_k
    #[arg(long, value_name = "FORMAT", value_parser = block_format)]
    weights: Option<BlockFormat>,
    /// 8-bit A and B have f32 scales for each tensor, row or block. Inputs: a, b, a's scales, b's scales [, c]
    #[arg(long, value_name = "OF", value_parser = granularity)]
    scales: Option<Granularity>,
    /// Divide A's rows evenly into this many groups, each with its own B
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    groups: Option<u32>,
    /// Or into groups of these sizes, such as 5,0,2
    #[arg(long, value_name = "SIZES", value_parser = list, conflicts_with = "groups")]
    group_sizes: Option<List>,
}

/// The flags of `gemm` that apply.
#[derive(Clone, Copy)]
pub struct Layer {
    pub size: Option<[usize; 3]>,
    pub transposes: [bool; 2],
    pub alpha: f64,
    pub beta: f64,
    pub offsets: [usize; 3],
    pub to: Option<DType>,
    pub splits: Option<u32>,
}

impl Commands for Command {
    const CHECKS: &str = include_str!("check.txt");
    const OPTIONS: &[&str] = &[];

    fn most_inputs(&self) -> usize {
        match *self {}
    }

    fn job(&self, _: Given<'_>) -> Outcome<Job> {
        match *self {}
    }

    fn draw(draw: &mut Draw<'_>) {
        let (half, kind) = (draw.dtype, draw.instance.types().get(1).copied().unwrap_or("any"));
        let format =
            block_format(kind).ok().or((kind == "any").then(|| draw.rng.pick(BlockFormat::ALL)));
        draw.dtype = match kind {
            "b8" => draw.rng.pick(&[DType::F8E4M3, DType::F8E5M2, DType::I8]),
            _ if format.is_some() && half == DType::Bf16 && draw.rng.one_in(3) => DType::F32,
            _ => dtype(kind).unwrap_or(half),
        };
        let shares =
            draw.rng.pick(&[[0.5; 3], [0.55, 0.55, 0.3], [0.1, 0.45, 0.7], [0.3, 0.3, 0.75]]);
        let [m, n, k] = shares.map(|share| draw.length(share));
        let has_whole_stages = draw.instance.kernel() == "linear_blocks";
        let k = k.next_multiple_of(if has_whole_stages {
            linear_blocks::TILE_K
        } else {
            format.map_or(1, BlockFormat::weights)
        });
        draw.word(format!("gemm --size {m}x{n}x{k}"));
        format.inspect(|format| draw.option("weights", format));

        let groups = draw.rng.pick(&[1, 2, 3, 5, 70]);
        if draw.rng.one_in(4) {
            let mut size = |_| if draw.rng.one_in(3) { 0 } else { draw.rng.below(m / groups + 1) };
            let sizes = Vec::from_iter((0..groups).map(&mut size));
            draw.option("group-sizes", joined(&sizes));
        } else {
            draw.sometimes(if kind == "b16" { 1 } else { 4 }, "groups", groups);
        }
        if !draw.rng.one_in(6) {
            draw.option("transpose-b", "");
        }
        draw.sometimes(8, "transpose-a", "");
        let (splits, offsets) = (1 + draw.rng.below(4), [(); 3].map(|()| draw.rng.below(9)));
        draw.sometimes(3, "splits", splits);
        draw.sometimes(8, "offsets", joined(&offsets));
        if draw.dtype == DType::I8 && draw.rng.one_in(3) {
            return;
        }

        let to = if draw.dtype == DType::F32 || draw.rng.one_in(4) { DType::F32 } else { half };
        draw.option("to", to);
        if draw.dtype.bytes() == 1 && !draw.rng.one_in(4) {
            let scales = draw.rng.pick(Granularity::ALL);
            draw.option("scales", scales.name());
        }
        for name in ["alpha", "beta"] {
            let value = draw.rng.pick(&["-1.5", "0.25", "2", "0"]);
            draw.sometimes(4, name, value);
        }
        Fusion::draw(draw);
    }
}

impl LinearArgs {
    /// Whether a product of `dtype` with these flags is a linear layer.
    pub fn applies(&self, dtype: DType) -> bool {
        let is_grouped = self.groups.is_some() || self.group_sizes.is_some();
        is_grouped
            || self.weights.is_some()
            || self.scales.is_some()
            || matches!(dtype, DType::F8E4M3 | DType::F8E5M2 | DType::I8)
    }

    pub fn more_inputs(&self) -> usize {
        2 * usize::from(self.scales.is_some())
    }

    pub fn job(&self, layer: Layer, mut given: Given<'_>) -> Outcome<Job> {
        let (dtype, options, is_seeded) = (given.dtype, given.options, given.files.is_empty());
        let [t_a, t_b] =
            [layer.transposes[0], layer.transposes[1] || self.weights.is_some()].map(usize::from);
        let matrix = |which: usize| given.files.get(which)?.shape.last_chunk::<2>();
        let of_files = matrix(0).zip(matrix(1)).map(|(a, b)| [a[t_a], b[1 - t_b], a[1 - t_a]]);
        let [m, n, k] = needed("--size", layer.size.or(of_files))?;
        let even = |groups: usize| {
            (0..groups).map(|nth| m / groups + usize::from(nth < m % groups)).collect()
        };
        let sizes = self.group_sizes.clone().or(self.groups.map(|groups| even(groups as usize)));
        let groups = Vec::from_iter(sizes.as_ref().map(Vec::len));

        let mut files = given.take_files();
        // Its last two axes are stored the other way round if it `is_swapped`.
        let mut operand = |dtype, shape: &[&[usize]], is_swapped: bool| {
            let (mut shape, file) = (shape.concat(), files.next());
            let (rank, mut order) = (shape.len(), Vec::from_iter(0..shape.len()));
            for axes in [&mut shape, &mut order].into_iter().filter(|_| is_swapped) {
                axes.swap(rank - 2, rank - 1);
            }
            Operand::new(TensorDesc::new(dtype, shape)?, file)?.permuted(&order)
        };
        let x = operand(dtype, &[&[m, k]], t_a == 1)?.at(layer.offsets[0])?;
        let (stored, row) = self.weights.map_or((dtype, k), |format| {
            (DType::U8, (k / format.weights()).saturating_mul(format.bytes()))
        });
        let w =
            Operand { blocks: self.weights, ..operand(stored, &[&groups, &[n, row]], t_b == 0)? };
        let mut inputs = vec![x, w.at(layer.offsets[1])?];
        if let Some(scales) = self.scales {
            let rows = if scales == Granularity::Block { n.div_ceil(SCALE_BLOCK) } else { n };
            let of_x = operand(DType::F32, &[&scales.scales_shape([m, k])], false)?;
            let of_w = operand(DType::F32, &[&groups, &scales.scales_shape([rows, k])], false)?;
            inputs.push(Operand { name: Some("input's scale tensor"), ..of_x });
            inputs.push(Operand { name: Some("weights' scale tensor"), ..of_w });
        }
        let to = layer.to.unwrap_or(match dtype {
            DType::I8 if self.scales.is_none() => DType::I32,
            _ if dtype.bytes() == 1 => DType::Bf16,
            _ => dtype,
        });
        let output = operand(to, &[&[m, n]], false)?.at(layer.offsets[2])?;

        let describe = |shape: &[usize]| TensorDesc::new(to, shape);
        let fusion = Fusion::new(
            [&options.bias, &options.residual],
            (&[m, n], 1),
            describe,
            &mut inputs,
            options,
        )?;
        if to == DType::I32
            && (layer.alpha != 1.0 || layer.beta != 0.0 || fusion.activation.is_some())
        {
            return Err(Failure::input(
                "an i32 result takes no --alpha, --beta or --activation; give --to a float",
            ));
        }
        let mut ends = Vec::new();
        for &size in sizes.as_deref().unwrap_or(&[m]) {
            ends.push(size.saturating_add(ends.last().copied().unwrap_or(0)));
        }
        let rows = ends.last().copied().unwrap_or(0);
        if rows > m {
            return Err(Failure::input(format!("the groups have {rows} rows, but A has {m}")));
        }
        if let Some(sizes) = sizes {
            let bytes = sizes.iter().flat_map(|&size| (size as u32).to_le_bytes()).collect();
            let sizes = Operand::new(TensorDesc::new(DType::U32, &groups)?, None)?;
            let file = Some(Data { dtype: DType::U32, shape: groups, bytes });
            inputs.push(Operand { name: Some("size list"), file, ..sizes });
        }
        let (format, scales) = (self.weights, self.scales);
        let task =
            Multiplication { layer, size: [m, n, k], to, format, scales, ends, fusion, is_seeded };
        Ok(Job { task: Box::new(task), inputs, output })
    }
}

/// A layer whose inputs are x, w, any scales, any addends, and any sizes.
struct Multiplication {
    layer: Layer,
    size: [usize; 3],
    to: DType,
    format: Option<BlockFormat>,
    scales: Option<Granularity>,
    /// The row past each group.
    ends: Vec<usize>,
    fusion: Fusion,
    is_seeded: bool,
}

impl Task for Multiplication {
    type Operation = Linear;

    fn operation(&self, tiling: Tiling) -> Linear {
        Linear::new()
            .blocks(self.format)
            .splits(self.layer.splits.unwrap_or(0) as usize)
            .tiling(tiling)
    }

    fn scalars(&self) -> EpilogueScalars {
        self.fusion.epilogue().alpha(self.layer.alpha).beta(self.layer.beta).scalars()
    }
}

impl Multiplication {
    /// The values of a row of the activations (0) or of a group's weights (1), with their scales.
    fn row(&self, inputs: &[Data], ab: usize, group: usize, row: usize) -> Vec<f64> {
        let (data, k, rows) = (&inputs[ab], self.size[2], self.size[ab]);
        if let (1, Some(format)) = (ab, self.format) {
            let bytes = k / format.weights() * format.bytes();
            let weights =
                reference::dequantise(format, &data.bytes[(group * rows + row) * bytes..][..bytes]);
            return weights.into_iter().map(f64::from).collect();
        }
        let (first, step) =
            if self.layer.transposes[ab] == (ab == 1) { (row * k, 1) } else { (row, rows) };
        let scale = |p: usize| match self.scales {
            None => 1.0,
            Some(scales) => {
                let own =
                    if (ab, scales) == (1, Granularity::Block) { row / SCALE_BLOCK } else { row };
                inputs[2 + ab].number(inputs[2 + ab].broadcast_position(&[
                    group,
                    own,
                    p / SCALE_BLOCK,
                ]))
            }
        };
        let scales = Vec::from_iter((0..k).step_by(SCALE_BLOCK).map(scale));
        (0..k)
            .map(|p| data.number(group * rows * k + first + p * step) * scales[p / SCALE_BLOCK])
            .collect()
    }

    /// The product of two rows. A weight from a block is rounded beside the largest of its 32.
    fn product(&self, [x, w]: [Vec<f64>; 2], dtype: DType) -> Sum {
        let sum =
            x.iter().zip(&w).fold(Sum::default(), |sum, (&x, &w)| sum.plus_product([x, w], dtype));
        let size: Vec<_> = match self.format {
            Some(_) => w
                .chunks(32)
                .flat_map(|run| [run.iter().fold(0.0, |largest, w| w.abs().max(largest)); 32])
                .collect(),
            None if matches!(dtype, DType::F8E4M3 | DType::F8E5M2) => w,
            None => return sum,
        };
        // The tolerance is for the worst case. In seeded inputs these errors cancel, and are held to far less.
        let terms = x.iter().zip(size).map(|(x, w)| (x * w).abs()).filter(|term| term.is_finite());
        let (worst, squares) = terms
            .fold((0.0, 0.0), |(worst, squares), term| (worst + term, term.mul_add(term, squares)));
        let magnitude = if self.is_seeded { f64::min(worst, 3.0 * squares.sqrt()) } else { worst };
        Sum { magnitudes: [magnitude / 2.0; 2], ..sum }
    }
}

impl Reference for Multiplication {
    fn expected(&self, index: &[usize], &Inputs { sources, initial }: &Inputs<'_>) -> Expected {
        let (group, Layer { alpha, beta, .. }) =
            (self.ends.partition_point(|&end| end <= index[0]), self.layer);
        if group == self.ends.len() {
            let untouched = Expected::wrapped(i64::from_le_bytes([POISON; 8]), self.to);
            return initial.map_or(untouched, |c| Expected::Bits(c.bits(c.position(index))));
        }
        let rows = [self.row(sources, 0, 0, index[0]), self.row(sources, 1, group, index[1])];
        let sum = self.product(rows, sources[0].dtype);
        if self.to == DType::I32 {
            return Expected::wrapped(sum.value as i64, self.to);
        }
        let sum = if alpha != 0.0 && self.size[2] > 0 { sum.times(alpha) } else { Sum::default() };
        let sum = initial.map_or(sum, |c| sum.plus(beta * c.value(index)));
        Expected::Sum(self.fusion.finish(sum, index, sources), self.size[2])
    }

    fn accumulates(&self) -> bool {
        self.layer.beta != 0.0
    }

    fn products(&self) -> u128 {
        [self.ends.last().copied().unwrap_or(0), self.size[1], self.size[2]]
            .map(|length| length as u128)
            .iter()
            .fold(1, |all, &length| all.saturating_mul(length))
    }
}
