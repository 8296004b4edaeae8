//! Random case lines, leaning toward what one instance is built for.

use crate::dice::Dice;
use crate::{DType, Instance};

/// One line, as it is drawn.
pub struct Draw<'a> {
    dice: &'a mut Dice,
    instance: &'a Instance,
    /// About how many elements a tensor has, as a power of two.
    size: f64,
    /// What most lengths are a multiple of.
    grain: usize,
    words: Vec<String>,
}

fn list(numbers: &[usize]) -> String {
    numbers.iter().map(usize::to_string).collect::<Vec<_>>().join("x")
}

impl<'a> Draw<'a> {
    pub fn new(dice: &'a mut Dice, instance: &'a Instance, largest: u32) -> Self {
        let (size, grain) =
            (f64::from(largest) - dice.below(7) as f64, dice.pick(&[1, 1, 4, 8, 16]));
        Self { dice, instance, size, grain, words: Vec::new() }
    }

    pub fn problem(mut self) -> String {
        let types = self.instance.types();
        let from = self.dtype(types[0]);
        match self.instance.family().0 {
            "copy" => self.copy(from),
            "gemm" if self.dice.one_in(8) => self.conv(),
            "gemm" => self.gemm(from),
            "conv" => self.conv(),
            operation => self.columns(operation),
        }
        match types {
            ["f32", "tf32"] => self.option("precision", "tf32"),
            ["f32", "bf16"] if self.instance.family().0 != "copy" => {
                self.option("precision", "split")
            }
            _ => {}
        }
        self.option("dtype", from);
        let [seed, views] = [(); 2].map(|()| self.dice.below(1_000_000));
        self.option("seed", seed);
        self.sometimes(2, "views", views);
        self.words.join(" ")
    }

    fn option(&mut self, name: &str, value: impl std::fmt::Display) {
        self.words.push(format!("--{name} {value}").trim_end().into());
    }

    fn sometimes(&mut self, one_in: usize, name: &str, value: impl std::fmt::Display) {
        if self.dice.one_in(one_in) {
            self.option(name, value);
        }
    }

    /// A type that one of an instance's stands for.
    fn dtype(&mut self, name: &str) -> DType {
        let suits =
            |own: &DType| ["any", own.name(), &format!("b{}", 8 * own.bytes())].contains(&name);
        self.dice.pick(&DType::ALL.iter().copied().filter(suits).collect::<Vec<_>>())
    }

    /// A length for an axis that has `share` of a tensor's size, in the logarithm.
    fn length(&mut self, share: f64) -> usize {
        let any = 1 + self.dice.below((self.size * share + 1.0).exp2() as usize);
        match self.dice.below(100) {
            0 => 0,
            1..=4 => 1,
            5..=12 => any,
            _ => any.next_multiple_of(self.grain),
        }
    }

    /// Half of the time, the last number of one of the instance's parameters.
    fn favoured(&mut self, parameter: &str, others: &[usize]) -> usize {
        let own = self.instance.parameters.iter().find(|(name, _)| name == parameter);
        let (own, other) = (own.and_then(|(_, value)| value.last()), self.dice.pick(others));
        own.copied().filter(|_| self.dice.one_in(2)).unwrap_or(other)
    }

    /// For each axis, most often the same.
    fn each(&mut self, rank: usize, mut draw: impl FnMut(&mut Self) -> usize) -> Vec<usize> {
        if self.dice.one_in(4) {
            (0..rank).map(|_| draw(self)).collect()
        } else {
            vec![draw(self); rank]
        }
    }

    fn copy(&mut self, from: DType) {
        let rank = self.dice.pick(&[1, 2, 2, 2, 3, 3, 4, 5, 6, 8]);
        let mut shape: Vec<_> = (0..rank).map(|_| self.length(1.0 / rank as f64)).collect();
        if self.dice.one_in(3) {
            let channels = self.favoured("channels", &[2, 3, 4, 5]);
            shape.insert(self.dice.pick(&[0, rank]), channels);
            shape.truncate(8);
        }
        let mut order: Vec<_> = (0..shape.len()).collect();
        self.dice.shuffle(&mut order);
        self.words.push("copy".into());
        self.option("shape", list(&shape));
        self.option("permute", list(&order));
        // An instance for any type of one width converts nothing.
        let types = self.instance.types();
        if [from.name(), "any"].contains(&types[0]) {
            let to = self.dtype(types[types.len() - 1]);
            self.option("to", to);
        }
        self.sometimes(4, "round", "zero");
        self.sometimes(4, "no-saturate", "");
    }

