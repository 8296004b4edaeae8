//! What to say of a tiling that is not built: the nearest that are, and the catalog line to add.

use std::cmp::Reverse;

use tilekit_kernels::grid::matrix;

use crate::base::{Error, Result};
use crate::runtime::{Instance, Tiling};

impl Tiling {
    /// Those of `instances` that it allows. If there are none, the error says how to build one.
    pub fn select<'a>(&self, instances: &[&'a Instance]) -> Result<Vec<&'a Instance>> {
        let allowed: Vec<_> = instances.iter().copied().filter(|one| self.allows(one)).collect();
        if allowed.is_empty() { Err(self.not_built(instances)) } else { Ok(allowed) }
    }

    /// The error for a tiling that allows none of `built`.
    pub(super) fn not_built(&self, built: &[&Instance]) -> Error {
        let has_parameters = |instance: &&Instance| {
            self.parameters.iter().all(|(name, value)| {
                instance.parameters.iter().any(|own| own.0 == *name && own.1.len() == value.len())
            })
        };
        let alike: Vec<_> = built.iter().copied().filter(has_parameters).collect();
        let nearest = alike.iter().min_by(|a, b| self.distance(a).total_cmp(&self.distance(b)));
        let line = nearest.filter(|_| self.name.is_none()).map(|model| self.line(model));
        let listed = if alike.is_empty() { built } else { &alike };
        let mut built: Vec<String> = listed.iter().map(|instance| instance.name().into()).collect();
        // The longest common prefix first, since the message lists only a few.
        let asked = self.name.as_deref().unwrap_or_default().bytes();
        built.sort_by_key(|own| {
            Reverse(own.bytes().zip(asked.clone()).take_while(|(a, b)| a == b).count())
        });
        Error::TilingNotBuilt { tiling: self.to_string(), built, line }
    }

    /// The doublings between these parameters and those of `instance`.
    fn distance(&self, instance: &Instance) -> f64 {
        let pairs = (instance.parameters.iter())
            .flat_map(|(name, own)| self.get(name).unwrap_or_default().iter().zip(own));
        pairs.map(|(&asked, &own)| ((asked as f64 + 1.0) / (own as f64 + 1.0)).log2().abs()).sum()
    }

    /// With all that a blockwise copy needs: its tile is its slice times its cluster of threads.
    fn as_blockwise_copy(&self) -> Self {
        let default = matrix::Tiling::DEFAULT;
        let zip = |a: &[usize], b: &[usize], f: fn(usize, usize) -> usize| -> Vec<_> {
            a.iter().zip(b).map(|(&a, &b)| f(a, b)).collect()
        };
        let divide = |a: usize, b: usize| a / b.max(1);
        let cluster = match (self.get("cluster"), self.get("tile"), self.get("slice")) {
            (Some(cluster), ..) => cluster.into(),
            (None, Some(tile), Some(slice)) => zip(tile, slice, divide),
            (None, tile, _) => {
                let threads = self.get("threads").map_or(default.threads, |threads| threads[0]);
                // The rows of threads divide those of the tile.
                let rows = tile.map_or(default.cluster[0], |tile| tile[0] | default.cluster[0]);
                let rows = 1 << rows.trailing_zeros();
                vec![rows, threads / rows]
            }
        };
        let whole = match (self.get("tile"), self.get("slice")) {
            (Some(tile), None) => self.clone().with("slice", zip(tile, &cluster, divide)),
            (None, slice) => {
                let tile = zip(slice.unwrap_or(&default.slice), &cluster, usize::saturating_mul);
                self.clone().with("tile", tile)
            }
            _ => self.clone(),
        };
        let threads = [cluster.iter().fold(1, |all: usize, &n| all.saturating_mul(n))];
        whole.with("cluster", cluster).with("threads", self.get("threads").unwrap_or(&threads))
    }

    /// The catalog line of `model`, with these parameters in place of its own.
    fn line(&self, model: &Instance) -> String {
        let whole = if model.tiling_as::<matrix::Tiling>().is_some() {
            self.as_blockwise_copy()
        } else {
            let is_kept = |(name, _): &&(String, _)| {
                model.line.fields.contains(&name.as_str()) && self.get(name).is_none()
            };
            let kept = model.parameters.iter().filter(is_kept);
            kept.fold(self.clone(), |whole, (name, value)| whole.with(name, value))
        };
        let field = |(name, value): &(String, Vec<usize>)| match value.as_slice() {
            [number] => format!("{name}: {number}"),
            list => format!("{name}: {list:?}"),
        };
        let fields: Vec<_> = whole.parameters.iter().map(field).collect();
        format!("{}::<{}> {{ {} }}", model.kernel(), model.types().join(", "), fields.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::process::Command;

    use super::*;

    #[test]
    fn the_line_that_is_suggested_for_any_parameter_of_any_kernel_compiles() {
        let mut lines = BTreeSet::new();
        for model in crate::instances() {
            for (name, value) in &model.parameters {
                lines.insert(Tiling::new().with(name, value).line(model));
            }
        }
        let folder = tempfile::tempdir().unwrap();
        let compile = |name: &str, file: &std::path::Path, more: &[&str]| {
            let mut rustc = Command::new("rustc");
            rustc.args(["--edition=2024", "--crate-type=rlib", "--emit=metadata", "-L", "."]);
            let output =
                rustc.args(["--crate-name", name]).arg(file).args(more).current_dir(&folder);
            let output = output.output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        };
        let layers =
            <tilekit_kernels::catalog::Catalog as tilekit_kernels::instance::Catalog>::FOLDER;
        compile("tilekit_kernels", &std::path::Path::new(layers).join("src/lib.rs"), &[]);
        let instance = |(nth, line)| format!("tilekit_kernels::instance!(line{nth} = {line});\n");
        let source: String = lines.iter().enumerate().map(instance).collect();
        std::fs::write(folder.path().join("lines.rs"), source).unwrap();
        compile("lines", "lines.rs".as_ref(), &["--extern", "tilekit_kernels", "-Awarnings"]);
    }
}
