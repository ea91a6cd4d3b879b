//! An environment's config: its keys, their types, its JSON Schema and its validation.

mod agent_versions;
mod bridge_url;
mod choices;
mod dollars;
mod keeping;
mod lists;
mod narrowing;
mod preview_hostname;
mod rules;
mod schema;
mod settings;
mod size;
mod starting_point;
mod unknown_keys;
mod validate;
mod values;

pub use bridge_url::BridgeUrl;
pub use narrowing::hosts_in;
pub use schema::{config_schema, this_machine_schema};
pub use settings::Config;
pub use starting_point::Snapshot;
pub use validate::validate;
pub use values::{AbsolutePath, Flag};
