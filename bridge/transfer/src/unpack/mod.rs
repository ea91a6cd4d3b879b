//! Writes the sender's entries into a target. The sender is not trusted: it gives one name at a
//! time, and each is used relative to an open folder, without following links.

mod folders;
mod leaves;
mod unpacker;

pub(crate) use unpacker::{Intake, unpack};
