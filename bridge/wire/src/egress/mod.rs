//! Which hosts a sandbox may reach, and which secrets are put into its requests on the way.

mod messages;

pub use messages::*;
