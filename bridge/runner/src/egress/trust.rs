//! Writes the certificates that commands trust.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use bridge_wire::egress::join_certificates;
use tokio::time::sleep;

use super::stores;
use crate::folder::write;
use crate::setup::Setup;

/// Beside the authority, a local bridge puts its machine's bundle for images that have none. Their
/// programs bring authorities of their own, which the variables replace.
pub const MACHINE_BUNDLE: &str = "machine.crt";
/// The authority that the bundles were last made with.
const INSTALLED: &str = "authority.crt";
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const WAIT: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(25);
/// Cloudflare writes a container's authority within 10 s.
const RENEWAL: Duration = Duration::from_secs(12);

pub struct Bundles {
    /// Every authority, for programs whose variable replaces what they trust.
    pub whole: PathBuf,
    /// Only those that the image lacks, for Node, whose variable adds to what it trusts.
    pub extras: PathBuf,
    /// Every authority, as Java keeps them.
    pub java: Option<PathBuf>,
}

/// The authority's certificates, once they have come. A platform that `renews` it for each
/// container does so some time after the start, and restored files hold the old one until then.
pub async fn wait_for(authority: &Path, folder: &Path, renews: bool) -> Option<String> {
    static AT_START: OnceLock<(Instant, String)> = OnceLock::new();
    let (started, old) = AT_START.get_or_init(|| {
        if renews {
            tokio::spawn(follow(authority.to_owned(), folder.to_owned()));
        }
        (Instant::now(), read(&folder.join(INSTALLED)))
    });
    let asked = Instant::now();
    while asked.elapsed() < WAIT {
        let current = read(authority);
        let is_stale = renews && current == *old && started.elapsed() < RENEWAL;
        if !current.is_empty() && !is_stale {
            return Some(current);
        }
        sleep(POLL).await;
    }
    None
}

/// Catches an authority that comes later than it should.
async fn follow(authority: PathBuf, folder: PathBuf) {
    for _ in 0..120 {
        sleep(Duration::from_secs(1)).await;
        let current = read(&authority);
        let installed = read(&folder.join(INSTALLED));
        if !current.is_empty() && current != installed {
            _ = install(&current, &authority, &folder);
        }
    }
}

/// The authorities that this system trusts.
pub fn system_bundle() -> Option<Vec<u8>> {
    SYSTEM_BUNDLES.iter().find_map(|path| fs::read(path).ok())
}

fn read(path: &Path) -> String {
    join_certificates(fs::read(path))
}

/// `authority` is what `file` holds.
pub fn install(authority: &str, file: &Path, folder: &Path) -> io::Result<Bundles> {
    let named = |variable| fs::read(given(variable)?).ok();
    let extras = [Some(authority.into()), named("NODE_EXTRA_CA_CERTS")];
    let extras = join_certificates(extras.into_iter().flatten());
    let system = system_bundle().or_else(|| fs::read(file.with_file_name(MACHINE_BUNDLE)).ok());
    let others = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"].map(named);
    let all = [Some(extras.clone().into_bytes()), system].into_iter().chain(others);
    let all = join_certificates(all.flatten());
    let whole = write(folder, "bundle.crt", &all)?;
    let java = Some(write(folder, "bundle.jks", stores::for_java(&all))?);
    let policy = write(folder, stores::BROWSER_POLICY, stores::for_browsers(&extras))?;
    // Any other runner's `/etc` may be the machine's.
    if std::process::id() == 1 {
        stores::link_browser_policy(&policy);
    }
    let extras = write(folder, "extras.crt", &extras)?;
    write(folder, INSTALLED, authority).map(|_| Bundles { whole, extras, java })
}

/// What the sandbox's spec or image sets a variable to.
pub fn given(variable: &str) -> Option<String> {
    Setup::get().env.get(variable).cloned().or_else(|| std::env::var(variable).ok())
}
