//! The environment's config, from the file that `--config` names.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Map, Value};

use super::global::Global;
use super::print::{self, refusal};
use super::text_file;

pub const TOKEN_VARIABLE: &str = "BRIDGE_AUTH_TOKEN";
pub const TOKEN_KEY: &str = "bridgeAuthToken";
pub const URL_KEY: &str = "bridgeBaseUrl";

pub enum Config {
    /// The text of one that names a bridge, or that is not a JSON object at all.
    Remote(String),
    /// The keys of one that names none, and so means the bridge on this machine.
    Local(Map<String, Value>),
}

impl Config {
    pub fn of(global: &Global) -> Result<Self> {
        let Some(path) = &global.config else { return Ok(Self::Local(Map::new())) };
        let text = read_as_saved(path)?;
        match serde_json::from_str::<Map<_, _>>(&text) {
            // A blank address is more likely a template's unset variable than a choice.
            Ok(keys) if keys.get(URL_KEY).is_none_or(Value::is_null) => {
                if !keys.get(TOKEN_KEY).is_none_or(is_blank) {
                    let local = "so it means the bridge on this machine";
                    print::remark(
                        "warning",
                        format!("{} has a {TOKEN_KEY} but no {URL_KEY}, {local}", path.display()),
                    );
                }
                Ok(Self::Local(keys))
            }
            _ => Ok(Self::Remote(with_token(text))),
        }
    }

    /// One that has only a bridge's address, and the environment's token.
    pub fn of_bridge(url: &str) -> Self {
        Self::Remote(with_token(serde_json::json!({ URL_KEY: url }).to_string()))
    }

    /// Whether it gives one of these keys a value.
    pub fn sets_any(&self, names: &[&str]) -> bool {
        let keys = match self {
            Self::Remote(text) => &serde_json::from_str(text).unwrap_or_default(),
            Self::Local(keys) => keys,
        };
        let is_set =
            |value: &Value| !is_blank(value) && value.as_array().is_none_or(|it| !it.is_empty());
        names.iter().filter_map(|name| keys.get(*name)).any(is_set)
    }
}

/// The config's text, for the component to judge. If it has no token, the environment's is added.
pub fn read(path: &Path) -> Result<String> {
    read_as_saved(path).map(with_token)
}

fn read_as_saved(path: &Path) -> Result<String> {
    let text = text_file::read(path, "config")?;
    if let Ok(Some(key)) = serde_json::Deserializer::from_str(&text).deserialize_map(RepeatedKey) {
        return Err(refusal(
            format!("{key} is given twice in {}", path.display()),
            "keep the one that you mean",
        ));
    }
    Ok(text)
}

fn with_token(text: String) -> String {
    match (serde_json::from_str(&text), std::env::var(TOKEN_VARIABLE)) {
        (Ok(Value::Object(mut config)), Ok(token))
            if config.get(TOKEN_KEY).is_none_or(is_blank) =>
        {
            config.insert(TOKEN_KEY.into(), token.into());
            Value::Object(config).to_string()
        }
        _ => text,
    }
}

/// Finds a key that an object has twice, of which a JSON parser would silently keep the last.
struct RepeatedKey;

impl<'de> Visitor<'de> for RepeatedKey {
    type Value = Option<String>;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let (mut seen, mut repeated) = (HashSet::new(), None);
        while let Some((key, IgnoredAny)) = object.next_entry::<String, _>()? {
            repeated = repeated.or(seen.replace(key));
        }
        Ok(repeated)
    }
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty())
}
