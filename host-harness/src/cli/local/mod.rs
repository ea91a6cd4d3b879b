//! The bridge on this machine, in this process or in the background.

pub mod background;
pub mod image;
pub mod log;
pub mod start;
