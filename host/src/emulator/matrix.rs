//! [`MatrixUnits`] for one emulated thread, and the layouts that NVIDIA publishes.

use std::array::from_fn;
use std::ops::Range;

use half::{bf16, f16};
use tilekit_kernels::arch::{Format, Gpu, MatrixUnits, Words};

use super::cluster::{Checked, Cluster, Lane, shared};
use super::engines::swizzled;
use super::thread::{Thread, Together};

/// One warpgroup product.
#[derive(Clone, Copy)]
pub struct Product {
    format: Format,
    descriptors: [u64; 2],
    along_depth: [bool; 2],
    accumulates: bool,
}

/// The `nth` value of some registers.
fn value(format: Format, words: Words, nth: usize) -> f64 {
    let short = || bytemuck::cast::<_, [u16; 8]>(words)[nth];
    match format {
        Format::F64 => bytemuck::cast::<_, [f64; 2]>(words)[nth],
        Format::F32 => f32::from_bits(words[nth]).into(),
        Format::Tf32 => f32::from_bits(words[nth] & !0x1fff).into(),
        Format::F16 => f16::from_bits(short()).into(),
        Format::Bf16 => bf16::from_bits(short()).into(),
    }
}

/// The row and column of a lane's `nth` sum.
fn seat(lane: usize, nth: usize) -> (usize, usize) {
    (lane / 4 + nth / 2 % 2 * 8, nth / 4 * 8 + lane % 4 * 2 + nth % 2)
}

/// Tensor cores add a whole step's products at once, and round toward zero.
fn add_truncating(sum: f32, products: impl Iterator<Item = f64>) -> f32 {
    let exact = products.fold(f64::from(sum), |sum, product| sum + product);
    let nearest = exact as f32;
    let is_away = nearest.is_finite() && f64::from(nearest).abs() > exact.abs();
    f32::from_bits(nearest.to_bits() - u32::from(is_away))
}

/// `mma.sync`.
pub fn multiply(format: Format, lanes: &mut [Lane]) {
    let is_short = matches!(format, Format::F16 | Format::Bf16);
    // The lane within a seat and the value there that hold a depth, for `rows` in each seat.
    let holder = |k: usize, rows: usize, row: usize| match is_short {
        true => (k / 2 % 4, 2 * (k / 8 * rows + row) + k % 2),
        false => (k, row),
    };
    for (lane, nth) in (0..32).flat_map(|lane| (0..4).map(move |nth| (lane, nth))) {
        let ((row, column), sum) = (seat(lane, nth), lanes[lane].sums[nth]);
        let pairs = (0..if is_short { 16 } else { 4 }).map(|k| {
            let (a, b) = (holder(k, 2, row / 8), holder(k, 1, 0));
            (
                value(format, lanes[row % 8 * 4 + a.0].a, a.1),
                value(format, lanes[column * 4 + b.0].b, b.1),
            )
        });
        lanes[lane].sums[nth] = match format {
            Format::F64 => {
                pairs.fold(f64::from_bits(sum), |sum, (a, b)| a.mul_add(b, sum)).to_bits()
            }
            _ => add_truncating(f32::from_bits(sum as u32), pairs.map(|(a, b)| a * b))
                .to_bits()
                .into(),
        };
    }
}

/// `ldmatrix`, once each lane has read the row that it points at.
pub fn deal_matrices(transposes: bool, lanes: &mut [Lane]) {
    for lane in 0..32 {
        let elements: [u16; 8] = from_fn(|nth| {
            let (down, across) = (lane / 4, lane % 4 * 2 + nth % 2);
            let (row, column) = if transposes { (across, down) } else { (down, across) };
            bytemuck::cast::<_, [u16; 8]>(lanes[nth / 2 * 8 + row].a)[column]
        });
        lanes[lane].b = bytemuck::cast(elements);
    }
}

impl Cluster {
    /// One warp's 16 rows of a warpgroup product. Its first thread reads for them all.
    pub fn start_product(&mut self, threads: Range<usize>, product: Product) -> Checked {
        let (first, columns) = (threads.start, 2 * self.lanes[threads.start].running_sums.len());
        let own = first / 32 % 4 * 16;
        let left = self.factor(first, &product, 0, own..own + 16)?;
        let right = self.factor(first, &product, 1, 0..columns)?;
        for (lane, held) in self.lanes[threads].iter_mut().enumerate() {
            for (nth, sum) in held.running_sums.iter_mut().enumerate() {
                let (row, column) = seat(lane, nth);
                let products = left[row].iter().zip(&right[column]).map(|(a, b)| a * b);
                *sum = add_truncating(if product.accumulates { *sum } else { 0.0 }, products);
            }
        }
        Ok(())
    }

