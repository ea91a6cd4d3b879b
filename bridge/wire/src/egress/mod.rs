//! Which hosts a sandbox may reach, and which secrets are put into its requests on the way.

mod bounds;
mod certificates;
mod decision;
mod entries;
pub mod gateway;
mod git;
mod groups;
mod host;
mod messages;
mod pattern;
mod policy;
mod secrets;

pub use bounds::{are_alike, first_beyond};
pub use certificates::join_certificates;
pub use decision::{decide, private_refusal};
pub use entries::{parse_hosts, parse_protected, suggest};
pub use git::{GIT_SETTINGS, git_settings};
pub use groups::group_names;
pub use host::{address_of, canonical_host, is_local_network, is_loopback, is_private};
pub use messages::*;
pub use pattern::HostPattern;
pub use policy::Egress;
pub use secrets::{
    PLACEHOLDER_MARK, SECRETS_HEADER, Secret, check_secrets, decode_secrets, encode_secrets,
    placeholder,
};
