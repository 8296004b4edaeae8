//! Asking for a tiling.

use std::fmt;
use std::str::FromStr;

use crate::base::{Arch, Error, Result};
use crate::runtime::Instance;

/// Which instances a plan may choose from: one by name, or those with certain parameters.
///
/// As text it is a name, or parameters such as `tile=128x128,slice=8x8,vector=1`. Parameters that
/// are left out take the best built match.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tiling {
    pub(crate) name: Option<String>,
    pub(crate) parameters: Vec<(String, Vec<usize>)>,
}

impl Tiling {
    /// Allows every instance.
    pub const fn new() -> Self {
        Self { name: None, parameters: Vec::new() }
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

    /// The value that it asks of `parameter`.
    pub fn get(&self, parameter: &str) -> Option<&[usize]> {
        self.parameters.iter().find(|(name, _)| name == parameter).map(|(_, value)| &value[..])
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
