//! The domain that previews are under.

use bridge_wire::egress::{address_of, canonical_host};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::values::Text;

/// Any line of text is taken, since earlier releases saved one unchecked. Only a preview needs a domain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
pub struct PreviewHostname(String);

impl PreviewHostname {
    /// None if it is not one. It may end in a port.
    pub fn domain(&self) -> Option<String> {
        let text = self.0.split_once("://").map_or(&*self.0, |(_, rest)| rest);
        let text = text.trim_start_matches(['*', '.']).trim_end_matches(['/', '*']);
        let (host, port) = match text.split_once(':') {
            Some((host, port)) => (host, format!(":{}", port.parse::<u16>().ok()?)),
            None => (text, String::new()),
        };
        let host = canonical_host(host).filter(|host| address_of(host).is_none())?;
        (host.contains('.') || host == "localhost").then(|| host + &port)
    }
}

impl TryFrom<Value> for PreviewHostname {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let typed = Self(Text::try_from(value)?.0);
        Ok(typed.domain().map_or(typed, Self))
    }
}