    /// Gives the image and the window, and returns the strides.
    fn window(&mut self, channels: usize) -> Vec<usize> {
        let rank = self.dice.pick(&[1, 2, 2, 2, 2, 3]);
        let sizes = (0..rank).map(|_| self.length(0.55 / rank as f64)).collect::<Vec<_>>();
        let images = 1 + self.dice.below((self.size / 4.0) as usize);
        let filter = self.each(rank, |draw| draw.favoured("taps", &[1, 2, 3, 3, 4, 5, 7]));
        let stride = self.each(rank, |draw| draw.favoured("stride", &[1, 1, 2, 3]));
        let dilation = self.each(rank, |draw| draw.dice.pick(&[1, 1, 1, 1, 1, 2, 3]));
        let [any, end] = [(); 2].map(|()| self.each(rank, |draw| draw.dice.below(4)));
        let same: Vec<_> = filter.iter().map(|taps| taps / 2).collect();
        let pad = if self.dice.one_in(3) { any } else { same };
        self.option("image", list(&[&[images, channels], &sizes[..]].concat()));
        for (name, value) in
            [("filter", &filter), ("stride", &stride), ("dilation", &dilation), ("pad", &pad)]
        {
            self.option(name, list(value));
        }
        self.sometimes(5, "pad-end", list(&end));
        self.sometimes(2, "layout", "nhwc");
        stride
    }

    fn columns(&mut self, operation: &str) {
        self.words.push(operation.into());
        let (channels, order) = (self.length(0.25), self.dice.pick(&["neb", "eb", "be"]));
        self.window(channels);
        self.option("columns", order);
        if operation == "col2im" {
            self.sometimes(3, "accumulate", "");
        }
    }

    fn conv(&mut self) {
        let (is_transposed, many) = (self.dice.one_in(6), self.length(0.3).max(1));
        let (groups, [channels, out_channels]) = match self.dice.below(4) {
            0 | 1 if self.instance.kernel() == "conv_direct" => {
                (many, [1, self.dice.pick(&[1, 1, 1, 2])])
            }
            0 => (2 + self.dice.below(3), [self.length(0.2), self.length(0.3)]),
            _ => (1, [self.length(0.3), self.length(0.45)]),
        };
        self.words.push(if is_transposed { "conv-transpose" } else { "conv" }.into());
        let stride = self.window(groups * channels);
        self.option("out-channels", groups * out_channels);
        self.option("groups", groups);
        let pass = self.dice.pick(&["forward", "forward", "data", "weights"]);
        self.option("pass", pass);
        if is_transposed {
            let pad: Vec<_> = stride.iter().map(|&stride| self.dice.below(stride)).collect();
            self.option("output-pad", list(&pad));
        }
        if self.instance.family().0 == "gemm" {
            self.sometimes(2, "algorithm", "im2col");
        }
        self.epilogue();
    }

    fn gemm(&mut self, dtype: DType) {
        let shares = self.dice.pick(&[
            [0.5; 3],
            [0.5; 3],
            [0.55, 0.55, 0.25],
            [0.2, 0.2, 0.75],
            [0.6, 0.1, 0.4],
        ]);
        let [m, n, k] = shares.map(|share| self.length(share));
        let [t_a, t_b, t_c, major] = [(); 4].map(|()| self.dice.below(2));
        let mut pitch = |flag: usize, [rows, columns]: [usize; 2]| {
            (if flag == major { columns } else { rows }).max(1) + self.grain * self.dice.below(2)
        };
        let [lda, ldb, ldc] = [pitch(t_a, [m, k]), pitch(t_b, [k, n]), pitch(t_c, [m, n])];
        self.words.push(format!(
            "gemm tC{t_c}_tA{t_a}_tB{t_b}_colMaj{major}_m{m}_n{n}_k{k}_lda{lda}_ldb{ldb}_ldc{ldc}_ws0_{dtype}"
        ));
        let [alpha, beta] = [(); 2].map(|()| self.dice.pick(&["-1.5", "0.25", "1", "2", "0"]));
        let [batch, splits] = [(); 2].map(|()| 1 + self.dice.below(5));
        let offsets = [(); 3].map(|()| self.dice.below(9));
        self.sometimes(3, "alpha", alpha);
        self.sometimes(3, "beta", beta);
        self.sometimes(4, "batch", batch);
        self.sometimes(8, "offsets", list(&offsets));
        self.sometimes(3, "splits", splits);
        if dtype.bytes() == 2 {
            self.sometimes(4, "to", "f32");
        }
        self.epilogue();
    }

    fn epilogue(&mut self) {
        ["bias", "residual", "relu"].into_iter().for_each(|name| self.sometimes(4, name, ""));
    }
}
