//! Exact commands on bridges that damage output, run one command at a time and repeat nothing
//! safely.
//!
//! The bridge only ever runs short requests to a Perl program, which is sent with each. One starts
//! the command under a supervisor that spools its output. The others read that spool by offset, add
//! stdin and pass on controls, and all of those may be repeated.

mod answer;
mod carrier;
mod execute;
mod execution;
mod follow;
mod input;
pub mod reply;
mod request;
mod sandbox;

pub use carrier::{Carrier, Piece, Pieces, TIDY_UP};
pub use request::Request;
pub use sandbox::{Proof, Sandbox};
