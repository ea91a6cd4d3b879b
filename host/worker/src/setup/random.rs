//! Names that nobody can guess.

use host_sandbox::{Error, ErrorKind, Result};

pub fn hex<const N: usize>() -> Result<String> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::new(ErrorKind::Other, "no_randomness", error.to_string()))?;
    Ok(bridge_wire::ids::hex(&bytes))
}
