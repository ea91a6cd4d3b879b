//! The values of protected variables, and the placeholders that commands get instead.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use crate::ids::digest_of;

/// The header by which the start of a command hands its [`Secret`]s to the bridge, as base64 of a
/// JSON array. It never reaches the sandbox, and Cloudflare's logs redact a header of such a name.
pub const SECRETS_HEADER: &str = "evermore-secrets";

/// What every placeholder has in it.
pub const PLACEHOLDER_MARK: &str = "evermore_placeholder_";

const MOST_SECRET_BYTES: usize = 16 << 10;
const PLACEHOLDER_LENGTHS: std::ops::RangeInclusive<usize> = 8..=128;
/// Tools tell kinds of key apart by these, so a placeholder begins as its value does.
const PUBLIC_PREFIXES: &str = "sk-ant-api03- sk-ant-oat01- sk-ant- sk-proj- sk-or- sk- github_pat_ ghp_ gho_ ghs_ glpat- npm_ pypi- hf_ xoxb- \
    xapp- xoxp- xoxa- xoxr- xoxe- ghu_ ghr_ gldt- glrt- sk_live_ sk_test_ rk_live_ rk_test_ AIza ya29. gsk_ xai- pplx- \
    r8_ tvly- nvapi- lin_api_ ntn_ secret_ SG. dop_v1_ dckr_pat_ sbp_ shpat_ sntrys_ sntryu_ figd_ ATATT hvs. pul-";

/// One value of a protected variable, and what commands have in its place.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
pub struct Secret {
    pub name: String,
    pub placeholder: String,
    pub value: String,
}

impl Secret {
    /// The value without the line break that was pasted along with it.
    pub(super) fn trimmed(&self) -> &str {
        self.value.trim_matches(['\r', '\n'])
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secret({})", self.name)
    }
}

/// What commands get in place of `value`: the same each time, so that one which a command saved in
/// a file goes on working. A sandbox that knew `salt` could test its guesses at the value.
pub fn placeholder(salt: &str, name: &str, value: &str) -> String {
    let digest = digest_of(&[salt, name, value]);
    let number = digest.iter().take(16).fold(0, |sum, it| sum << 8 | u128::from(*it));
    let prefix = PUBLIC_PREFIXES.split(' ').find(|it| value.starts_with(it)).unwrap_or("");
    format!("{prefix}{PLACEHOLDER_MARK}{number:032x}")
}

/// Refuses what could never be put into a request.
pub fn check_secrets(secrets: &[Secret]) -> Result<(), String> {
    let size = |it: &Secret| it.name.len() + it.placeholder.len() + it.value.len();
    if secrets.iter().map(size).sum::<usize>() > MOST_SECRET_BYTES {
        return Err(format!(
            "protected variables may hold at most {MOST_SECRET_BYTES} bytes in all"
        ));
    }
    for secret in secrets {
        let name = secret.name.escape_default();
        if !PLACEHOLDER_LENGTHS.contains(&secret.placeholder.len()) {
            return Err(format!("the placeholder of {name} must have 8 to 128 bytes"));
        }
        if secret.trimmed().contains(char::is_control) {
            return Err(format!(
                "the value of {name} has a line break or a control character, so it can't be sent in a header; only keys and tokens of one line can be protected"
            ));
        }
    }
    Ok(())
}

/// The value of [`SECRETS_HEADER`].
pub fn encode_secrets(secrets: &[Secret]) -> String {
    STANDARD.encode(serde_json::to_vec(secrets).unwrap_or_default())
}

/// Reads and [checks](check_secrets) the value of [`SECRETS_HEADER`]. An error never quotes it.
pub fn decode_secrets(header: &str) -> Result<Vec<Secret>, String> {
    let json = STANDARD.decode(header).ok();
    let secrets: Vec<Secret> = json
        .and_then(|json| serde_json::from_slice(&json).ok())
        .ok_or_else(|| format!("{SECRETS_HEADER} must be base64 of a JSON array of secrets"))?;
    check_secrets(&secrets).map(|()| secrets)
}
