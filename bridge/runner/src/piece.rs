//! What a reader gets from a command's log.

use bridge_wire::command::Exit;
use bridge_wire::frame::{Frame, Stream};
use bytes::Bytes;

/// A [`Frame`] that owns its bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    Position(u64),
    Output(Stream, Bytes),
    Checkpoint,
    StdoutEnd,
    Exit(Exit),
}

impl Piece {
    pub fn as_frame(&self) -> Frame<'_> {
        match self {
            Self::Position(offset) => Frame::Position(*offset),
            Self::Output(stream, bytes) => Frame::Output(*stream, bytes),
            Self::Checkpoint => Frame::Checkpoint,
            Self::StdoutEnd => Frame::StdoutEnd,
            Self::Exit(exit) => Frame::Exit(exit.clone()),
        }
    }
}
