//! An SFTP server on two byte streams. It blocks, in a process of its own: the library's own
//! server needs an async runtime, which can't be started in a fork of another.

mod attributes;
mod extensions;
mod paths;
mod session;

use std::io::{self, ErrorKind, Read, Write};

use bytes::Bytes;
use russh_sftp::protocol::{Packet, StatusCode};

use self::extensions::MOST_PACKET_BYTES;
use self::session::Session;

/// Answers requests until `input` ends. Relative paths start in the working directory.
pub fn serve(mut input: impl Read, mut output: impl Write) -> io::Result<()> {
    let mut session = Session::default();
    while let Some(mut bytes) = read_packet(&mut input)? {
        let id =
            bytes.get(1..).and_then(<[u8]>::first_chunk).map_or(0, |id| u32::from_be_bytes(*id));
        let reply = match Packet::try_from(&mut bytes) {
            Ok(request) => session.answer(request).unwrap_or_else(|error| failure(id, &error)),
            Err(_) => Packet::error(id, StatusCode::BadMessage),
        };
        output.write_all(&Bytes::try_from(reply).map_err(io::Error::other)?)?;
    }
    Ok(())
}

fn read_packet(input: &mut impl Read) -> io::Result<Option<Bytes>> {
    let mut length = [0; 4];
    match input.read_exact(&mut length) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
        read => read?,
    }
    let length = u32::from_be_bytes(length);
    if length > MOST_PACKET_BYTES {
        let problem = format!("an SFTP packet may have {MOST_PACKET_BYTES} bytes, not {length}");
        return Err(io::Error::other(problem));
    }
    let mut bytes = vec![0; length as usize];
    input.read_exact(&mut bytes)?;
    Ok(Some(bytes.into()))
}

fn failure(id: u32, error: &io::Error) -> Packet {
    let code = match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => StatusCode::NoSuchFile,
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => StatusCode::PermissionDenied,
        ErrorKind::UnexpectedEof => StatusCode::Eof,
        ErrorKind::Unsupported => StatusCode::OpUnsupported,
        _ => StatusCode::Failure,
    };
    Packet::status(id, code, &error.to_string(), "en")
}
