//! Exceptions to the call table: moves a call to another class.

use mvx_abi::Class;
use mvx_abi::table::{Spec, TABLE};
use serde::{Deserialize, Serialize};

use super::Error;

/// A class that a call can be moved to. It decides under which policies the call waits for agreement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CallClass {
    /// Waits under `strict`.
    Input,
    /// Waits under `strict` and `safe`.
    Output,
    /// Always waits.
    Critical,
}

impl CallClass {
    pub(super) fn of(spec: &Spec) -> Option<Self> {
        [Self::Input, Self::Output, Self::Critical].into_iter().find(|class| class.in_table() == spec.class)
    }

    pub(super) fn in_table(self) -> Class {
        match self {
            Self::Input => Class::Input,
            Self::Output => Class::Output,
            Self::Critical => Class::Critical,
        }
    }
}

/// Moves every checked form of a call to another class.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Override {
    /// As `mvx syscalls` lists it.
    pub call: String,
    pub class: CallClass,
}

impl Override {
    /// The classes of the call's checked lines.
    pub(super) fn usual_classes(&self) -> impl Iterator<Item = CallClass> {
        TABLE.iter().filter(|spec| spec.name == self.call).filter_map(CallClass::of)
    }

    pub fn check(&self) -> Result<(), Error> {
        let problem = if !TABLE.iter().any(|spec| spec.name == self.call) {
            "there is no such call; `mvx syscalls` lists them"
        } else if self.usual_classes().next().is_none() {
            "it is local or refused, and only a checked call can change its class"
        } else {
            return Ok(());
        };
        Err(Error::options(format_args!("cannot override `{}`: {problem}", self.call)))
    }
}
