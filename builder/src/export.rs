//! Images as plain files, for other loaders.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;
use tilekit_kernels::arch::Arch;

use crate::Entry;
use crate::store::Store;

/// Writes the stored image of each of `entries` to `folder`, and `manifest.json` beside them.
pub fn export(store: &Store, arch: Arch, entries: &[&Entry], folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let write = |entry: &&Entry| {
        let Entry { name, family, types, tiling, threads, cluster, shared_bytes, .. } = entry;
        let image = store.get(name).with_context(|| format!("{name} has no image for {arch}"))?;
        fs::write(folder.join(store.file(name)), &image.code)?;
        Ok(json!({
            "entry": name,
            "file": store.file(name),
            "kernel": family,
            "types": types,
            "tiling": tiling,
            "block": [threads, 1, 1],
            "cluster": cluster,
            "shared_bytes": shared_bytes,
            "registers": image.registers,
            "arguments": [{
                "kind": "by_value",
                "offset": 0,
                "bytes": entry.args_bytes,
                "alignment": entry.args_alignment,
                "type": entry.args_type,
            }],
        }))
    };
    let manifest = json!({
        "format": 1,
        "arch": arch.name(),
        "target": arch.processor(),
        "lanes": arch.lanes(),
        "instances": entries.iter().map(write).collect::<Result<Vec<_>>>()?,
    });
    Ok(fs::write(folder.join("manifest.json"), format!("{manifest:#}\n"))?)
}
