//! Images as plain files, for other loaders.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;
use tilekit_kernels::arch::Arch;

use crate::store::{Store, file_name};
use crate::{Builder, Entry};

/// Writes each chosen image for `arch` to `folder`, and `manifest.json` beside them.
pub fn export(builder: &Builder, arch: Arch, folder: &Path) -> Result<()> {
    let mut chosen = builder.chosen()?;
    chosen.retain(|entry| entry.archs.contains(&arch));
    let open = |(own, _)| Store::open(&builder.images.join(own));
    let stores: Vec<_> = builder.folders().map(open).collect::<Result<_>>()?;
    fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
    let write = |entry: &&Entry| {
        let Entry { name, kernel, types, tiling, threads, cluster, shared_bytes, .. } = entry;
        let image = stores.iter().find_map(|store| store.get(arch, name));
        let image = image.with_context(|| format!("{name} has no image for {arch}"))?;
        let file = folder.join(file_name(arch, name));
        fs::write(&file, &image.code).with_context(|| file.display().to_string())?;
        Ok(json!({
            "entry": name,
            "file": file_name(arch, name),
            "kernel": kernel,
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
        "instances": chosen.iter().map(write).collect::<Result<Vec<_>>>()?,
    });
    Ok(fs::write(folder.join("manifest.json"), format!("{manifest:#}\n"))?)
}
