//! A file's bytes in a stream, for every kind of transfer. The receiver offers sums of the chunks
//! that it has. The sender then spells the file out in pieces: data, holes, and runs of those chunks.

mod bases;
mod extents;
mod partials;
mod piece;
mod receive;
mod send;
mod signature;

pub(crate) use bases::Bases;
pub use extents::copy_sparse;
pub(crate) use extents::{Span, hash_file, shrank};
pub(crate) use partials::Partials;
pub(crate) use piece::is_large;
pub(crate) use receive::{Arrival, Received, receive_content};
pub(crate) use send::send_content;
pub(crate) use signature::Signatures;
