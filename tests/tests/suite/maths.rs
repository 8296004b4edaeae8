//! The maths functions, against the host's in f64.

use rayon::prelude::*;
use test_kernels::{FUNCTIONS, apply, counting};
use tilekit::{DType, Element, Stream, Tensor};

use crate::support::kernels::KERNELS;
use crate::support::{download, hash, on_gpu, stream, upload};

/// What a function should give, and its stated error in units in the last place.
struct Stated {
    exact: fn(f64, f64) -> f64,
    ulps: f64,
}

fn stated(name: &str) -> Stated {
    let (exact, ulps): (fn(f64, f64) -> f64, _) = match name.trim_start_matches("fast::") {
        "exp" => (|x, _| x.exp(), 2.0),
        "exp2" => (|x, _| x.exp2(), 2.0),
        "log" => (|x, _| x.ln(), 2.0),
        "log2" => (|x, _| x.log2(), 2.0),
        "sqrt" => (|x, _| x.sqrt(), 0.5),
        "rsqrt" => (|x, _| x.sqrt().recip(), 2.0),
        "sin" => (|x, _| x.sin(), 2.0),
        "cos" => (|x, _| x.cos(), 2.0),
        "tanh" => (|x, _| x.tanh(), 2.0),
        "erf" => (|x, _| libm::erf(x), 2.0),
        "floor" => (|x, _| x.floor(), 0.0),
        "ceil" => (|x, _| x.ceil(), 0.0),
        "trunc" => (|x, _| x.trunc(), 0.0),
        "round" => (|x, _| x.round_ties_even(), 0.0),
        "round_away" => (|x, _| x.round(), 0.0),
        "pow" => (f64::powf, 3.0),
        "div" => (|x, y| x / y, 0.5),
        "recip" => (|x, _| x.recip(), 0.5),
        "min" => (|x, y| if x < y || x.is_nan() { x } else { y }, 0.0),
        "max" => (|x, y| if x > y || x.is_nan() { x } else { y }, 0.0),
        other => panic!("{other} has no reference"),
    };
    Stated { exact, ulps }
}

/// The error of a result in units in the last place, in a type of that many significant `bits`. An
/// infinity counts as the number after the largest.
fn ulps(found: f64, exact: f64, bits: i32) -> f64 {
    if found == exact || (found.is_nan() && exact.is_nan()) {
        return 0.0;
    }
    let (least, top) = if bits == 24 {
        (f32::MIN_POSITIVE.into(), 2f64.powi(128))
    } else {
        (f64::MIN_POSITIVE, f64::MAX)
    };
    let [found, exact] = [found, exact].map(|x| x.clamp(-top, top));
    let binade = f64::from_bits(exact.abs().max(least).to_bits() & 0x7ff << 52);
    let error = (found - exact).abs() / binade * (1u64 << (bits - 1)) as f64;
    if error.is_nan() { f64::INFINITY } else { error }
}

/// The share of its stated error that a function of f32 has at `x` and `y`.
fn share(name: &str) -> impl Fn(f32, f32, f32) -> f64 + Sync {
    let (Stated { exact, ulps: bound }, fast) = (stated(name), name.strip_prefix("fast::"));
    let flushed = |x: f64| if x.abs() < f32::MIN_POSITIVE.into() { 0f64.copysign(x) } else { x };
    // Those in ulp, for each 1 of the argument, and in absolute terms.
    let (bound, growth, absolute) = match fast {
        None => (bound.max(f64::MIN_POSITIVE), 0.0, 0.0),
        Some("exp") => (3.0, 1.25, 0.0),
        Some("exp2") => (3.0, 0.0, 0.0),
        Some("log" | "log2") => (4.0, 0.0, 0.5f64.powi(21)),
        Some("tanh") => (1.0, 0.0, 0.5f64.powi(21)),
        Some("sin" | "cos") => (1.0, 0.0, 0.5f64.powi(20)),
        Some(_) => (2.0, 0.0, 0.0),
    };
    let (is_fast, is_periodic) = (fast.is_some(), matches!(fast, Some("sin" | "cos")));
    move |x, y, found| {
        let (x, found) = (if is_fast { flushed(x.into()) } else { x.into() }, f64::from(found));
        let exact = exact(x, y.into());
        if is_periodic && x.abs() > std::f64::consts::PI {
            return 0.0;
        }
        // A fast result that is flushed may have been any subnormal.
        let found = if is_fast && found == 0.0 {
            exact.abs().min(f32::MIN_POSITIVE.into()).copysign(exact)
        } else {
            found
        };
        let allowed = bound + growth * x.abs().min(200.0);
        (ulps(found, exact, 24) / allowed).min((found - exact).abs() / absolute)
    }
}

