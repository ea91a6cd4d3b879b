//! An environment's config as a person wrote it. This is the one place outside the plugin that knows its keys.

use std::collections::HashSet;

use bridge_wire::command::MAX_TIMEOUT_MS;
use host_runtime::{Environment, Isolation, word};
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Map, Value};

const URL: &str = "bridgeBaseUrl";
const TOKEN: &str = "bridgeAuthToken";

/// The default is an empty one.
#[derive(Clone)]
pub struct Config(
    /// Text that is no JSON object stays as it is, for the plugin to say what is wrong with it.
    Result<Map<String, Value>, String>,
);

/// A key that a config has twice, of which a JSON parser would silently keep the last.
pub struct RepeatedKey(pub String);

impl Default for Config {
    fn default() -> Self {
        Self(Ok(Map::new()))
    }
}

impl From<Value> for Config {
    fn from(value: Value) -> Self {
        match value {
            Value::Object(keys) => Self(Ok(keys)),
            other => Self(Err(other.to_string())),
        }
    }
}

/// Null for text that is no JSON.
impl From<Config> for Value {
    fn from(config: Config) -> Self {
        config.0.map_or_else(|text| serde_json::from_str(&text).unwrap_or_default(), Self::Object)
    }
}

impl Config {
    pub fn parse(text: &str) -> Result<Self, RepeatedKey> {
        match serde_json::Deserializer::from_str(text).deserialize_map(Repeats) {
            Ok(Some(key)) => Err(RepeatedKey(key)),
            _ => Ok(Self(serde_json::from_str(text).map_err(|_| text.into()))),
        }
    }

    /// One that has only a bridge's address.
    pub fn of_bridge(url: &str) -> Self {
        Self(Ok(Map::from_iter([(URL.into(), url.into())])))
    }

    /// Whether it names no bridge, and so means the one on this machine. A blank address is more
    /// likely a template's unset variable than a choice.
    pub fn is_local(&self) -> bool {
        self.0.is_ok() && self.given(URL).is_none()
    }

    /// None for the bridge on this machine.
    pub fn bridge_url(&self) -> Option<&str> {
        self.0.as_ref().ok()?.get(URL)?.as_str()
    }

    pub fn token(&self) -> Option<&str> {
        self.given(TOKEN)?.as_str().filter(|token| !token.trim().is_empty())
    }

    /// Gives it this token, unless it has one.
    pub fn or_token(mut self, token: Option<String>) -> Self {
        let is_blank = self.given(TOKEN).is_none_or(Value::is_string) && self.token().is_none();
        if let (Ok(keys), Some(token), true) = (&mut self.0, token, is_blank) {
            keys.insert(TOKEN.into(), token.into());
        }
        self
    }

    pub fn on_local_bridge(mut self, url: &str, token: &str) -> Self {
        if let Ok(keys) = &mut self.0 {
            keys.insert(URL.into(), url.into());
            keys.insert(TOKEN.into(), token.into());
            // A local sandbox bills nothing, so it may wait a day for its owner to come back.
            keys.entry("sleepAfter").or_insert("24h".into());
        }
        self
    }

    /// The key of a bridge's address or token, if it has either. A form leaves a field blank.
    pub fn key_of_a_bridge(&self) -> Option<&'static str> {
        let is_filled = |value: &Value| value.as_str().is_none_or(|text| !text.trim().is_empty());
        [URL, TOKEN].into_iter().find(|key| self.given(key).is_some_and(is_filled))
    }

    pub fn without_bridge(mut self) -> Self {
        if let Ok(keys) = &mut self.0 {
            keys.retain(|key, _| key != URL && key != TOKEN);
        }
        self
    }

    /// The isolation that it asks for, if it does not leave that to the bridge.
    pub fn isolation(&self) -> Option<Isolation> {
        let named = self.given("isolation")?.as_str()?.trim();
        let all =
            [Isolation::Container, Isolation::Bubblewrap, Isolation::Landlock, Isolation::None];
        all.into_iter().find(|isolation| word(isolation).eq_ignore_ascii_case(named))
    }

    /// How long a person's command may run in an environment of this config. The default of
    /// `timeoutMs` is for the host's commands, so it counts only if it was written down.
    pub fn longest_command_ms(&self, environment: &Environment) -> u64 {
        let written = self.given("timeoutMs").map(|_| environment.command_timeout());
        written.map_or(MAX_TIMEOUT_MS, |time| time.as_millis() as u64)
    }

    pub fn text(&self) -> String {
        self.0.clone().map_or_else(|text| text, |keys| Value::Object(keys).to_string())
    }

    fn given(&self, key: &str) -> Option<&Value> {
        self.0.as_ref().ok()?.get(key).filter(|value| !value.is_null())
    }
}

struct Repeats;

impl<'de> Visitor<'de> for Repeats {
    type Value = Option<String>;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut seen = HashSet::new();
        let mut repeated = None;
        while let Some((key, IgnoredAny)) = object.next_entry::<String, _>()? {
            repeated = repeated.or(seen.replace(key));
        }
        Ok(repeated)
    }
}
