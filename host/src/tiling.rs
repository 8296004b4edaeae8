//! Asking for a tiling.

use std::fmt;
use std::str::FromStr;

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
        let line = alike.first().filter(|_| self.name.is_none()).map(|model| self.line(model));
        let listed = if alike.is_empty() { built } else { &alike };
        let built = listed.iter().map(|instance| instance.name().into()).collect();
        Error::TilingNotBuilt { tiling: self.to_string(), built, line }
    }

    /// The catalog line of these parameters, for the kernel and types of `model`.
    fn line(&self, model: &Instance) -> String {
        let mut whole = self.clone();
        // A blockwise copy's tile is its slice times its cluster, so one of them may be left out.
        if model.parameters.iter().any(|(name, _)| name == "cluster") {
            let get = |key| self.parameters.iter().find(|(name, _)| name == key).map(|p| &p.1);
            let zip = |a: &[usize], b: &[usize], f: fn(usize, usize) -> usize| -> Vec<_> {
                a.iter().zip(b).map(|(&a, &b)| f(a, b)).collect()
            };
            let divide = |a: usize, b: usize| a / b.max(1);
            let cluster = match (get("cluster"), get("tile"), get("slice")) {
                (Some(cluster), ..) => cluster.clone(),
                (None, Some(tile), Some(slice)) => zip(tile, slice, divide),
                _ => tilekit_kernels::grid::matrix::Tiling::DEFAULT.cluster.into(),
            };
            let threads = cluster.iter().fold(1, |all: usize, &n| all.saturating_mul(n));
            whole = match (get("tile"), get("slice")) {
                (Some(tile), None) => whole.with("slice", zip(tile, &cluster, divide)),
                (None, Some(slice)) => {
                    whole.with("tile", zip(slice, &cluster, usize::saturating_mul))
                }
                _ => whole,
            };
            whole = whole
                .with("cluster", cluster)
                .with("threads", get("threads").unwrap_or(&vec![threads]));
        }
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
