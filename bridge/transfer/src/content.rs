//! A file's bytes in a stream: their number, and then the bytes themselves.

use std::io::{ErrorKind, Read, Write};
use std::path::Path;

use crate::error::{Error, Result};
use crate::stream::{Input, Output};
use crate::trail::Allowance;

pub(crate) fn shrank(path: &Path) -> Error {
    Error::new(
        format_args!("{} shrank while it was being read", path.display()),
        "stop what writes to it, or exclude it, then try again",
    )
}

/// Sends `size` bytes, and shows each piece to `sent`. So a file that grows meanwhile, such as a
/// log, is sent as far as it went when it was opened.
pub(crate) fn send_content(
    output: &mut Output,
    mut file: impl Read,
    size: u64,
    path: &Path,
    mut sent: impl FnMut(&[u8]),
) -> Result<()> {
    output.number(size)?;
    let mut left = size;
    while left > 0 {
        let space = output.space();
        let most = left.min(space.len() as u64) as usize;
        let count = match file.read(&mut space[..most]) {
            Ok(0) => return Err(shrank(path)),
            Err(cause) if cause.kind() == ErrorKind::Interrupted => continue,
            other => other.map_err(|cause| Error::file("read", path, cause))?,
        };
        sent(&space[..count]);
        output.advance(count)?;
        left -= count as u64;
    }
    Ok(())
}

/// Writes what [`send_content`] sent, shows each piece to `received`, and gives the size.
pub(crate) fn receive_content(
    input: &mut Input,
    mut file: impl Write,
    bytes: &mut Allowance,
    path: &Path,
    mut received: impl FnMut(&[u8]),
) -> Result<u64> {
    let size = input.number()?;
    bytes.take(size)?;
    let mut left = size;
    while left > 0 {
        let piece = input.some(left)?;
        file.write_all(piece).map_err(|cause| Error::file("write", path, cause))?;
        received(piece);
        left -= piece.len() as u64;
    }
    Ok(size)
}
