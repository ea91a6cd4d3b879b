//! This machine's proxy and certificate authorities, without which nothing installs in a sandbox
//! on some networks. They come from the bridge's environment.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use bridge_wire::spec::{Mount, Network};

const PROXIES: [&str; 8] = [
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "ALL_PROXY",
    "all_proxy",
    "NO_PROXY",
    "no_proxy",
];
const AUTHORITIES: [&str; 10] = [
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];

/// The names of the variables that are passed on.
pub fn variables() -> impl Iterator<Item = &'static str> {
    PROXIES.into_iter().chain(AUTHORITIES)
}

/// Their values for a process that starts in another folder.
pub fn absolute_values() -> impl Iterator<Item = (&'static str, OsString)> {
    let absolute = |name| {
        let paths = paths_in(name).filter_map(|path| std::path::absolute(path).ok());
        std::env::join_paths(paths).ok().filter(|value| !value.is_empty())
    };
    let proxies = PROXIES.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    proxies.chain(AUTHORITIES.into_iter().filter_map(move |name| Some((name, absolute(name)?))))
}

/// Each file that a variable names, or that is in a folder which one names.
pub fn authority_files() -> BTreeSet<PathBuf> {
    let files_at = |path: PathBuf| match path.read_dir() {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(_) => vec![path],
    };
    let files = AUTHORITIES.into_iter().flat_map(paths_in).flat_map(files_at);
    files.filter_map(|file| file.canonicalize().ok()).collect()
}

fn paths_in(variable: &str) -> impl Iterator<Item = PathBuf> {
    Vec::from_iter(std::env::split_paths(&std::env::var_os(variable).unwrap_or_default()))
        .into_iter()
}

fn proxies() -> impl Iterator<Item = (String, String)> {
    PROXIES.into_iter().filter_map(|name| Some((name.into(), std::env::var(name).ok()?)))
}

/// Why a proxy is not passed to a sandbox that has no gateway, and what to do about it.
fn obstacle(name: &str, address: &str, network: Network, reach: &[u16]) -> Option<String> {
    let uri = address.trim().parse::<http::Uri>().ok();
    let host = uri.as_ref().and_then(|it| it.host()).unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
    let port = uri.as_ref().and_then(|it| it.port_u16()).unwrap_or(80);
    if name.eq_ignore_ascii_case("NO_PROXY") {
        None
    } else if is_loopback && network != Network::Shared && !reach.contains(&port) {
        Some(format!(
            "is on this machine's loopback, which the sandbox can't reach; use `--reach {port}`"
        ))
    } else {
        address.contains('@').then(|| {
            format!("holds a password, so it is not passed on; to let commands read it, use `--env {name}`")
        })
    }
}

/// What to tell a person if this process has a proxy that a sandbox with no gateway will not get.
/// `is_given` says whether they have set a variable for the sandbox themselves.
pub fn notice(network: Network, reach: &[u16], is_given: impl Fn(&str) -> bool) -> Option<String> {
    if proxies().any(|(name, _)| is_given(&name)) {
        return None;
    }
    proxies()
        .find_map(|(name, it)| Some(format!("{name} {}", obstacle(&name, &it, network, reach)?)))
}

/// The variables that name the proxy, for a sandbox that has no gateway.
pub fn proxies_for(network: Network, reach: &[u16]) -> impl Iterator<Item = (String, String)> {
    proxies().filter(move |(name, address)| obstacle(name, address, network, reach).is_none())
}

/// The variables that name authorities, and the mounts that they need. `sees` says whether the
/// sandbox has a file of this machine anyway.
pub fn authorities(
    sees: impl Fn(&Path) -> bool,
    can_move: bool,
) -> (BTreeMap<String, String>, Vec<Mount>) {
    let mut env = BTreeMap::new();
    let mut mounts = Vec::<Mount>::new();
    for name in AUTHORITIES {
        let real = std::env::var_os(name).and_then(|path| Path::new(&path).canonicalize().ok());
        let Some(host) = real.as_deref().and_then(Path::to_str) else { continue };
        let mut inside = host.to_owned();
        if !sees(Path::new(host)) {
            // Not at its own path, where an image's packages must be free to write.
            if can_move {
                inside = format!("/.evermore/authorities/{name}");
            }
            mounts.push(Mount { host: host.into(), inside: inside.clone(), writable: false });
        }
        env.insert(name.into(), inside);
    }
    (env, mounts)
}
