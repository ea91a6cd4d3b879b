//! Reading a tool's arguments as they were meant. Models send `""` or `null` for what they leave
//! out, and put numbers and lists in quotes.

use rmcp::model::JsonObject;
use serde_json::{Value, json};

/// What can't be brought into line with the tool's schema stays as it is, to be refused by name.
pub fn as_meant(mut arguments: JsonObject, schema: &JsonObject) -> JsonObject {
    let required = schema.get("required").and_then(Value::as_array);
    let is_required = |name: &str| required.is_some_and(|names| names.iter().any(|it| it == name));
    arguments.retain(|name, value| !value.is_null() && (*value != "" || is_required(name)));
    for (name, value) in &mut arguments {
        if let Some(property) = schema.get("properties").and_then(|all| all.get(name)) {
            convert(value, property);
        }
    }
    arguments
}

fn convert(value: &mut Value, schema: &Value) {
    // An optional one has its own type first, and then "null".
    let kind = schema["type"].as_str().or(schema["type"][0].as_str()).unwrap_or_default();
    if let Some(text) = value.as_str().filter(|text| kind != "string" && !text.is_empty()) {
        match unquoted(text) {
            Some(inside) if kind != "array" || inside.is_array() => *value = inside,
            _ if kind == "array" => *value = json!([text]),
            _ => {}
        }
    }
    match (kind, &mut *value) {
        ("string", Value::Number(_) | Value::Bool(_)) => *value = value.to_string().into(),
        ("integer", Value::Number(number)) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|it| *it >= 0.0 && it.fract() == 0.0) {
                *value = (whole as u64).into();
            }
        }
        ("object", Value::Object(members)) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(|it| convert(it, &schema["additionalProperties"]));
        }
        _ => {}
    }
}

/// Only a short text is parsed, since the limit on a message's values does not see into a string.
fn unquoted(text: &str) -> Option<Value> {
    const MOST_BYTES: usize = 64 << 10;
    (text.len() <= MOST_BYTES).then(|| serde_json::from_str(text).ok()).flatten()
}
