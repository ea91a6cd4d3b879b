//! A config is refused with a reason, or normalised to one that stays as it is and is fit to send.
#![no_main]

use plugin::config::{Config, validate};
use serde_json::{Value, json};

fn check(text: &str) {
    let first = validate(text);
    assert_eq!(first.errors.is_empty(), first.normalized.is_some());
    assert_eq!(first.errors.is_empty(), Config::parse(text).is_ok());
    let Some(normalized) = first.normalized else { return };
    let config = Config::parse(&normalized).unwrap_or_else(|_| panic!("{normalized} is refused"));
    let again = validate(&normalized).normalized.and_then(|text| Config::parse(&text).ok());
    assert_eq!(json!(again), json!(config));
    let url = &config.bridge_base_url;
    for sent in [&url.authority, &url.base_path, config.bridge_auth_token.expose()] {
        assert!(!sent.contains(char::is_control), "{sent:?}");
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    check(text);
    // Random text is seldom a config, so it is also tried as the value of one field.
    let Some((key, value)) = text.split_once('=') else { return };
    let mut config = json!({ "bridgeBaseUrl": "https://bridge.test", "bridgeAuthToken": "token" });
    config[key] = serde_json::from_str(value).unwrap_or_else(|_| Value::from(value));
    check(&config.to_string());
});
