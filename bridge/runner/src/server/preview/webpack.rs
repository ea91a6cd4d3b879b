//! Leading webpack's reload client to the preview.
//!
//! Its dev server writes its own address into the bundle, as a protocol, a host name and a port. The
//! client takes the page's own for any of those that it isn't given. So their three keys are put in
//! capitals, which hides them and moves no byte: lengths and source maps stay right.

use std::ops::Range;

use axum::body::Body;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::CONTENT_ENCODING;
use axum::response::Response;
use bytes::Bytes;
use futures_util::{StreamExt, stream};

const KEYS: [&str; 3] = ["protocol", "hostname", "port"];
/// No address is longer. So much of a script is held back, in case one lies across two parts.
const LONGEST_ADDRESS: usize = 256;

/// How an address is written: what comes after each key, and what parts a value from the next key.
struct Form {
    after_key: [&'static str; 3],
    after_value: &'static str,
}

const FORMS: [Form; 2] = [
    // Versions 4 and 5 of webpack-dev-server have a query.
    Form { after_key: ["=", "=", "="], after_value: "&" },
    // Version 6.5 has JSON in one parameter of a query.
    Form { after_key: ["%22%3A%22", "%22%3A%22", "%22%3A"], after_value: "%22%2C%22" },
];

pub fn asks_for_script(request: &Request) -> bool {
    match request.headers().get("sec-fetch-dest") {
        Some(destination) => destination == "script",
        // A browser sends that header only over HTTPS and to names under `localhost`.
        None => [".js", ".mjs"].iter().any(|end| request.uri().path().ends_with(end)),
    }
}

/// Hides each address in a script that names this port.
pub fn redirect_client(response: Response, port: u16) -> Response {
    if response.status() != StatusCode::OK || response.headers().contains_key(CONTENT_ENCODING) {
        return response;
    }
    response.map(|body| {
        let start = Some((body.into_data_stream(), Script::new(port)));
        Body::from_stream(stream::unfold(start, async |state| {
            let (mut parts, mut script) = state?;
            Some(match parts.next().await {
                Some(Ok(part)) => (Ok(script.pass(&part)), Some((parts, script))),
                Some(Err(error)) => (Err(error), None),
                None => (Ok(script.held.into()), None),
            })
        }))
    })
}

struct Script {
    port: String,
    held: Vec<u8>,
}

impl Script {
    fn new(port: u16) -> Self {
        Self { port: port.to_string(), held: Vec::new() }
    }

    /// Takes the next part, and gives what is ready to go on.
    fn pass(&mut self, part: &[u8]) -> Bytes {
        let mut text = std::mem::take(&mut self.held);
        text.extend_from_slice(part);
        let starts: Vec<_> = memchr::memmem::find_iter(&text, KEYS[0]).collect();
        for start in starts {
            let end = text.len().min(start + LONGEST_ADDRESS);
            let address = &mut text[start..end];
            let keys = FORMS.iter().find_map(|form| form.keys(address, &self.port));
            keys.into_iter().flatten().for_each(|key| address[key].make_ascii_uppercase());
        }
        self.held = text.split_off(text.len().saturating_sub(LONGEST_ADDRESS));
        text.into()
    }
}

impl Form {
    /// Where the three keys are, if `text` begins with an address that has this port.
    fn keys(&self, text: &[u8], port: &str) -> Option<Vec<Range<usize>>> {
        let mut keys = Vec::new();
        let mut rest = text;
        for (key, after_key) in KEYS.into_iter().zip(self.after_key) {
            if !keys.is_empty() {
                rest = self.skip_value(rest)?;
            }
            let start = text.len() - rest.len();
            keys.push(start..start + key.len());
            rest = rest.strip_prefix(key.as_bytes())?.strip_prefix(after_key.as_bytes())?;
        }
        let rest = rest.strip_prefix(b"%22").unwrap_or(rest);
        let next = rest.strip_prefix(port.as_bytes())?.first()?;
        b"&%".contains(next).then_some(keys)
    }

    fn skip_value<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        let length = memchr::memmem::find(text, self.after_value.as_bytes())?;
        let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"%.-_".contains(byte);
        text[..length].iter().all(is_plain).then(|| &text[length + self.after_value.len()..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Pieces of a script on port 8080, each with what it must become.
    const CHANGED: [(&str, &str); 4] = [
        (
            "?protocol=ws%3A&hostname=0.0.0.0&port=8080&pathname=%2Fws",
            "?PROTOCOL=ws%3A&HOSTNAME=0.0.0.0&PORT=8080&pathname=%2Fws",
        ),
        (
            "protocol=wss%3A&hostname=%3A%3A1&port=8080&",
            "PROTOCOL=wss%3A&HOSTNAME=%3A%3A1&PORT=8080&",
        ),
        (
            "%7B%22protocol%22%3A%22ws%3A%22%2C%22hostname%22%3A%22localhost%22%2C%22port%22%3A8080%2C",
            "%7B%22PROTOCOL%22%3A%22ws%3A%22%2C%22HOSTNAME%22%3A%22localhost%22%2C%22PORT%22%3A8080%2C",
        ),
        (
            "protocol%22%3A%22ws%22%2C%22hostname%22%3A%22a%22%2C%22port%22%3A%228080%22",
            "PROTOCOL%22%3A%22ws%22%2C%22HOSTNAME%22%3A%22a%22%2C%22PORT%22%3A%228080%22",
        ),
    ];
    const UNCHANGED: [&str; 6] = [
        "protocol=ws%3A&hostname=0.0.0.0&port=80801&",
        "protocol=ws%3A&hostname=0.0.0.0&port=808&",
        "protocol=f()&hostname=g()&port=8080&",
        "protocol=ws%3A&hostname=",
        "location.protocol",
        "é\0",
    ];

    #[test]
    fn only_addresses_with_the_port_change_however_a_script_is_cut() {
        let pieces: Vec<_> = CHANGED.into_iter().chain(UNCHANGED.map(|it| (it, it))).collect();
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let chosen: Vec<_> =
                (0..rng.usize(..40)).map(|_| rng.choice(&pieces).unwrap()).collect();
            let given = chosen.iter().map(|piece| piece.0).collect::<Vec<_>>().join(";");
            let wanted = chosen.iter().map(|piece| piece.1).collect::<Vec<_>>().join(";");
            let mut script = Script::new(8080);
            let mut passed = Vec::new();
            for part in given.as_bytes().chunks(rng.usize(1..600)) {
                passed.extend(script.pass(part));
            }
            passed.extend(script.held);
            assert_eq!(String::from_utf8(passed).unwrap(), wanted, "seed {seed}");
        }
    }
}
