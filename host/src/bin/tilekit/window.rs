//! The flags of a sliding window, and random ones.

use clap::Args;
use tilekit::{Columns, TensorDesc, Window};

use super::case::{Given, needed};
use super::draw::{Draw, joined};
use super::failure::Outcome;
use super::values::{List, list, one_of};

#[derive(Clone, Args)]
pub struct WindowArgs {
    /// N, C, then 1 to 3 spatial sizes, such as 64x64x56x56
    #[arg(long, value_parser = list)]
    pub image: Option<List>,
    /// Taps along each axis. In any list, one number serves every axis
    #[arg(long, value_parser = list)]
    filter: Option<List>,
    /// The distance between windows
    #[arg(long, value_parser = list, default_value = "1")]
    stride: List,
    /// The distance between taps
    #[arg(long, value_parser = list, default_value = "1")]
    dilation: List,
    /// Padding at the start of each axis
    #[arg(long, value_parser = list, default_value = "0")]
    pad: List,
    /// Padding at the end of each axis [default: as --pad]
    #[arg(long, value_parser = list)]
    pad_end: Option<List>,
}

#[derive(Clone, Args)]
pub struct ColumnsArgs {
    #[command(flatten)]
    pub window: WindowArgs,
    /// The order of the column matrix: neb, eb or be
    #[arg(long, value_parser = columns, default_value = "neb")]
    pub columns: Columns,
}

impl WindowArgs {
    /// `filter` is what a file gives.
    pub fn window(&self, filter: Option<&[usize]>) -> Outcome<Window> {
        let window = Window::new(needed("--filter", self.filter.as_deref().or(filter))?);
        let window = window.stride(&self.stride).dilation(&self.dilation).pad(&self.pad);
        Ok(window.pad_end(self.pad_end.as_ref().unwrap_or(&self.pad)))
    }
}

fn columns(text: &str) -> Result<Columns, String> {
    one_of(text, &[("neb", Columns::Neb), ("eb", Columns::Eb), ("be", Columns::Be)])
}

impl ColumnsArgs {
    /// The window, the image and the columns. The image may be the `file` of that number.
    pub fn tensors(
        &self,
        given: &Given<'_>,
        file: usize,
    ) -> Outcome<(Window, TensorDesc, TensorDesc)> {
        let window = self.window.window(None)?.columns(self.columns);
        let image = given.shape("--image", self.window.image.as_deref(), file)?;
        let columns = TensorDesc::new(given.dtype, window.columns_shape(image)?)?;
        Ok((window, given.laid_out(image)?, columns))
    }
}

impl Draw<'_> {
    /// Gives the image and the window, and returns the strides.
    pub fn window(&mut self, channels: usize) -> Vec<usize> {
        let rank = self.rng.pick(&[1, 2, 2, 2, 2, 3]);
        let sizes = (0..rank).map(|_| self.length(0.55 / rank as f64)).collect::<Vec<_>>();
        let images = 1 + self.rng.below((self.size / 4.0) as usize);
        let filter = self.each(rank, |draw| draw.favoured("taps", &[1, 2, 3, 3, 4, 5, 7]));
        let stride = self.each(rank, |draw| draw.favoured("stride", &[1, 1, 2, 3]));
        let dilation = self.each(rank, |draw| draw.rng.pick(&[1, 1, 1, 1, 1, 2, 3]));
        let [any, end] = [(); 2].map(|()| self.each(rank, |draw| draw.rng.below(4)));
        let same: Vec<_> = filter.iter().map(|taps| taps / 2).collect();
        let pad = if self.rng.one_in(3) { any } else { same };
        self.option("image", joined(&[&[images, channels], &sizes[..]].concat()));
        for (name, value) in
            [("filter", &filter), ("stride", &stride), ("dilation", &dilation), ("pad", &pad)]
        {
            self.option(name, joined(value));
        }
        self.sometimes(5, "pad-end", joined(&end));
        self.sometimes(2, "layout", "nhwc");
        stride
    }

    /// Gives the [`ColumnsArgs`] of `command`.
    pub fn columns(&mut self, command: &str) {
        self.word(command);
        let (channels, order) = (self.length(0.25), self.rng.pick(&["neb", "eb", "be"]));
        self.window(channels);
        self.option("columns", order);
    }
}
