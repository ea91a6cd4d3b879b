//! Bundles of certificates for a sandbox to trust.

use std::collections::BTreeSet;

const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// The whole certificates in these PEM files, each once, since programs parse all at every start.
/// Anything else in them, such as a key, is left out.
pub fn join_certificates(files: impl IntoIterator<Item = Vec<u8>>) -> String {
    let mut seen = BTreeSet::new();
    let mut bundle = String::new();
    for file in files {
        let text = String::from_utf8_lossy(&file);
        for (body, _) in text.split(BEGIN).skip(1).filter_map(|rest| rest.split_once(END)) {
            let lines: Vec<_> = body.split_whitespace().collect();
            if seen.insert(lines.concat()) {
                bundle += &format!("{BEGIN}\n{}\n{END}\n", lines.join("\n"));
            }
        }
    }
    bundle
}