    /// Some rows of a factor, by its matrix descriptor.
    fn factor(
        &mut self,
        thread: usize,
        product: &Product,
        side: usize,
        rows: Range<usize>,
    ) -> Checked<Vec<[f64; 16]>> {
        let (descriptor, format) = (product.descriptors[side], product.format);
        let [start, leading, stride] =
            [0, 16, 32].map(|bit| (descriptor >> bit & 0x3fff) as usize * 16);
        let (width, along_depth) =
            (if format == Format::Tf32 { 4 } else { 8 }, product.along_depth[side]);
        if descriptor >> 62 != 1 || (format == Format::Tf32 && !along_depth) {
            return Err(format!(
                "its matrix descriptor {descriptor:#x} is not one that is modelled"
            ));
        }
        let mut values = vec![[0.0; 16]; rows.len()];
        let steps = if along_depth { [1, width] } else { [width, 1] };
        for row in rows.clone().step_by(steps[0]) {
            for k in (0..2 * width).step_by(steps[1]) {
                let offset = match along_depth {
                    true => row / 8 * stride + row % 8 * 128 + k / width * 16,
                    false => row / 64 * leading + row % 64 * 2 + k / 8 * stride + k % 8 * 128,
                };
                let access = shared(swizzled((start + offset) as u32));
                let words = self.borrow(thread, access)?;
                self.lanes[thread].products.open.push(access);
                for nth in 0..width {
                    let (row, k) = if along_depth { (row, k + nth) } else { (row + nth, k) };
                    values[row - rows.start][k] = value(format, words, nth);
                }
            }
        }
        Ok(values)
    }
}

impl Thread<'_> {
    fn hold(self, factors: [&[u32]; 2]) {
        let widened = |words: &[u32]| from_fn(|nth| words.get(nth).copied().unwrap_or(0));
        self.with_lane(|lane| lane.factors = factors.map(widened));
    }

    /// What becomes of `sums` in a product of the wave.
    #[track_caller]
    fn adding_to<const N: usize>(self, sums: [u64; N], product: Together) -> [u64; N] {
        self.with_lane(|lane| lane.sums[..N].copy_from_slice(&sums));
        self.together(product);
        self.with_lane(|lane| from_fn(|nth| lane.sums[nth]))
    }
}

impl MatrixUnits for Thread<'_> {
    #[inline(never)]
    fn mma(self, format: Format, a: Words, b: Words, sums: [u64; 4]) -> [u64; 4] {
        self.with_lane(|lane| (lane.a, lane.b) = (a, b));
        self.adding_to(sums, Together::Mma(format))
    }

    #[inline(never)]
    fn mfma(self, format: Format, a: [u32; 2], b: [u32; 2], sums: [u64; 4]) -> [u64; 4] {
        self.hold([&a, &b]);
        self.adding_to(sums, Together::Cores(format))
    }

    #[inline(never)]
    fn wmma(self, format: Format, a: &[u32], b: &[u32], sums: [f32; 8]) -> [f32; 8] {
        self.hold([a, b]);
        let sums = self.adding_to(sums.map(|sum| sum.to_bits().into()), Together::Cores(format));
        sums.map(|bits| f32::from_bits(bits as u32))
    }

    unsafe fn load_matrices(self, address: u32, transposes: bool) -> Words {
        // SAFETY: the emulator checks it.
        let row = unsafe { self.load(shared(address)) };
        self.with_lane(|lane| lane.a = row);
        self.together(Together::LoadMatrices { transposes });
        self.with_lane(|lane| lane.b)
    }

    fn begin_products(self) {
        self.with_lane(|lane| lane.has_begun = true);
    }

    /// The sums are NaN until they are awaited, so that an early read shows in the result.
    unsafe fn start_product<const LEFT: bool, const RIGHT: bool>(
        self,
        format: Format,
        descriptors: [u64; 2],
        sums: &mut [f32],
        accumulates: bool,
    ) {
        self.checked(|cluster| {
            let lane = &mut cluster.lanes[self.number];
            if lane.running_sums.is_empty() {
                lane.running_sums = sums.into();
            }
            lane.has_begun
                .then_some(())
                .ok_or("it starts a product without `begin_products`".into())
        });
        sums.fill(f32::NAN);
        let along_depth = [LEFT, RIGHT];
        self.together(Together::Product(Product { format, descriptors, along_depth, accumulates }));
    }

    fn commit_products(self) {
        self.with_lane(|lane| lane.products.commit());
    }

    fn await_products(self, pending: usize, sums: &mut [f32]) {
        self.checked(|cluster| {
            let lane = &mut cluster.lanes[self.number];
            let ended = lane.products.end(pending);
            if pending == 0 && lane.products.is_idle() {
                sums.iter_mut().zip(lane.running_sums.drain(..)).for_each(|(to, sum)| *to = sum);
                lane.has_begun = false;
            }
            cluster.give_back(self.number, ended)
        });
        self.together(Together::Barrier);
    }
}
