//! The config's JSON Schema, from which the host draws its form.

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::keeping;
use super::settings::Config;

/// All of the config's keys, those of the form in its order.
pub fn config_keys() -> Vec<String> {
    whole_schema()["properties"]
        .as_object()
        .into_iter()
        .flat_map(|all| all.keys().cloned())
        .collect()
}

fn whole_schema() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<Config>().to_value()
}

/// The host follows no `$ref` and knows no format but its own, so everything is inline and plain.
pub fn config_schema() -> Value {
    let schema = whole_schema();
    let mut properties = schema["properties"].clone();
    let required = &schema["required"];
    if let Some(properties) = properties.as_object_mut() {
        properties.retain(|key, _| !keeping::REPLACED.contains(&key.as_str()));
    }
    for (key, property) in properties.as_object_mut().into_iter().flatten() {
        let Some(property) = property.as_object_mut() else { continue };
        drop_foreign_format(property);
        if let Some(Value::Object(items)) = property.get_mut("items") {
            drop_foreign_format(items);
        }
        if !required.as_array().is_some_and(|required| required.iter().any(|name| name == key)) {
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

fn drop_foreign_format(schema: &mut Map<String, Value>) {
    schema.retain(|name, value| name != "format" || value == "secret-ref" || value == "textarea");
}
