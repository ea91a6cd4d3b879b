//! What stands between a sandbox and the bridge's machine.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub enum Isolation {
    Container,
    Bubblewrap,
    Landlock,
    None,
}

impl Isolation {
    /// What follows "commands are".
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Container => "confined in a container",
            Self::Bubblewrap => "confined by bubblewrap and seccomp",
            Self::Landlock => "confined by Landlock and seccomp",
            Self::None => "not confined",
        }
    }

    /// Whether a sandbox has a `/` and a network of its own, and is not a folder of the machine.
    pub fn has_namespaces(self) -> bool {
        matches!(self, Self::Container | Self::Bubblewrap)
    }
}
