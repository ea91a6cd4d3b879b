//! Reading a config file as editors save it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

use super::print::refusal;

pub const TOKEN_VARIABLE: &str = "BRIDGE_AUTH_TOKEN";
const TOKEN_KEY: &str = "bridgeAuthToken";
const MAX_BYTES: u64 = 1 << 20;

/// The config's text, for the component to judge. If it has no token, the environment's is added.
pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let source: io::Result<Box<dyn Read>> = if path == Path::new("-") {
        Ok(Box::new(io::stdin()))
    } else {
        File::open(path).map(|file| Box::new(file) as _)
    };
    source
        .and_then(|source| source.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("the config {} can't be read", path.display()))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(refusal(
            format!("{} is over 1 MiB, too large for a config", path.display()),
            "name the JSON file with bridgeBaseUrl in it",
        ));
    }
    let text = decode(&bytes).ok_or_else(|| {
        refusal(format!("{} is not UTF-8 text", path.display()), "save it as UTF-8")
    })?;
    if let Ok(Some(key)) = serde_json::Deserializer::from_str(&text).deserialize_map(RepeatedKey) {
        return Err(refusal(
            format!("{key} is given twice in {}", path.display()),
            "keep the one that you mean",
        ));
    }
    Ok(match (serde_json::from_str(&text), std::env::var(TOKEN_VARIABLE)) {
        (Ok(Value::Object(mut config)), Ok(token))
            if config.get(TOKEN_KEY).is_none_or(is_blank) =>
        {
            config.insert(TOKEN_KEY.into(), token.into());
            Value::Object(config).to_string()
        }
        _ => text,
    })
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

/// UTF-8, or the UTF-16 that PowerShell writes, without its byte order mark.
fn decode(bytes: &[u8]) -> Option<String> {
    let unit = match bytes {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => u16::from_be_bytes,
        _ => return Some(str::from_utf8(bytes).ok()?.trim_start_matches('\u{feff}').into()),
    };
    let units: Vec<_> = bytes.as_chunks().0.iter().copied().map(unit).collect();
    Some(String::from_utf16(&units).ok()?.trim_start_matches('\u{feff}').into())
}
