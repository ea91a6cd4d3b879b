//! Runs on the host's Runner, whose daemon runs the agent in the sandbox and is dialled by the host.

mod adoption;
mod daemon;
mod launch;
mod monitor;

pub use self::adoption::Settled;
pub use self::monitor::Watch;
