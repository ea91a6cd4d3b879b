//! Certificates in the forms of programs that read no PEM file: Java, and Chromium and its kin.

use std::fs;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

/// The name of the browsers' policy in the runner's folder.
pub const BROWSER_POLICY: &str = "browser-policy.json";
/// Where they look for it, under `/etc`.
pub const BROWSER_POLICIES: [&str; 2] =
    ["chromium/policies/managed/evermore.json", "opt/chrome/policies/managed/evermore.json"];

/// The base64 of each certificate in a bundle that has nothing else.
fn bodies(bundle: &str) -> impl Iterator<Item = String> {
    bundle.split("-----").skip(2).step_by(4).map(|body| body.split_whitespace().collect())
}

/// A JKS file. It has no closing digest, which Java reads only when it is given a password.
pub fn for_java(bundle: &str) -> Vec<u8> {
    const MAGIC: u32 = 0xfeed_feed;
    const VERSION: u32 = 2;
    const TRUSTED_CERTIFICATE: u32 = 2;
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let certificates = Vec::from_iter(bodies(bundle).filter_map(|it| STANDARD.decode(it).ok()));
    let mut store = [MAGIC, VERSION, certificates.len() as u32].map(u32::to_be_bytes).concat();
    for (number, certificate) in certificates.iter().enumerate() {
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(text(&format!("authority-{number}")));
        store.extend(0_u64.to_be_bytes());
        store.extend(text("X.509"));
        store.extend((certificate.len() as u32).to_be_bytes());
        store.extend(certificate);
    }
    store
}

pub fn for_browsers(bundle: &str) -> String {
    serde_json::json!({ "CACertificates": Vec::from_iter(bodies(bundle)) }).to_string()
}

/// Under bubblewrap `/etc` is read-only, and has these links already.
pub fn link_browser_policy(policy: &Path) {
    for place in BROWSER_POLICIES.map(|it| Path::new("/etc").join(it)) {
        _ = place.parent().map(fs::create_dir_all);
        _ = std::os::unix::fs::symlink(policy, place);
    }
}
