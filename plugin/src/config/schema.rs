//! The config's JSON Schema, from which the host draws its form.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Map, Value, json};

use super::keeping;
use super::settings::{Config, REQUIRED};

/// The keys that mean something only for a bridge that someone has deployed.
const FOR_ANOTHER_MACHINE: [&str; 6] = [
    "bridgeBaseUrl",
    "bridgeAuthToken",
    "accessClientId",
    "accessClientSecret",
    "instanceType",
    "previewHostname",
];

/// All of the config's keys, those of the form in its order.
pub fn config_keys() -> Vec<String> {
    all_properties().keys().cloned().collect()
}

/// Each key as it is saved, since reading takes more forms than the host should offer. The host
/// follows no `$ref` and knows no format but its own, so everything is inline and plain.
fn all_properties() -> Map<String, Value> {
    let settings = SchemaSettings::draft07()
        .for_serialize()
        .with(|settings| settings.inline_subschemas = true)
        .with_transform(RecursiveTransform(drop_foreign_format));
    let schema = settings.into_generator().into_root_schema_for::<Config>();
    schema.as_value()["properties"].as_object().cloned().unwrap_or_default()
}

pub fn config_schema() -> Value {
    let required = REQUIRED.map(|(key, ..)| key);
    let mut properties = all_properties();
    properties.retain(|key, _| !keeping::REPLACED.contains(&key.as_str()));
    for (key, property) in &mut properties {
        let Some(property) = property.as_object_mut() else { continue };
        if !required.contains(&key.as_str()) {
            property.insert("x-paperclip-advanced".into(), true.into());
        }
        // The host is known under two names, and reads the hints that carry its own.
        let hints = property.iter().filter_map(|(name, value)| {
            Some((format!("x-evermore-{}", name.strip_prefix("x-paperclip-")?), value.clone()))
        });
        property.extend(hints.collect::<Vec<_>>());
    }
    json!({ "type": "object", "properties": properties, "required": required })
}

/// The schema of the provider whose bridge the worker starts, and so needs no telling where it is.
pub fn this_machine_schema() -> Value {
    let mut properties = config_schema()["properties"].as_object().cloned().unwrap_or_default();
    properties.retain(|key, property| {
        !FOR_ANOTHER_MACHINE.contains(&key.as_str())
            && property["x-paperclip-group"] != "Compatibility"
    });
    json!({ "type": "object", "properties": properties })
}

fn drop_foreign_format(schema: &mut Schema) {
    let schema = schema.ensure_object();
    schema.retain(|name, value| name != "format" || value == "secret-ref" || value == "textarea");
}
