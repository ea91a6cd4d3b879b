//! Runs on the host's Runner, whose daemon runs the agent in the sandbox and is dialled by the host.

mod adoption;
mod daemon;
mod late_work;
mod launch;
mod monitor;
