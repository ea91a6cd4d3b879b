//! The names of leases and commands, checked so that each is safe in a URL and as a file name.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// A name that breaks its rule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidId(String);

macro_rules! checked_id {
    ($(#[$doc:meta])* $name:ident, $what:literal, $rule:literal, $check:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        #[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidId;

            fn try_from(text: String) -> Result<Self, InvalidId> {
                let check: fn(&str) -> bool = $check;
                if check(&text) {
                    return Ok(Self(text));
                }
                let shown: String = text.chars().take(80).collect();
                Err(InvalidId(format!("{shown:?} is not a {}: it must be {}", $what, $rule)))
            }
        }

        impl FromStr for $name {
            type Err = InvalidId;

            fn from_str(text: &str) -> Result<Self, InvalidId> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

checked_id!(
    /// Names a lease. A reusable id outlives its sandboxes, which a [`Generation`] tells apart.
    LeaseId,
    "lease id",
    "1 to 63 letters, digits, `-` or `_`, starting with a letter or digit",
    |text| is_word(text, MAX_LEASE_ID) && text.starts_with(|c: char| c.is_ascii_alphanumeric())
);

checked_id!(
    /// Names one sandbox in the life of a lease id.
    Generation,
    "generation",
    "32 lower-case hex digits",
    |text| text.len() == 32 && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
);

checked_id!(
    /// Names a command within one generation of a lease.
    CommandId,
    "command id",
    "1 to 64 letters, digits, `-` or `_`",
    |text| is_word(text, 64)
);

checked_id!(
    /// Names a snapshot within its company.
    SnapshotName,
    "snapshot name",
    "1 to 63 letters, digits, `.`, `-` or `_`, starting with a letter or digit",
    |text| is_word(&text.replace('.', "-"), 63)
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
);

/// One generation of a lease.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct LeaseRef {
    pub id: LeaseId,
    pub generation: Generation,
}

/// Cloudflare's limit on a sandbox's name.
const MAX_LEASE_ID: usize = 63;

fn is_word(text: &str, max: usize) -> bool {
    (1..=max).contains(&text.len()) && text.chars().all(is_word_char)
}

fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '-' || c == '_'
}

/// The name of one of `count` forks. One alone has the name itself.
pub fn numbered(name: &str, number: u32, count: u32) -> String {
    if count == 1 { name.into() } else { format!("{name}-{number}") }
}

/// Lower-case hex digits, two for each byte.
pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}

impl Generation {
    pub fn from_random(bytes: [u8; 16]) -> Self {
        Self(hex(&bytes))
    }

    /// The same one for the same parts, which nobody can tell who lacks one of them.
    pub fn derived(parts: &[&str]) -> Self {
        Self(hex(&digest_of(parts)[..16]))
    }
}

/// No two lists of parts have the same one, wherever they are cut.
pub fn digest_of(parts: &[&str]) -> [u8; 32] {
    let mut digest = Sha256::new();
    for part in parts {
        digest.update((part.len() as u64).to_be_bytes());
        digest.update(part);
    }
    digest.finalize().into()
}

impl CommandId {
    pub fn from_random(bytes: [u8; 12]) -> Self {
        Self(hex(&bytes))
    }
}

impl LeaseId {
    /// The id of a lease that lasts for one run.
    pub fn for_run(run_id: &str, random: [u8; 4], normalize: bool) -> Self {
        Self::derive(&format!("pc-{run_id}-{}", hex(&random)), &[], normalize)
    }

    /// The id of the lease that an environment reuses, for one workspace and agent where given.
    pub fn reusable(
        environment: &str,
        workspace: Option<&str>,
        agent: Option<&str>,
        normalize: bool,
    ) -> Self {
        let narrowed = [workspace.unwrap_or_default(), agent.unwrap_or_default()];
        let extra = if narrowed == ["", ""] { &[][..] } else { &narrowed };
        Self::derive(&format!("pc-env-{environment}"), extra, normalize)
    }

    /// `name` itself where it is a valid id and says everything; otherwise as much of it as fits,
    /// `--`, and a hash. A name with `--` in it is always hashed, so the two forms never meet.
    fn derive(name: &str, extra: &[&str], normalize: bool) -> Self {
        let clean = |c: char| match c {
            '_' if normalize => '-',
            c if !is_word_char(c) => '-',
            c if normalize => c.to_ascii_lowercase(),
            c => c,
        };
        let mut id: String = name.chars().map(clean).collect();
        if id == name && id.len() <= MAX_LEASE_ID && extra.is_empty() && !id.contains("--") {
            return Self(id);
        }
        let mut hash = Sha256::new();
        for part in [name].iter().chain(extra) {
            hash.update(format!("{}:{part}", part.len()));
        }
        let suffix = format!("--{}", hex(&hash.finalize()[..8]));
        id.truncate(MAX_LEASE_ID - suffix.len());
        Self(format!("{}{suffix}", id.trim_end_matches('-')))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    const UUID: &str = "0f8fad5b-d9cb-469f-a165-70867728950e";

    #[test]
    fn ids_for_uuids_are_those_of_the_0_1_bridge() {
        assert_eq!(LeaseId::reusable(UUID, None, None, true).as_str(), format!("pc-env-{UUID}"));
        assert_eq!(
            LeaseId::for_run(UUID, [0, 1, 0xab, 0xff], true).as_str(),
            format!("pc-{UUID}-0001abff")
        );
    }

    #[test]
    fn unlike_environments_workspaces_and_agents_get_unlike_valid_ids() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut word = || {
            let stem = if rng.bool() { "x".repeat(70) } else { String::new() };
            let alphabet = ['a', 'A', '-', '_', '/', 'é', '环', ':', '1'];
            (0..rng.usize(1..4)).fold(stem, |word, _| format!("{word}{}", alphabet[rng.usize(..9)]))
        };
        let mut seen = HashMap::new();
        for round in 0..20_000 {
            let key = (word(), (round % 3 == 0).then(&mut word), (round % 5 == 0).then(&mut word));
            let id = LeaseId::reusable(&key.0, key.1.as_deref(), key.2.as_deref(), round % 2 == 0);
            assert_eq!(id.as_str().parse(), Ok(id.clone()));
            assert_eq!(seen.entry(id).or_insert(key.clone()), &key);
        }
    }

    #[test]
    fn a_name_that_copies_a_hashed_id_does_not_get_it() {
        let hashed = LeaseId::reusable("Prod", None, None, true);
        let copy = hashed.as_str().trim_start_matches("pc-env-");
        assert_ne!(LeaseId::reusable(copy, None, None, true), hashed);
    }

    #[test]
    fn ids_that_could_leave_a_folder_or_a_route_are_refused() {
        for bad in ["", "..", "../x", "a/b", "a b", "a%2f", "-a", "é", &"a".repeat(64)] {
            assert!(bad.parse::<LeaseId>().is_err(), "{bad}");
        }
    }
}