fn applied(stream: &Stream, number: usize, x: &Tensor, y: &Tensor) -> Tensor {
    let mut results = stream.empty_of(x.dtype(), x.shape()).unwrap();
    stream.launch(&KERNELS, apply(x, y, &mut results, number as u32)).unwrap();
    results
}

/// Every pair of special values, then any bits, then values of ordinary size, and then powers that
/// come near overflow and underflow.
fn arguments(from_bits: fn(u64) -> f64, largest_exponent: f64) -> [Vec<f64>; 2] {
    let special = [0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 1e30, from_bits(1), f64::INFINITY, f64::NAN];
    let special = Vec::from_iter(special.iter().flat_map(|&x| [x, -x]));
    let pairs = special.iter().flat_map(|&x| special.iter().map(move |&y| (x, y)));
    let uniform = |nth| hash(nth) as i64 as f64 / 2f64.powi(63);
    let random = (0..if on_gpu() { 1 << 20 } else { 6000 }).flat_map(|nth| {
        let (a, b, base) =
            (uniform(3 * nth), uniform(3 * nth + 1), (3.0 * uniform(3 * nth + 2)).exp());
        [
            (from_bits(hash(2 * nth)), from_bits(hash(2 * nth + 1))),
            (a * f64::from(1 << (nth % 11)), (20.0 * b).round() / 2.0),
            (base, b * largest_exponent / base.ln()),
        ]
    });
    let (x, y) = pairs.chain(random).unzip();
    [x, y]
}

fn results<T: Element>(stream: &Stream, number: usize, x: &[T], y: &[T]) -> Vec<T> {
    let [x, y] = [x, y].map(|values| upload(stream, &[values.len()], values));
    download(stream, &applied(stream, number, &x, &y))
}

#[test]
fn each_function_of_f32_is_within_its_stated_error() {
    let arguments = arguments(|bits| f32::from_bits(bits as u32).into(), 104.0);
    let [x, y] = arguments.map(|all| Vec::from_iter(all.iter().map(|&x| x as f32)));
    for (number, name) in FUNCTIONS.iter().enumerate() {
        let (share, exact) = (share(name), stated(name).exact);
        for ((&x, &y), found) in x.iter().zip(&y).zip(results(&stream(), number, &x, &y)) {
            assert!(share(x, y, found) <= 1.0, "{name}({x:e}, {y:e}) = {found:e}");
            if found == 0.0 && !["min", "max"].contains(name) && !name.starts_with("fast") {
                let is_negative = exact(x.into(), y.into()).is_sign_negative();
                assert_eq!(found.is_sign_negative(), is_negative, "{name}({x:e}, {y:e})");
            }
        }
    }
}

/// The host's functions are themselves up to an ulp off, which counts against the stated 4.
#[test]
fn each_function_of_f64_is_within_its_stated_error() {
    let [x, y] = arguments(f64::from_bits, 745.0);
    for (number, name) in FUNCTIONS.iter().enumerate() {
        let Stated { exact, ulps: of_f32 } = stated(name);
        let has_limit = name.ends_with("sin") || name.ends_with("cos");
        for ((&x, &y), found) in x.iter().zip(&y).zip(results(&stream(), number, &x, &y)) {
            let exact = if has_limit && x.abs() >= 2f64.powi(40) { f64::NAN } else { exact(x, y) };
            let bound = if of_f32 > 0.5 { 4.0 } else { 0.0 };
            assert!(
                ulps(found, exact, 53) <= bound,
                "{name}({x:e}, {y:e}) = {found:e}, not {exact:e}"
            );
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn each_function_of_one_argument_is_within_its_stated_error_for_every_f32() {
    const BATCH: usize = 1 << 22;
    assert!(on_gpu());
    let unary =
        FUNCTIONS.iter().enumerate().filter(|it| !["pow", "div", "min", "max"].contains(it.1));
    let failures = unary.filter(|&(number, name)| {
        let share = share(name);
        let worst_of = |stream: &mut Stream, first: u32| {
            let mut bits = stream.empty::<u32>([BATCH]).unwrap();
            stream.launch(&KERNELS, counting(&mut bits, first)).unwrap();
            let x = bits.reinterpret(DType::F32).unwrap();
            let found = stream.download::<f32>(&applied(stream, number, &x, &x)).unwrap();
            let each = (first..=u32::MAX).map(f32::from_bits).zip(found.as_slice().unwrap());
            each.map(|(x, &found)| (share(x, x, found), x))
                .fold((0.0, 0.0), |a, b| if b.0 > a.0 { b } else { a })
        };
        let firsts = Vec::from_iter((0..=u32::MAX).step_by(BATCH)).into_par_iter();
        let (worst, x) =
            firsts.map_init(stream, worst_of).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        println!("{name}: {worst:.3} of its stated error, at {x:e}");
        worst > 1.0
    });
    assert_eq!(Vec::from_iter(failures), []);
}
