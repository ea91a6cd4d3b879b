//! Which of this machine's proxies a connection goes through, as its variables say.

use bridge_wire::egress::is_loopback;
use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

pub struct Proxies(Matcher);

impl Proxies {
    pub fn of_machine() -> Self {
        let exceptions = variable("NO_PROXY");
        let exceptions = Vec::from_iter(exceptions.split(',').map(|entry| match entry.trim() {
            // To the library a star is every name but no address, and it reads no other wildcard.
            "*" => "*,0.0.0.0/0,::/0",
            entry => entry.strip_prefix("*.").unwrap_or(entry),
        }));
        let matcher = Matcher::builder()
            .all(variable("ALL_PROXY"))
            .http(variable("HTTP_PROXY"))
            .https(variable("HTTPS_PROXY"))
            .no(exceptions.join(","));
        Self(matcher.build())
    }

    pub fn to(&self, host: &str, port: u16) -> Option<Intercept> {
        let url = format!("{}://{host}:{port}", if port == 80 { "http" } else { "https" });
        self.0.intercept(&url.parse::<Uri>().ok().filter(|_| !is_loopback(host))?)
    }
}

/// In capitals or else in lower case. An empty one counts as not set.
fn variable(name: &str) -> String {
    let values = [name.to_owned(), name.to_ascii_lowercase()].map(std::env::var);
    values.into_iter().flatten().find(|value| !value.is_empty()).unwrap_or_default()
}
