//! From the JSON that a person typed to a [`Config`], or to everything that is wrong with it.

use std::cell::LazyCell;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::schema::config_keys;
use super::settings::{Config, REQUIRED};
use super::values::trim;
use super::{keeping, rules, unknown_keys};
use crate::wit::{Finding, Validation};

type Object = Map<String, Value>;

/// Keys that the host adds to a saved config.
const HOST_KEYS: [&str; 5] =
    ["provider", "archiveOnRelease", "streamRunLogs", WARM_BY_DEFAULT, "runnerReconnectGraceMs"];
/// A host that adds this has turned `reuseLease` on by itself.
const WARM_BY_DEFAULT: &str = "warmRunnerIdleTimeoutMs";

fn finding(key: &str, rest: impl std::fmt::Display) -> Finding {
    Finding { key: key.into(), message: format!("{key} {rest}.") }
}

impl Config {
    /// Parses a config. It ignores unknown keys, of which lease metadata adds many, unless one is
    /// nearly a key that restricts.
    pub fn parse(json: &str) -> Result<Self, Vec<Finding>> {
        let mut given = object(json)?;
        // The host turns `reuseLease` off for a test, so here a key wins over the choice.
        for (key, value) in keeping::implied(&filled(&given)) {
            given.entry(key).or_insert(value);
        }
        from_object(&sleeping_if_reused(given))
    }
}

/// A later host turns `reuseLease` on for its Runner, whatever the operator has saved. It then needs
/// the files for a follow-up, and no config that it has changed may be refused for that.
fn sleeping_if_reused(mut given: Object) -> Object {
    let is_on = |key| given.get(key).is_some_and(|value| value == true);
    let is_unsaid = !filled(&given).contains_key("whenIdle");
    let is_the_hosts = [WARM_BY_DEFAULT, "sandboxId"].iter().any(|key| given.contains_key(*key));
    if is_on("reuseLease") && !is_on("keepAlive") && (is_unsaid || is_the_hosts) {
        given.insert("whenIdle".into(), "sleep".into());
    }
    given
}

/// Checks a config that is about to be saved.
pub fn validate(json: &str) -> Validation {
    let mut given = match object(json) {
        Ok(given) => given,
        Err(errors) => return Validation { errors, warnings: Vec::new(), normalized: None },
    };
    // The form sends back the keys that an earlier choice stood for, so here the choice wins.
    let mut overruled = Vec::new();
    for (key, value) in keeping::implied(&filled(&given)) {
        let before = given.insert(key.into(), value.clone());
        // The host fills in `reuseLease: false` by itself.
        if before.is_some_and(|before| before != value && before != false) {
            let rest = format!("is now {value}, as {} has it", keeping::CHOICE);
            overruled.push(finding(key, rest + ": leave one of the two out"));
        }
    }
    if given.contains_key(WARM_BY_DEFAULT) {
        given = sleeping_if_reused(given);
    }
    let parsed = from_object(&given).map(|config| (serde_json::json!(config), config));
    // The list of keys takes longer to make than all the rest, and few configs need it.
    let keys = LazyCell::new(config_keys);
    let is_in_config = |key| parsed.as_ref().is_ok_and(|(it, _)| it.get(key).is_some());
    let others: Vec<_> =
        given.iter().filter(|(key, _)| !is_in_config(*key) && !keys.contains(key)).collect();
    let is_refused = |key| parsed.as_ref().is_err_and(|all| all.iter().any(|it| it.key == key));
    let unknown = others.iter().map(|(key, _)| key.as_str());
    let unknown = unknown.filter(|key| !HOST_KEYS.contains(key) && !is_refused(*key));
    let mut warnings: Vec<_> = unknown.map(|key| unknown_keys::ignored(key, &keys)).collect();
    warnings.extend(overruled);
    match parsed {
        Ok((all, config)) => {
            let doubts = rules::doubts(&config).into_iter();
            warnings.extend(doubts.map(|(keys, rest)| finding(keys[0], rest)));
            let set = all.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
            let normalized: Value = set.chain(others).map(|(key, it)| (key, it.clone())).collect();
            Validation { errors: Vec::new(), warnings, normalized: Some(normalized.to_string()) }
        }
        Err(errors) => Validation { errors, warnings, normalized: None },
    }
}

fn object(json: &str) -> Result<Object, Vec<Finding>> {
    let message = match serde_json::from_slice(trim(json).as_bytes()) {
        Ok(Value::Object(object)) => return Ok(object),
        Ok(_) => "The config must be a JSON object, with bridgeBaseUrl and bridgeAuthToken.".into(),
        Err(error) => format!("The config is not valid JSON: {error}."),
    };
    Err(vec![Finding { key: String::new(), message }])
}

/// The keys that say something, cleaned.
fn filled(given: &Object) -> Object {
    given.iter().filter_map(|(key, value)| Some((key.clone(), cleaned(value)?))).collect()
}

fn from_object(given: &Object) -> Result<Config, Vec<Finding>> {
    let filled = filled(given);
    let (config, mut errors) = match Config::deserialize(&filled) {
        Ok(config) => (Some(config), Vec::new()),
        Err(_) => key_by_key(&filled),
    };
    if let Some(config) = &config {
        let reported = |key: &str| errors.iter().any(|error| error.key == key);
        let mut broken = rules::broken(config, given);
        broken.retain(|(keys, _)| !keys.iter().any(|key| reported(key)));
        // A `whenIdle` that could not be read may have been meant to allow reuse.
        broken.retain(|(keys, _)| keys[0] != "reuseLease" || !reported("whenIdle"));
        errors.extend(broken.into_iter().map(|(keys, rest)| finding(keys[0], rest)));
    }
    errors.extend(unknown_keys::near_misses(&filled));
    config.filter(|_| errors.is_empty()).ok_or(errors)
}

/// A value without its stray spaces; none if it says nothing.
fn cleaned(value: &Value) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(trim(text)).filter(|text| !text.is_empty()).map(Value::from),
        other => Some(other.clone()),
    }
}

/// Serde stops at the first error, so this adds one key at a time to a config known to be sound.
/// It gives every error, and the config of the keys that had none.
fn key_by_key(filled: &Object) -> (Option<Config>, Vec<Finding>) {
    let mut sound: Object =
        REQUIRED.iter().map(|&(key, value, _)| (key.into(), value.into())).collect();
    let mut errors = Vec::new();
    for key in config_keys() {
        let Some(value) = filled.get(&key) else {
            let required = REQUIRED.iter().find(|(name, ..)| *name == key);
            errors.extend(required.map(|(.., fix)| finding(&key, format!("is required: {fix}"))));
            continue;
        };
        let mut trial = sound.clone();
        trial.insert(key.clone(), value.clone());
        match Config::deserialize(&trial) {
            Ok(_) => sound = trial,
            Err(error) => errors.push(finding(&key, error)),
        }
    }
    (Config::deserialize(&sound).ok(), errors)
}
