//! The variables by which programs find the sandbox's authority, and the files that they name.

use std::collections::BTreeMap;
use std::path::Path;

use bridge_wire::egress::GIT_SETTINGS;

use super::trust::{Bundles, given};
use crate::folder::write;

const BUNDLES: [&str; 15] = [
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE",
    "CONDA_SSL_VERIFY",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HEX_CACERTS_PATH",
    "HTTPLIB2_CA_CERTS",
    "NIX_SSL_CERT_FILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
    // A `cafile` in the machine's npmrc would set NODE_EXTRA_CA_CERTS aside.
    "npm_config_cafile",
];
const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";

pub type Variables = BTreeMap<String, String>;

pub fn for_trust(bundles: &Bundles, folder: &Path) -> Variables {
    let whole = bundles.whole.display().to_string();
    let mut env: Variables = BUNDLES.map(|name| (name.into(), whole.clone())).into();
    env.insert("NODE_EXTRA_CA_CERTS".into(), bundles.extras.display().to_string());
    if let Some(store) = &bundles.java {
        env.insert(JAVA_OPTIONS.into(), format!("-Djavax.net.ssl.trustStore={}", store.display()));
    }
    // apt and wget have no variable for a bundle, but each has one for a file of settings.
    for (variable, name, text) in [
        ("APT_CONFIG", "apt.conf", format!("Acquire::https::CaInfo \"{whole}\";\n")),
        ("SYSTEM_WGETRC", "wgetrc", format!("ca_certificate = {whole}\n")),
    ] {
        if given(variable).is_none()
            && let Ok(path) = write(folder, name, &text)
        {
            env.insert(variable.into(), path.display().to_string());
        }
    }
    env
}

/// A command's variables: its own, over those that the runner was prepared with. Where a variable
/// is a list of options, the command's own come after ours, and don't take their place.
pub fn lay_under(prepared: &Variables, mut own: Variables) -> Variables {
    for (name, ours) in prepared {
        let is_list = [JAVA_OPTIONS, GIT_SETTINGS].contains(&name.as_str());
        let theirs = own.remove(name).or_else(|| given(name).filter(|_| is_list));
        let value = match theirs {
            Some(theirs) if is_list => format!("{ours} {theirs}").trim_end().into(),
            theirs => theirs.unwrap_or(ours.clone()),
        };
        own.insert(name.clone(), value);
    }
    own
}
