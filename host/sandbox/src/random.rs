//! Tokens and names that nobody can guess.

use host_runtime::{Error, Result};

/// 256 random bits. It must not look like a UUID, which the host would take for a secret's id.
pub fn token() -> Result<String> {
    hex::<32>()
}

pub fn hex<const N: usize>() -> Result<String> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| {
        Error::other("no_randomness", format!("the system gave no random bytes: {error}"))
    })?;
    Ok(bridge_wire::ids::hex(&bytes))
}
