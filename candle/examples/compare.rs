//! Times tilekit's operations beside candle's own CUDA kernels, and prints a Markdown table.
//!
//! Both sides are called as a candle program calls them, so each time includes allocating the
//! result. They alternate five times, and a speed-up is the median of the five ratios.

use candle_core::DType::{BF16, F16, F32};
use candle_core::cuda::cudarc::driver::sys::CUevent_flags;
use candle_core::{DType, Device, Result, Tensor};
use tilekit_candle as tk;
use tilekit_candle::tilekit::{Conv, Window};

const ROUNDS: usize = 5;
const MICROSECONDS_IN_A_ROUND: f64 = 1e4;
const TIMED: CUevent_flags = CUevent_flags::CU_EVENT_DEFAULT;

/// A name, and then candle's way and tilekit's.
type Case = (String, [Box<dyn Fn() -> Result<Tensor>>; 2]);

struct Cases(Device);

impl Cases {
    fn random(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        Tensor::randn(0f32, 1.0, shape, &self.0)?.to_dtype(dtype)
    }

    fn conv(&self, [n, c, size, k, filter, stride, groups]: [usize; 7], of: DType) -> Result<Case> {
        let (x, pad) = (self.random(&[n, c, size, size], of)?, filter / 2);
        let w = self.random(&[k, c / groups, filter, filter], of)?;
        let op = Conv::new(Window::new([filter; 2]).stride([stride]).pad([pad])).groups(groups);
        let name = format!("{n}x{c}x{size}x{size} to {k}, filter {filter}, stride {stride}");
        let (same_x, same_w) = (x.clone(), w.clone());
        let theirs = move || same_x.conv2d(&same_w, pad, stride, 1, groups);
        Ok((
            format!("{name}, {}", of.as_str()),
            [Box::new(theirs), Box::new(move || tk::conv(&x, &w, &op))],
        ))
    }

    fn transposed(&self, [n, c, size, k, filter]: [usize; 5], of: DType) -> Result<Case> {
        let (x, pad) = (self.random(&[n, c, size, size], of)?, filter / 2 - 1);
        let w = self.random(&[c, k, filter, filter], of)?;
        let op = Conv::new(Window::new([filter; 2]).stride([2]).pad([pad]));
        let name =
            format!("{n}x{c}x{size}x{size} to {k}, filter {filter}, stride 2, {}", of.as_str());
        let (same_x, same_w) = (x.clone(), w.clone());
        let theirs = move || same_x.conv_transpose2d(&same_w, pad, 0, 2, 1);
        Ok((name, [Box::new(theirs), Box::new(move || tk::conv_transpose(&x, &w, &op, [0]))]))
    }

    fn permute(&self, shape: &[usize], order: &[usize], of: DType) -> Result<Case> {
        let view = self.random(shape, of)?.permute(order)?;
        let (name, same) = (format!("{shape:?} by {order:?}, {}", of.as_str()), view.clone());
        Ok((name, [Box::new(move || same.contiguous()), Box::new(move || tk::copy(&view))]))
    }

    fn cast(&self, from: DType, to: DType) -> Result<Case> {
        let all = self.random(&[1 << 26], from)?;
        let (name, same) = (format!("2^26 from {} to {}", from.as_str(), to.as_str()), all.clone());
        Ok((name, [Box::new(move || same.to_dtype(to)), Box::new(move || tk::cast(&all, to))]))
    }

    /// The microseconds of one call, over `count` of them.
    fn time(&self, call: &dyn Fn() -> Result<Tensor>, count: usize) -> Result<f64> {
        let stream = self.0.as_cuda_device()?.cuda_stream();
        let mark = || stream.record_event(Some(TIMED)).map_err(candle_core::Error::wrap);
        // The driver's pool gives its memory back at each wait, so one call takes it again first.
        call()?;
        let start = mark()?;
        (0..count).try_for_each(|_| call().map(drop))?;
        let milliseconds = start.elapsed_ms(&mark()?).map_err(candle_core::Error::wrap)?;
        Ok(f64::from(milliseconds) * 1e3 / count as f64)
    }

    /// Checks that the two agree, prints the case's row, and gives its speed-up.
    fn measure(&self, family: &str, (name, calls): Case) -> Result<f64> {
        let [theirs, ours] = [calls[0]()?.to_dtype(F32)?, calls[1]()?.to_dtype(F32)?];
        let norm = |all: &Tensor| all.sqr()?.mean_all()?.sqrt()?.to_scalar::<f32>();
        assert!(norm(&(&theirs - ours)?)? <= 0.02 * norm(&theirs)?, "they differ on {name}");

        let count =
            |call| self.time(call, 1).map(|one| (MICROSECONDS_IN_A_ROUND / one).ceil() as usize);
        let (slow, fast, mut rounds) = (count(&*calls[0])?, count(&*calls[1])?, Vec::new());
        for _ in 0..ROUNDS {
            rounds.push([self.time(&*calls[0], slow)?, self.time(&*calls[1], fast)?]);
        }
        rounds.sort_by(|a, b| (a[0] / a[1]).total_cmp(&(b[0] / b[1])));
        let [theirs, ours] = rounds[ROUNDS / 2];
        println!("| {family} | {name} | {theirs:.0} | {ours:.0} | {:.2}x |", theirs / ours);
        Ok(theirs / ours)
    }
}

fn geometric_mean(all: &[f64]) -> f64 {
    (all.iter().map(|one| one.ln()).sum::<f64>() / all.len() as f64).exp()
}

fn main() -> Result<()> {
    let cases = Cases(Device::new_cuda(0)?);
    let families = [
        (
            "dense",
            vec![
                cases.conv([64, 3, 224, 64, 7, 2, 1], F32)?,
                cases.conv([64, 64, 56, 64, 3, 1, 1], F32)?,
                cases.conv([64, 256, 14, 256, 3, 1, 1], F32)?,
                cases.conv([64, 64, 56, 256, 1, 1, 1], BF16)?,
                cases.conv([64, 128, 28, 128, 3, 1, 1], BF16)?,
                cases.conv([2, 320, 64, 320, 3, 1, 1], F16)?,
            ],
        ),
        (
            "depthwise",
            vec![
                cases.conv([64, 144, 56, 144, 3, 1, 144], F32)?,
                cases.conv([64, 192, 28, 192, 7, 1, 192], BF16)?,
            ],
        ),
        (
            "transposed",
            vec![
                cases.transposed([16, 256, 32, 128, 4], F32)?,
                cases.transposed([8, 128, 64, 64, 2], F16)?,
            ],
        ),
        (
            "permute",
            vec![
                cases.permute(&[8192, 8192], &[1, 0], F32)?,
                cases.permute(&[128, 256, 56, 56], &[0, 2, 3, 1], F16)?,
                cases.permute(&[8, 4096, 32, 128], &[0, 2, 1, 3], BF16)?,
            ],
        ),
        ("cast", vec![cases.cast(F32, BF16)?, cases.cast(BF16, F32)?, cases.cast(F16, BF16)?]),
    ];
    println!("| Family | Case | candle, µs | tilekit, µs | Speed-up |\n|---|---|--:|--:|--:|");
    let (mut means, mut all) = (Vec::new(), Vec::new());
    for (family, members) in families {
        let speedups = members.into_iter().map(|case| cases.measure(family, case));
        let speedups = speedups.collect::<Result<Vec<_>>>()?;
        means.push(format!("{family} {:.2}x", geometric_mean(&speedups)));
        all.extend(speedups);
    }
    println!("\nGeometric means: {}; all {:.2}x.", means.join(", "), geometric_mean(&all));
    Ok(())
}
