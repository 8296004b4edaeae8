//! Files that appear under their names whole, or not at all.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

/// A file beside `path`, with a new file's usual permissions, that goes away unless it is kept.
pub fn beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().unwrap_or(Path::new(""));
    tempfile::Builder::new().make_in(folder, |path| File::create_new(path))
}

/// Makes `parts` the contents of `path`.
pub fn replace(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let mut draft = beside(path)?;
    parts.iter().try_for_each(|part| draft.write_all(part))?;
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(|error| error.error)
}
