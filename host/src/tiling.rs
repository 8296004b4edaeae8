//! Asking for a tiling.

use std::fmt;
use std::str::FromStr;

use tilekit_kernels::grid::matrix;

use crate::{Arch, Error, Instance, Result};

/// Which instances a plan may choose from: one by name, or those with certain parameters.
///
/// As text it is a name, or parameters such as `tile=128x128,slice=8x8,vector=1`. Parameters that
/// are left out take the best built match.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tiling {
    name: Option<String>,
    parameters: Vec<(String, Vec<usize>)>,
}

impl Tiling {
    /// Allows every instance.
    pub fn new() -> Self {
        Self::default()
    }

    /// Allows one instance.
    pub fn of(instance: &Instance) -> Self {
        Self { name: Some(instance.name().into()), ..Self::default() }
    }

    /// Also asks that `parameter` has `value`.
    #[must_use]
    pub fn with(mut self, parameter: &str, value: impl AsRef<[usize]>) -> Self {
        self.parameters.retain(|(name, _)| name != parameter);
        self.parameters.push((parameter.into(), value.as_ref().into()));
        self
    }

    pub(crate) fn allows(&self, instance: &Instance) -> bool {
        self.name.as_ref().is_none_or(|name| name == instance.name())
            && self.parameters.iter().all(|asked| instance.parameters.contains(asked))
    }

    /// Whether a plan for `arch` considers `instance`. One that is asked for by name gets to say
    /// that it is for another architecture.
    pub(crate) fn reaches(&self, instance: &Instance, arch: Arch) -> bool {
        instance.is_built_for(arch) || self.name.as_deref() == Some(instance.name())
    }

    /// The error for a tiling that allows none of `built`.
    pub(crate) fn not_built(&self, built: &[&Instance]) -> Error {
        let has_parameters = |instance: &&Instance| {
            self.parameters.iter().all(|(name, value)| {
                instance.parameters.iter().any(|own| own.0 == *name && own.1.len() == value.len())
            })
        };
        let alike: Vec<_> = built.iter().copied().filter(has_parameters).collect();
        let nearest = alike.iter().min_by(|a, b| self.distance(a).total_cmp(&self.distance(b)));
        let line = nearest.filter(|_| self.name.is_none()).map(|model| self.line(model));
        let listed = if alike.is_empty() { built } else { &alike };
        let built = listed.iter().map(|instance| instance.name().into()).collect();
        Error::TilingNotBuilt { tiling: self.to_string(), built, line }
    }

    fn get(&self, parameter: &str) -> Option<&[usize]> {
        self.parameters.iter().find(|(name, _)| name == parameter).map(|(_, value)| &value[..])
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

impl FromStr for Tiling {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refuse = |text: &str, expected: &str| Error::Parse {
            text: text.into(),
            expected: expected.into(),
        };
        let lower = text.trim().to_ascii_lowercase();
        if lower.is_empty() {
            return Err(refuse(text, "a tiling: give a name, or parameters such as tile=128x128"));
        } else if !lower.contains('=') {
            return Ok(Self { name: Some(lower), ..Self::default() });
        }
        lower.split(',').try_fold(Self::new(), |tiling, part| {
            let malformed = || refuse(part, "a tiling parameter such as tile=128x128 or vector=4");
            let (name, value) = part.split_once('=').ok_or_else(malformed)?;
            let name = name.trim().replace('-', "_");
            let value: Result<Vec<_>, _> = value.split('x').map(|n| n.trim().parse()).collect();
            if tiling.parameters.iter().any(|(earlier, _)| *earlier == name) {
                return Err(refuse(text, &format!("a tiling: it gives {name} twice")));
            }
            Ok(tiling.with(&name, value.map_err(|_| malformed())?))
        })
    }
}

impl fmt::Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameter = |(name, value): &(String, Vec<usize>)| {
            format!("{name}={}", value.iter().map(usize::to_string).collect::<Vec<_>>().join("x"))
        };
        let parts = self.name.iter().cloned().chain(self.parameters.iter().map(parameter));
        f.pad(&parts.collect::<Vec<_>>().join(","))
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
