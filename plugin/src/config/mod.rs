//! An environment's config: its keys, their types, its JSON Schema and its validation.

mod bridge_url;
mod schema;
mod settings;
mod validate;
mod values;

pub use bridge_url::BridgeUrl;
pub use schema::{config_keys, config_schema};
pub use settings::Config;
pub use validate::{Finding, Validation, validate};
pub use values::{
    AbsolutePath, Flag, InstanceType, Millis, Secret, SessionStrategy, SleepAfter, Text,
};
