//! x
mod daemon;
