//! One direction of a transfer: a greeting, then compressed and checksummed blocks of values.

mod block;
mod input;
mod output;

pub(crate) use block::{BLOCK, version};
pub(crate) use input::Input;
pub(crate) use output::Output;
