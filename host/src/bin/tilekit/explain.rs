//! `tilekit explain`.

use std::path::PathBuf;

use tilekit::Device;

use super::atomic_write;
use super::case::Job;
use super::failure::{Failure, Outcome};
use super::options::Options;
use super::registry::Case;
use super::report::print;

/// `svg` says whether a picture is wanted, and in which file.
pub fn show(
    device: &Device,
    (case, title): (&Case, &str),
    options: &Options,
    svg: Option<Option<PathBuf>>,
) -> Outcome<()> {
    let explanation = Job::new(case, options)?.explain(device, options.tiling())?;
    match svg {
        Some(None) => return print(explanation.svg(title)),
        Some(Some(path)) => atomic_write::replace(&path, &[explanation.svg(title).as_bytes()])
            .map_err(|error| Failure::from(error).at(path.display()))?,
        None => {}
    }
    if options.json { print(explanation.json(title)) } else { print(explanation) }
}
