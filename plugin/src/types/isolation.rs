//! Between WIT's `isolation` and the bridge's.

use bridge_wire::lease::Isolation;

use crate::wit::types;

impl From<types::Isolation> for Isolation {
    fn from(isolation: types::Isolation) -> Self {
        match isolation {
            types::Isolation::Container => Self::Container,
            types::Isolation::Bubblewrap => Self::Bubblewrap,
            types::Isolation::Landlock => Self::Landlock,
            types::Isolation::None => Self::None,
        }
    }
}

impl From<Isolation> for types::Isolation {
    fn from(isolation: Isolation) -> Self {
        match isolation {
            Isolation::Container => Self::Container,
            Isolation::Bubblewrap => Self::Bubblewrap,
            Isolation::Landlock => Self::Landlock,
            Isolation::None => Self::None,
        }
    }
}
