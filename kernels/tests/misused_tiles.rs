//! Each misuse of a `#[kernel]` that the types rule out fails to compile, and says why.

mod compiler;

use compiler::{complaints, fails};

const OPTIONS: &str = "grid(M = 64, N = 64), loops(K = 32), waves_n = 2";
const PARAMETERS: &str = "block: Block, a: In<T, M, K>, b: In<T, K, N>, c: Out<T, M, N>, \
    sa: SharedTile<T, M, K>, sb: SharedTile<T, K, N>";

/// A crate with one kernel, which is instantiated as the emulator would.
fn source(options: &str, parameters: &str, body: &str) -> String {
    format!(
        "#![deny(unsafe_code)]
        use tilekit_kernels::{{arch::*, instance::Kernel, tile::*}};
        #[kernel({options})]
        pub fn it<T: Half>({parameters}) {{ {body} }}
        tilekit_kernels::instance!(this = it::<f16> {{}});
        pub fn run(gpu: machine::Machine, args: &<this::Kernel as Kernel>::Args) {{
            this::Kernel::run(gpu, args)
        }}
        {GPU}"
    )
}

/// Some checks are made only when a kernel is compiled for a machine.
const GPU: &str = "#[allow(unsafe_code)] pub mod machine {
    use tilekit_kernels::arch::*;
    #[derive(Clone, Copy)] pub struct Machine;
    impl MatrixCores for Machine {}
    impl AsyncCopy for Machine {}
    impl Converter for Machine {}
    impl Gpu for Machine {
        fn arch(self) -> Arch { todo!() }
        fn thread(self) -> u32 { todo!() }
        fn block(self) -> [u32; 2] { todo!() }
        fn lanes(self) -> u32 { todo!() }
        fn barrier(self) {}
        fn ballot(self, _: bool) -> u64 { todo!() }
        fn shuffle(self, _: u32, _: u32) -> u32 { todo!() }
        unsafe fn load(self, _: Access) -> Words { todo!() }
        unsafe fn store(self, _: Access, _: Words) {}
        unsafe fn atomic_add(self, _: Access, _: Words) {}
        unsafe fn atomic_update(self, _: Access, _: Update<u64>, _: bool) -> u64 { todo!() }
    }
}";

const ACC: &str = "let acc: Tile<f32, Accumulator<S, M, N>> = block.splat(0.0);";
const PRODUCT: &str = "sa.store(a.load()); sb.store(b.load()); c.store(acc.mma(sa, sb));";

#[test]
fn a_body_cannot_mix_shapes_types_or_distributions_or_reach_past_its_views() {
    let with = |body: &str| source(OPTIONS, PARAMETERS, &format!("{ACC} {body}"));
    assert_eq!(complaints("sound", &with(PRODUCT)), None);
    for (body, sentence) in [
        ("a.store(a.load());", "no method named `store`"),
        ("c.store(a.load());", "Columns == N"),
        ("c.store(acc.row_sum());", "Columns == N"),
        ("sa.store(b.load());", "Rows == M"),
        ("let _ = a.load_or(0f32) + b.load_or(0f32);", "does not broadcast"),
        (
            "let _ = acc + c.load_or(0f32);",
            "`load_like` loads a view as another tile is distributed",
        ),
        ("let _ = acc + acc.cast::<f64>();", "does not broadcast"),
        ("let _ = a.load_like(acc);", "Columns == K"),
        ("let _ = a.load() + a.load();", "cannot add"),
        ("let _ = acc.mma(sa, sa);", "mismatched types"),
        ("let _ = acc.mma(sb, sb);", "is not an operand A"),
        ("let _ = acc.mma(a.load(), sb);", "is not an operand A"),
        ("let _ = block.gpu;", "private"),
        ("let mut c = c; c.ends[0] += 1;", "private"),
        ("let _ = c.tile(-1, 0);", "cannot apply unary operator"),
        ("let _ = acc.values;", "private"),
        (
            "let own: Tile<T, Accumulator<S, M, K>> = sa.load(); c.store(acc.mma(own, sb));",
            "an operand in registers needs `waves_n = 1`",
        ),
    ] {
        fails("body", &with(body), sentence);
    }
}

#[test]
fn parameters_cannot_share_an_output_or_name_what_is_not_there() {
    for (parameters, sentence) in [
        (
            "a: In<T, M, N>, c: Out<T, M, K>",
            "`c` lacks the grid's axis `N`, so several blocks would write it",
        ),
        ("c: Out<T, M, N>, square: In<T, K, K>", "a tensor has an axis twice"),
        ("c: Out<T, M, Q>", "this is not an axis of `grid` or `loops`"),
        ("a: In<T, M, K>", "no tensor has this axis"),
        (
            "c: Out<T, K, M, N>",
            "an axis before a tensor's last two is one of the grid, with a tile of 1",
        ),
        (
            "c: Out<T, M, N>, raw: *mut f32",
            "a parameter is a Block, an In, an Out, a SharedTile or a number",
        ),
        ("c: Out<T, M, N>, address: usize", "Element"),
        ("c: Out<T, M, N>, s: SharedTile<T, M>", "a shared tile has two axes"),
        ("c: Out<tilekit_kernels::element::b16, M, N>", "a type that has a `DType`"),
    ] {
        fails("parameters", &source(OPTIONS, parameters, ""), sentence);
    }
}

#[test]
fn a_tiling_must_suit_the_threads_and_the_matrix_cores() {
    for (options, sentence) in [
        ("grid(M = 48, N = 64), loops(K = 32), waves_n = 2", "powers of two"),
        (
            "grid(M = 64, N = 64), loops(K = 32), threads = 32, waves_n = 1",
            "from 64 to 1024 threads",
        ),
        (
            "grid(M = 16, N = 64), loops(K = 32), waves_n = 2",
            "each wave needs 16x16 of an accumulator",
        ),
        ("grid(M = 64, N = 64), loops(K = 8), waves_n = 2", "at least 16 long along K"),
        ("grid(M = 64, N = 64), loops(K = 32)", "needs `waves_n` in its `#[kernel]`"),
        ("grid(M = 64, N = 64), tile(K = 32)", "the options are grid, loops"),
    ] {
        fails("tiling", &source(options, PARAMETERS, &format!("{ACC} {PRODUCT}")), sentence);
    }
}

#[test]
fn a_call_cannot_take_its_output_as_an_input_too() {
    let call = "pub fn call(x: &mut u8) { let _ = it(&*x, &0, x); }";
    fails("call", &(source(OPTIONS, PARAMETERS, "") + call), "cannot borrow");
}
