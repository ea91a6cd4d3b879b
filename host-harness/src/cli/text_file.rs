//! Reading a small text file as editors save it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};

use super::print::refusal;

const MAX_BYTES: u64 = 1 << 20;

/// The text of `path`, or of stdin for `-`. `what` names the kind of file in an error.
pub fn read(path: &Path, what: &str) -> Result<String> {
    let mut bytes = Vec::new();
    let source: io::Result<Box<dyn Read>> = if path == Path::new("-") {
        Ok(Box::new(io::stdin()))
    } else {
        File::open(path).map(|file| Box::new(file) as _)
    };
    let path = path.display();
    source
        .and_then(|source| source.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("the {what} {path} can't be read"))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(refusal(
            format!("{path} is over 1 MiB, too large for a {what}"),
            "check that it is the file that you mean",
        ));
    }
    // This goes by a byte order mark where there is one, as in the UTF-16 that PowerShell writes.
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed || text.contains('\0') {
        return Err(refusal(format!("{path} is not UTF-8 text"), "save it as UTF-8"));
    }
    Ok(text.into_owned())
}
