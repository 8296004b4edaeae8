//! Whether two indices reach the same element.
//!
//! That is a bounded linear equation in integers. Views made by slicing and permuting settle in a
//! few steps. The search has a budget, because in general it is exponential.

use arrayvec::ArrayVec;
use tilekit_kernels::layout::MAX_RANK;

use crate::base::{Error, Result, TensorDesc};
use crate::runtime::Tensor;

const BUDGET: u32 = 1 << 20;

/// A positive coefficient, and the largest value of its unknown. The smallest is 0.
type Term = (i128, i128);
type Terms = ArrayVec<Term, { 2 * MAX_RANK }>;

fn terms(desc: &TensorDesc) -> impl Iterator<Item = Term> {
    let moving = desc.axes().filter(|&(length, _)| length > 1);
    moving.map(|(length, stride)| (stride.abs().into(), (length - 1).into()))
}

/// Fails if two indices of `output` share an element.
pub fn check_self(output: &TensorDesc) -> Result<()> {
    if output.is_empty() {
        return Ok(());
    }
    let mut axes: Terms = terms(output).collect();
    axes.sort_unstable_by(|a, b| b.cmp(a));
    if axes.last().is_some_and(|&(stride, _)| stride == 0) {
        return verdict(Some(true), output, "itself");
    }
    // Take the largest stride on which two indices differ. They differ by 1 to `last` there, and by
    // `-last` to `last` on each smaller one.
    let mut budget = BUDGET;
    (0..axes.len()).try_for_each(|first| {
        let ((stride, last), smaller) = (axes[first], &axes[first + 1..]);
        let target = smaller.iter().map(|(stride, last)| stride * last).sum::<i128>() - stride;
        let mut terms: Terms = smaller.iter().map(|&(stride, last)| (stride, 2 * last)).collect();
        terms.insert(0, (stride, last - 1));
        verdict(solve(&terms, target, &mut budget), output, "itself")
    })
}

/// Fails if `output` shares an element with `input`, which the message calls `name`.
pub fn check_apart(input: &Tensor, output: &Tensor, name: &'static str) -> Result<()> {
    // Borrowed buffers may be the same memory, so this goes by address.
    let (read, written, bytes) = (input.span(), output.span(), input.dtype().bytes());
    if read.start.max(written.start) >= read.end.min(written.end) {
        return Ok(());
    } else if bytes != output.dtype().bytes() {
        return verdict(None, &output.desc, name);
    }
    // Steps up from the input's lowest element and down from the output's highest must meet.
    let target = (written.end - read.start) / bytes as u64 - 1;
    let mut all: Terms = terms(&input.desc).chain(terms(&output.desc)).collect();
    all.sort_unstable_by(|a, b| b.cmp(a));
    let joined = (all.chunk_by(|a, b| a.0 == b.0).filter(|same| same[0].0 > 0))
        .map(|same| (same[0].0, same.iter().map(|term| term.1).sum()));
    verdict(solve(&joined.collect::<Terms>(), target.into(), &mut { BUDGET }), &output.desc, name)
}

/// Whether two tensors have the same element at every index.
pub fn is_same(a: &Tensor, b: &Tensor) -> bool {
    a.address() == b.address() && a.dtype() == b.dtype() && a.desc.axes().eq(b.desc.axes())
}

fn verdict(overlaps: Option<bool>, output: &TensorDesc, other: &'static str) -> Result<()> {
    match overlaps {
        Some(false) => Ok(()),
        _ => Err(Error::Overlap {
            output: output.clone().into(),
            other,
            certain: overlaps.is_some(),
        }),
    }
}

/// Whether `terms`, the largest coefficient first, can sum to `target`. `None` if the budget ends.
fn solve(terms: &[Term], target: i128, budget: &mut u32) -> Option<bool> {
    *budget = budget.checked_sub(1)?;
    let Some((&(coefficient, last), rest)) = terms.split_first() else {
        return Some(target == 0);
    };
    if target < 0 || target % rest.iter().fold(coefficient, |all, term| gcd(all, term.0)) != 0 {
        return Some(false);
    }
    let reach: i128 = rest.iter().map(|(coefficient, last)| coefficient * last).sum();
    let least = ((target - reach).max(0) + coefficient - 1) / coefficient;
    for value in least..=last.min(target / coefficient) {
        if solve(rest, target - value * coefficient, budget)? {
            return Some(true);
        }
    }
    Some(false)
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { gcd(b, a % b) }
}
