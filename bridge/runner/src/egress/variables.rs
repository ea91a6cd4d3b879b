//! The variables by which programs find the proxy and its authority, and the files that they name.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;

use super::trust::{Bundles, given};
use crate::folder::write;

const BUNDLES: [&str; 12] = [
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "HTTPLIB2_CA_CERTS",
    "NIX_SSL_CERT_FILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
    // A `cafile` in the machine's npmrc would set NODE_EXTRA_CA_CERTS aside.
    "npm_config_cafile",
];
const PROXIES: [&str; 6] = [
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "YARN_HTTPS_PROXY",
    "YARN_HTTP_PROXY",
];
/// The sandbox's own servers.
const DIRECT: &str = "localhost,127.0.0.1,::1,0.0.0.0";

pub type Variables = BTreeMap<String, String>;

pub fn for_trust(bundles: &Bundles, folder: &Path) -> Variables {
    let whole = bundles.whole.display().to_string();
    let mut env: Variables = BUNDLES.map(|name| (name.into(), whole.clone())).into();
    env.insert("NODE_EXTRA_CA_CERTS".into(), bundles.extras.display().to_string());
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

pub fn for_proxy(proxy: SocketAddr, folder: &Path) -> Variables {
    let mut env: Variables = PROXIES.map(|name| (name.into(), format!("http://{proxy}"))).into();
    env.extend(["NO_PROXY", "no_proxy"].map(|name| (name.into(), DIRECT.into())));
    env.insert("NODE_USE_ENV_PROXY".into(), "1".into());
    if let Ok(preload) = write(folder, "preload.cjs", include_str!("preload.cjs")) {
        let options = given("NODE_OPTIONS").unwrap_or_default();
        let options = format!("--require \"{}\" {options}", preload.display());
        env.insert("NODE_OPTIONS".into(), options.trim_end().into());
    }
    env
}
