//! Files that appear under their names whole, or not at all.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{self, Path, PathBuf};

use atomic_write_file::AtomicWriteFile;

/// The file that `path` leads to through any symbolic links, which need not exist yet.
pub fn target(path: &Path) -> io::Result<PathBuf> {
    match fs::canonicalize(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let path = path::absolute(path)?;
            let (folder, name) = path.parent().zip(path.file_name()).ok_or(error)?;
            match fs::read_link(&path) {
                Ok(link) => target(&folder.join(link)),
                Err(_) => Ok(fs::canonicalize(folder)?.join(name)),
            }
        }
        found => found,
    }
}

/// What will replace the file at `path`, with its mode and owner. A FIFO or a device has none.
pub fn begin(path: &Path) -> io::Result<Option<AtomicWriteFile>> {
    match fs::metadata(path) {
        Ok(old) if old.is_dir() => return Err(ErrorKind::IsADirectory.into()),
        Ok(old) if old.permissions().readonly() => {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "it is read-only"));
        }
        Ok(old) if !old.is_file() => return Ok(None),
        // Renaming asks only for the right to write the folder.
        Ok(_) => drop(File::options().write(true).open(path)?),
        Err(_) => {}
    }
    AtomicWriteFile::open(target(path)?).map(Some)
}

/// Makes `parts` the contents of `path`.
pub fn replace(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let write = |mut file: &File| parts.iter().try_for_each(|part| file.write_all(part));
    match begin(path)? {
        Some(new) => write(new.as_file()).and_then(|()| new.commit()),
        None => write(&File::options().write(true).open(path)?),
    }
}
