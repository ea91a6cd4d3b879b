//! The bridge on this machine, in this process or in the background.

pub mod background;
pub mod companies;
mod company_folders;
mod inherited;
pub mod log;
pub mod prepare;
pub mod settings;
pub mod start;
