//! [`MatrixCores`] for one emulated thread, and the layouts that NVIDIA publishes.

use std::array::from_fn;
use std::ops::Range;

use half::{bf16, f16};
use tilekit_kernels::arch::{Format, Gpu, MatrixCores, Words};
use tilekit_kernels::element::{self, cast, f8e4m3};

use super::async_copy::swizzled;
use super::cluster::{Checked, Cluster, Lane, shared};
use super::thread::{Thread, Together};

/// One `wgmma`.
#[derive(Clone, Copy)]
pub struct Wgmma {
    format: Format,
    descriptors: [u64; 2],
    k_major: [bool; 2],
    accumulates: bool,
    has_a_in_registers: bool,
}

impl Wgmma {
    /// The elements in 16 bytes, which is half of its K.
    fn width(&self) -> usize {
        match self.format {
            Format::Tf32 => 4,
            Format::E4M3 | Format::I8 => 16,
            _ => 8,
        }
    }
}

/// An accumulator that `wgmma`s have. Until it is awaited its registers hold a NaN that names it, so an early
/// read shows in the result.
#[derive(Clone)]
pub struct PendingAcc {
    nan: u32,
    sums: Vec<f32>,
    /// The groups that have been committed since its last `wgmma`.
    commits: usize,
}

/// NaNs that no product gives.
const NAMES: Range<u32> = 0x7fc0_1d00..0x7fc0_1e00;

/// The lane of a quad, and its value, that hold index `k` of a 16-bit operand, where a quad has `rows` rows.
fn short_holder(k: usize, rows: usize, row: usize) -> (usize, usize) {
    (k / 2 % 4, 2 * (k / 8 * rows + row) + k % 2)
}

/// The `nth` value of some registers.
fn value(format: Format, words: Words, nth: usize) -> f64 {
    let short = || bytemuck::cast::<_, [u16; 8]>(words)[nth];
    let byte = || bytemuck::cast::<_, [u8; 16]>(words)[nth];
    match format {
        Format::F64 => bytemuck::cast::<_, [f64; 2]>(words)[nth],
        Format::F32 => f32::from_bits(words[nth]).into(),
        Format::Tf32 => f32::from_bits(words[nth] & !0x1fff).into(),
        Format::F16 => f16::from_bits(short()).into(),
        Format::Bf16 => bf16::from_bits(short()).into(),
        Format::E4M3 => cast(f8e4m3(byte())),
        Format::I8 => (byte() as i8).into(),
    }
}

/// The row and column of a lane's `nth` sum.
fn acc_coord(lane: usize, nth: usize) -> (usize, usize) {
    (lane / 4 + nth / 2 % 2 * 8, nth / 4 * 8 + lane % 4 * 2 + nth % 2)
}

/// Tensor cores add a whole step's products at once, and round toward zero.
fn add_truncating(sum: f32, products: impl Iterator<Item = f64>) -> f32 {
    let exact = products.fold(f64::from(sum), |sum, product| sum + product);
    let nearest = exact as f32;
    let is_away = nearest.is_finite() && f64::from(nearest).abs() > exact.abs();
    f32::from_bits(nearest.to_bits() - u32::from(is_away))
}

/// With fp8, Hopper cuts each term toward zero 13 places below the largest one's leading bit, and keeps 14 bits of their sum.
fn add_fp8(sum: f32, products: impl Iterator<Item = f64> + Clone) -> f32 {
    let terms = products.chain([f64::from(sum)]);
    let largest =
        terms.clone().fold(f64::from(f32::MIN_POSITIVE), |largest, term| largest.max(term.abs()));
    let unit = f64::from_bits(largest.to_bits() >> 52 << 52) / 8192.0;
    let total = terms.map(|term| (term / unit).trunc() * unit).sum::<f64>() as f32;
    f32::from_bits(total.to_bits() & !0x3ff)
}

