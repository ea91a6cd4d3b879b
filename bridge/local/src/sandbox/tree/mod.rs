//! Work on the files that a sandbox has written, which may have any depth, modes and links.

pub mod access;
mod attributes;
pub mod copy;
mod file;
