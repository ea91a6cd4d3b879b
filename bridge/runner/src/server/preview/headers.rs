//! A preview's headers. Its server is led to think that it is visited as `http://localhost:PORT`,
//! which every dev server allows, and the visitor is kept at the preview's own origin.

use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use axum::http::uri::Scheme;

/// What is about one connection alone. `Transfer-Encoding` stays, since hyper frames a body by it.
const OF_ONE_HOP: [&str; 8] = [
    "connection",
    "expect",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "upgrade",
];
/// Rails and Next check these as they do `Host`, and compare `Origin` with them.
const FORWARDING: [&str; 6] = [
    "forwarded",
    "x-forwarded-host",
    "x-forwarded-port",
    "x-forwarded-proto",
    "x-forwarded-scheme",
    "x-forwarded-ssl",
];
/// Tells the server where its visitor is, under a name that no framework checks.
const PUBLIC_ORIGIN: &str = "x-preview-origin";
const LOCAL_HOSTS: [&str; 5] = ["localhost", "127.0.0.1", "[::1]", "0.0.0.0", "[::]"];

pub struct Site {
    port: u16,
    /// The preview's origin, as the visitor knows it.
    origin: Option<String>,
}

impl Site {
    pub fn new(port: u16, request: &HeaderMap) -> Self {
        let text = |name| request.get(name).and_then(|value| value.to_str().ok());
        let scheme = text("x-forwarded-proto").unwrap_or("http");
        Self { port, origin: text("x-forwarded-host").map(|host| format!("{scheme}://{host}")) }
    }

    /// Another site's `Origin` stays as it is, so that the server can still refuse it.
    pub fn pass_inward(&self, headers: &mut HeaderMap, scheme: &Scheme, upgrades: bool) {
        strip(headers, upgrades);
        FORWARDING.into_iter().for_each(|name| drop(headers.remove(name)));
        let host = format!("localhost:{}", self.port);
        headers.remove(PUBLIC_ORIGIN);
        if let Some(origin) = &self.origin {
            if let Ok(value) = HeaderValue::from_str(origin) {
                headers.insert(PUBLIC_ORIGIN, value);
            }
            for name in [header::ORIGIN, header::REFERER] {
                rewrite(headers, name, |url| rebase(url, origin, &format!("{scheme}://{host}")));
            }
        }
        headers.insert(header::HOST, host.try_into().expect("a host and a port are plain text"));
    }

    pub fn pass_outward(&self, headers: &mut HeaderMap, upgrades: bool) {
        strip(headers, upgrades);
        for name in
            [header::LOCATION, header::CONTENT_LOCATION, header::ACCESS_CONTROL_ALLOW_ORIGIN]
        {
            rewrite(headers, name, |url| self.public_url(url));
        }
        rewrite(headers, header::SET_COOKIE, |cookie| Some(without_domain(cookie)));
        // The token is in the host's name, which a browser would tell every site that is linked to.
        headers.entry(header::REFERRER_POLICY).or_insert(HeaderValue::from_static("same-origin"));
    }

    /// None unless the URL names this port on the sandbox's loopback.
    fn public_url(&self, url: &[u8]) -> Option<Vec<u8>> {
        let origin = self.origin.as_ref()?;
        let scheme = ["http://", "https://", "//"].into_iter().find(|it| starts_with(url, it))?;
        LOCAL_HOSTS.into_iter().find_map(|host| {
            let with_port = rebase(url, &format!("{scheme}{host}:{}", self.port), origin);
            with_port.or_else(|| match self.port {
                80 => rebase(url, &format!("http://{host}"), origin),
                443 => rebase(url, &format!("https://{host}"), origin),
                _ => None,
            })
        })
    }
}

/// Removes our own headers and those of one hop, except the two that an upgrade needs.
fn strip(headers: &mut HeaderMap, upgrades: bool) {
    let protocol = headers.get(header::UPGRADE).filter(|_| upgrades).cloned();
    let is_dropped = |name: &str| name.starts_with("evermore-") || OF_ONE_HOP.contains(&name);
    let dropped: Vec<_> = headers.keys().filter(|it| is_dropped(it.as_str())).cloned().collect();
    dropped.into_iter().for_each(|name| drop(headers.remove(name)));
    if let Some(protocol) = protocol {
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(header::UPGRADE, protocol);
    }
}

fn rewrite(headers: &mut HeaderMap, name: HeaderName, change: impl Fn(&[u8]) -> Option<Vec<u8>>) {
    let header::Entry::Occupied(mut values) = headers.entry(name) else { return };
    for value in values.iter_mut() {
        if let Some(new) = change(value.as_bytes()).and_then(|new| new.try_into().ok()) {
            *value = new;
        }
    }
}

/// The URL at the origin `to`, if it is at the origin `from`.
fn rebase(url: &[u8], from: &str, to: &str) -> Option<Vec<u8>> {
    let rest = url.get(from.len()..).filter(|_| starts_with(url, from))?;
    rest.first().is_none_or(|next| b"/?#".contains(next)).then(|| [to.as_bytes(), rest].concat())
}

/// A browser would refuse `localhost` as a cookie's domain, and a wider one reaches other previews.
fn without_domain(cookie: &[u8]) -> Vec<u8> {
    let is_domain = |part: &[u8]| {
        let name = part.split(|byte| *byte == b'=').next().unwrap_or_default();
        name.trim_ascii().eq_ignore_ascii_case(b"domain")
    };
    let parts = cookie.split(|byte| *byte == b';').enumerate();
    let kept = parts.filter(|(index, part)| *index == 0 || !is_domain(part));
    kept.map(|(_, part)| part).collect::<Vec<_>>().join(&b';')
}

fn starts_with(text: &[u8], start: &str) -> bool {
    text.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start.as_bytes()))
}