/// `mma.sync`.
pub fn multiply(format: Format, lanes: &mut [Lane]) {
    let is_short = matches!(format, Format::F16 | Format::Bf16);
    let holder = |k, rows, row| if is_short { short_holder(k, rows, row) } else { (k, row) };
    let (mut a_rows, mut b_rows) = ([[0.0; 16]; 16], [[0.0; 16]; 8]);
    let k_length = if is_short { 16 } else { 4 };
    for (row, k) in (0..16).flat_map(|row| (0..k_length).map(move |k| (row, k))) {
        let (lane, nth) = holder(k, 2, row / 8);
        a_rows[row][k] = value(format, lanes[row % 8 * 4 + lane].a, nth);
        if row < 8 {
            let (lane, nth) = holder(k, 1, 0);
            b_rows[row][k] = value(format, lanes[row * 4 + lane].b, nth);
        }
    }
    for (lane, nth) in (0..32).flat_map(|lane| (0..4).map(move |nth| (lane, nth))) {
        let ((row, column), sum) = (acc_coord(lane, nth), lanes[lane].acc[nth]);
        let pairs = a_rows[row][..k_length].iter().zip(b_rows[column]);
        lanes[lane].acc[nth] = match format {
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
pub fn ldmatrix(transposes: bool, lanes: &mut [Lane]) {
    for lane in 0..32 {
        let elements: [u16; 8] = from_fn(|nth| {
            let (down, across) = (lane / 4, lane % 4 * 2 + nth % 2);
            let (row, column) = if transposes { (across, down) } else { (down, across) };
            bytemuck::cast::<_, [u16; 8]>(lanes[nth / 2 * 8 + row].a)[column]
        });
        lanes[lane].b = bytemuck::cast(elements);
    }
}

/// `stmatrix.trans`: gives each lane the row that it points at.
pub fn stmatrix(lanes: &mut [Lane]) {
    for lane in 0..32 {
        let (matrix, row) = (lane / 8, lane % 8);
        let elements: [u16; 8] = from_fn(|column| {
            bytemuck::cast::<_, [u16; 8]>(lanes[column * 4 + row / 2].a)[2 * matrix + row % 2]
        });
        lanes[lane].b = bytemuck::cast(elements);
    }
}

impl Cluster {
    /// One warp's 16 rows of a `wgmma`. Its first thread reads for them all.
    pub fn wgmma(&mut self, threads: Range<usize>, wgmma: Wgmma) -> Checked {
        let (first, columns) =
            (threads.start, 2 * self.lanes[threads.start].pending_accs[0].sums.len());
        let own = first / 32 % 4 * 16;
        let held = |row: usize, k| {
            let (lane, nth) = short_holder(k, 2, row / 8);
            value(wgmma.format, self.lanes[first + row % 8 * 4 + lane].a, nth)
        };
        let a_rows = match wgmma.has_a_in_registers {
            true => (0..16).map(|row| from_fn(|k| held(row, k % 16))).collect(),
            false => self.operand(first, &wgmma, 0, own..own + 16)?,
        };
        let b_rows = self.operand(first, &wgmma, 1, 0..columns)?;
        for (lane, held) in self.lanes[threads].iter_mut().enumerate() {
            for (nth, sum) in held.pending_accs[0].sums.iter_mut().enumerate() {
                let (row, column) = acc_coord(lane, nth);
                let products = a_rows[row]
                    .iter()
                    .zip(&b_rows[column][..2 * wgmma.width()])
                    .map(|(a, b)| a * b);
                let before = if wgmma.accumulates { *sum } else { 0.0 };
                *sum = match wgmma.format {
                    Format::E4M3 => add_fp8(before, products),
                    Format::I8 => f32::from_bits(
                        before.to_bits().wrapping_add_signed(products.sum::<f64>() as i32),
                    ),
                    _ => add_truncating(before, products),
                };
            }
        }
        Ok(())
    }

    /// Some rows of an operand, by its matrix descriptor.
    fn operand(
        &mut self,
        thread: usize,
        wgmma: &Wgmma,
        ab: usize,
        rows: Range<usize>,
    ) -> Checked<Vec<[f64; 32]>> {
        let (descriptor, format) = (wgmma.descriptors[ab], wgmma.format);
        let [start, leading, stride] =
            [0, 16, 32].map(|bit| (descriptor >> bit & 0x3fff) as usize * 16);
        let (width, k_major) = (wgmma.width(), wgmma.k_major[ab]);
        if descriptor >> 62 != 1 || (width != 8 && !k_major) {
            return Err(format!(
                "its matrix descriptor {descriptor:#x} is not one that is modelled"
            ));
        }
        let mut values = vec![[0.0; 32]; rows.len()];
        let steps = if k_major { [1, width] } else { [width, 1] };
        for row in rows.clone().step_by(steps[0]) {
            for k in (0..2 * width).step_by(steps[1]) {
                let offset = match k_major {
                    true => row / 8 * stride + row % 8 * 128 + k / width * 16,
                    false => row / 64 * leading + row % 64 * 2 + k / 8 * stride + k % 8 * 128,
                };
                let access = shared(swizzled((start + offset) as u32));
                let words = self.borrow(thread, access)?;
                self.lanes[thread].wgmmas.open.push(access);
                for nth in 0..width {
                    let (row, k) = if k_major { (row, k + nth) } else { (row + nth, k) };
                    values[row - rows.start][k] = value(format, words, nth);
                }
            }
        }
        Ok(values)
    }
}

impl Thread<'_> {
    #[track_caller]
    fn start_wgmma(self, wgmma: Wgmma, acc: &mut [f32]) {
        self.checked(|cluster| {
            let lane = &mut cluster.lanes[self.number];
            let all = &mut lane.pending_accs;
            match all.iter().position(|pending| pending.nan == acc[0].to_bits()) {
                Some(place) => all.swap(0, place),
                None => {
                    let nan = NAMES.into_iter().find(|&nan| all.iter().all(|it| it.nan != nan));
                    let nan = nan.ok_or("it leaves too many accumulators unawaited")?;
                    all.insert(0, PendingAcc { nan, sums: acc.into(), commits: 0 });
                }
            }
            all[0].commits = 0;
            acc.fill(f32::from_bits(all[0].nan));
            lane.is_fenced.then_some(()).ok_or("it starts a product without `wgmma_fence`".into())
        });
        self.together(Together::Wgmma(wgmma));
    }

    fn hold(self, fragments: [&[u32]; 2]) {
        let widened = |words: &[u32]| from_fn(|nth| words.get(nth).copied().unwrap_or(0));
        self.with_lane(|lane| lane.fragments = fragments.map(widened));
    }

    /// What becomes of `acc` in a product of the wave.
    #[track_caller]
    fn adding_to<const N: usize>(self, acc: [u64; N], wgmma: Together) -> [u64; N] {
        self.with_lane(|lane| lane.acc[..N].copy_from_slice(&acc));
        self.together(wgmma);
        self.with_lane(|lane| from_fn(|nth| lane.acc[nth]))
    }
}

impl MatrixCores for Thread<'_> {
    #[inline(never)]
    fn mma(self, format: Format, a: Words, b: Words, acc: [u64; 4]) -> [u64; 4] {
        self.with_lane(|lane| (lane.a, lane.b) = (a, b));
        self.adding_to(acc, Together::Mma(format))
    }

    #[inline(never)]
    fn mfma(self, format: Format, a: [u32; 2], b: [u32; 2], acc: [u64; 4]) -> [u64; 4] {
        self.hold([&a, &b]);
        self.adding_to(acc, Together::MatrixCores(format))
    }

    #[inline(never)]
    fn wmma(self, format: Format, a: &[u32], b: &[u32], acc: [f32; 8]) -> [f32; 8] {
        self.hold([a, b]);
        let acc =
            self.adding_to(acc.map(|sum| sum.to_bits().into()), Together::MatrixCores(format));
        acc.map(|bits| f32::from_bits(bits as u32))
    }

    unsafe fn ldmatrix(self, address: u32, transposes: bool) -> Words {
        // SAFETY: the emulator checks it.
        let row = unsafe { self.load(shared(address)) };
        self.with_lane(|lane| lane.a = row);
        self.together(Together::Ldmatrix { transposes });
        self.with_lane(|lane| lane.b)
    }

    unsafe fn stmatrix_transposed(self, address: u32, words: Words) {
        self.with_lane(|lane| lane.a = words);
        self.together(Together::Stmatrix);
        // SAFETY: the emulator checks it.
        unsafe { self.store(shared(address), self.with_lane(|lane| lane.b)) }
    }

    fn wgmma_fence(self) {
        self.with_lane(|lane| lane.is_fenced = true);
    }

    unsafe fn wgmma<const N: usize, const A_K_MAJOR: bool, const B_K_MAJOR: bool>(
        self,
        format: Format,
        descriptors: [u64; 2],
        acc: &mut [f32],
        accumulates: bool,
    ) {
        let k_major = [A_K_MAJOR, B_K_MAJOR];
        let wgmma = Wgmma { format, descriptors, k_major, accumulates, has_a_in_registers: false };
        self.start_wgmma(wgmma, &mut acc[..N / 2]);
    }

    unsafe fn wgmma_from_registers<const N: usize, const B_K_MAJOR: bool>(
        self,
        format: Format,
        (a, b_descriptor): (Words, u64),
        acc: &mut [f32],
    ) {
        self.with_lane(|lane| lane.a = a);
        let (descriptors, k_major) = ([0, b_descriptor], [true, B_K_MAJOR]);
        let wgmma =
            Wgmma { format, descriptors, k_major, accumulates: true, has_a_in_registers: true };
        self.start_wgmma(wgmma, &mut acc[..N / 2]);
    }

    unsafe fn wgmma_of_bytes<const N: usize>(
        self,
        format: Format,
        descriptors: [u64; 2],
        acc: &mut [f32],
        accumulates: bool,
    ) {
        // SAFETY: the same contract.
        unsafe { self.wgmma::<N, true, true>(format, descriptors, acc, accumulates) }
    }

    #[inline(never)]
    fn fma_pairs(self, format: Format, a: u32, b: u32, c: u32) -> u32 {
        let [low, high] = [0, 1].map(|nth| {
            let [a, b, c] = [a, b, c].map(|pair| value(format, [pair, 0, 0, 0], nth));
            u32::from(if format == Format::F16 {
                cast::<element::f16>(a * b + c).0
            } else {
                cast::<element::bf16>(a * b + c).0
            })
        });
        high << 16 | low
    }

    fn wgmma_commit(self) {
        self.with_lane(|lane| {
            lane.wgmmas.commit();
            lane.pending_accs.iter_mut().for_each(|pending| pending.commits += 1);
        });
    }

    fn wgmma_wait(self, pending: usize, acc: &mut [f32]) {
        self.checked(|cluster| {
            let lane = &mut cluster.lanes[self.number];
            lane.pending_accs.retain(|PendingAcc { nan, sums, commits }| {
                let first = acc.iter().position(|it| it.to_bits() == *nan);
                let Some(first) = first.filter(|_| *commits > pending) else { return true };
                acc[first..].iter_mut().zip(sums).for_each(|(to, sum)| *to = *sum);
                lane.is_fenced = false;
                false
            });
            let ended = lane.wgmmas.end(pending);
            cluster.give_back(self.number, ended)
        });
        self.together(Together::Barrier);
    }
}
