//! A recorder, the logs that a bridge would keep of its steps, and the reading of those.
#![cfg(target_os = "linux")]

mod desk;
mod hostile;
mod random;
mod steps;
mod tracked;
