//! Replies that don't come from a bridge: Cloudflare's own pages, and other servers.

use std::time::Duration;

use super::reply::retry_after;
use crate::error::{Error, Kind};
use crate::platform::Response;

/// What is worth keeping of such a reply. Its text is not: it may be a whole web page.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Foreign {
    pub status: u16,
    /// Cloudflare's four-digit error code.
    pub code: Option<u16>,
    pub is_access_login: bool,
    pub retry_after: Option<Duration>,
}

impl Foreign {
    pub fn new(response: &Response, body: &[u8]) -> Self {
        let page = String::from_utf8_lossy(&body[..body.len().min(64 << 10)]).to_ascii_lowercase();
        let mentions_access = |text: &str| {
            ["cloudflareaccess.com", "/cdn-cgi/access/", "cloudflare access"]
                .iter()
                .any(|mark| text.contains(mark))
        };
        Self {
            status: response.status,
            code: error_code(&page),
            is_access_login: mentions_access(&page)
                || response.header("location").is_some_and(mentions_access)
                || response.header("cf-access-domain").is_some(),
            retry_after: retry_after(response),
        }
    }

    /// Whether it is how a proxy says that the server behind it is away for a moment. Code 1101 is
    /// a Worker that threw, as one may during a deploy.
    pub fn is_passing(&self) -> bool {
        match self.code {
            Some(code) => matches!(code, 1015 | 1101 | 1102),
            None => matches!(self.status, 408 | 429 | 502..=504 | 520..=524),
        }
    }

    pub fn into_error(self, url: &str) -> Error {
        let status = match self.code {
            Some(code) => format!("{}, Cloudflare error {code}", self.status),
            None => self.status.to_string(),
        };
        let (cause, hint) = match (self.status, self.code) {
            _ if self.is_access_login => {
                return Error::new(Kind::Unauthorized, "access_login", format!("Cloudflare Access asks for a login at {url} ({status})"))
                    .with_hint("set accessClientId and accessClientSecret to a service token that the Access policy allows");
            }
            (_, Some(1010 | 1020 | 1005..=1009)) => (
                "Cloudflare's bot or firewall rules blocked the request",
                "add a WAF rule that skips them for the bridge's hostname",
            ),
            (429, _) | (_, Some(1015 | 1027)) => (
                "a rate limit turned the request away",
                "raise the limit for the bridge's hostname, or wait",
            ),
            (_, Some(1101 | 1102)) => (
                "the Worker crashed or ran out of resources",
                "read its log with `npx wrangler tail`",
            ),
            (413, _) => ("the request was too large", "send less at once"),
            (502..=504 | 520..=530, _) => (
                "a proxy could not reach the Worker",
                "check that the Worker is deployed and routed at that address",
            ),
            (300..=399, _) => {
                return not_a_bridge(url, &format!("{status}, a redirect")).with_hint(
                    "set bridgeBaseUrl to the final address; redirects are not followed",
                );
            }
            _ => return not_a_bridge(url, &status),
        };
        Error::new(Kind::Unreachable, "edge", format!("{cause} at {url} ({status})"))
            .with_hint(hint)
    }
}

fn not_a_bridge(url: &str, status: &str) -> Error {
    Error::new(
        Kind::Unreachable,
        "not_a_bridge",
        format!("the server at {url} is not a bridge (it answered {status})"),
    )
    .with_hint("set bridgeBaseUrl to the address that `npx wrangler deploy` printed")
}

/// Finds the code in `error code: 1010`, `Error 1020` or `<span class="cf-error-code">1101`.
fn error_code(page: &str) -> Option<u16> {
    page.match_indices("error").find_map(|(at, word)| {
        let after = &page[at + word.len()..];
        let start = after.bytes().take(24).position(|byte| byte.is_ascii_digit())?;
        let digits = after[start..].split(|c: char| !c.is_ascii_digit()).next()?;
        digits.parse().ok().filter(|code| (1000..1300).contains(code))
    })
}
