//! The variables by which programs find the proxy and its authority, and the files that they name.

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::path::Path;

use super::trust::{BUNDLE, EXTRAS, given, write};

const BUNDLES: [&str; 11] = [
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

type Variables = BTreeMap<String, String>;

pub fn for_trust(folder: &Path) -> io::Result<Variables> {
    let path = |name: &str| folder.join(name).display().to_string();
    let mut env: Variables = BUNDLES.map(|name| (name.into(), path(BUNDLE))).into();
    env.insert("NODE_EXTRA_CA_CERTS".into(), path(EXTRAS));

    // apt and wget have no variable for a bundle, but each has one for a file of settings.
    let apt = format!("Acquire::https::CaInfo \"{}\";\n", path(BUNDLE));
    let wget = format!("ca_certificate = {}\n", path(BUNDLE));
    for (variable, name, text) in
        [("APT_CONFIG", "apt.conf", apt), ("SYSTEM_WGETRC", "wgetrc", wget)]
    {
        if given(variable).is_none() {
            write(&folder.join(name), &text)?;
            env.insert(variable.into(), path(name));
        }
    }
    Ok(env)
}

pub fn for_proxy(folder: &Path, proxy: SocketAddr) -> io::Result<Variables> {
    let mut env: Variables = PROXIES.map(|name| (name.into(), format!("http://{proxy}"))).into();
    env.extend(["NO_PROXY", "no_proxy"].map(|name| (name.into(), DIRECT.into())));
    env.insert("NODE_USE_ENV_PROXY".into(), "1".into());

    let preload = folder.join("preload.cjs");
    write(&preload, include_str!("preload.cjs"))?;
    let options = given("NODE_OPTIONS").unwrap_or_default();
    let options = format!("--require \"{}\" {options}", preload.display());
    env.insert("NODE_OPTIONS".into(), options.trim_end().into());
    Ok(env)
}
