//! Writes the certificates that commands trust.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use bridge_wire::egress::join_certificates;
use tokio::time::sleep;

use crate::setup::Setup;

/// Every authority, for programs whose variable replaces what they trust.
pub const BUNDLE: &str = "bundle.crt";
/// Only those that the image lacks, for Node, whose variable adds to what it trusts.
pub const EXTRAS: &str = "extras.crt";
/// The authority that these two were last made with.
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

/// Whether the authority has come, and is trusted now. A platform that `renews` it for each
/// container does so some time after the start, and restored files hold the old one until then.
pub async fn install(authority: &Path, folder: &Path, renews: bool) -> io::Result<bool> {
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
            return trust(current, folder).map(|()| true);
        }
        sleep(POLL).await;
    }
    Ok(false)
}

/// Catches an authority that comes later than it should.
async fn follow(authority: PathBuf, folder: PathBuf) {
    for _ in 0..120 {
        sleep(Duration::from_secs(1)).await;
        let (current, installed) = (read(&authority), read(&folder.join(INSTALLED)));
        if !current.is_empty() && current != installed {
            _ = trust(current, &folder);
        }
    }
}

fn read(path: &Path) -> String {
    join_certificates(fs::read(path))
}

fn trust(authority: String, folder: &Path) -> io::Result<()> {
    let named = |variable| fs::read(given(variable)?).ok();
    let extras = [Some(authority.clone().into_bytes()), named("NODE_EXTRA_CA_CERTS")];
    let extras = join_certificates(extras.into_iter().flatten());
    let system = SYSTEM_BUNDLES.iter().find_map(|path| fs::read(path).ok());
    let others = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"].map(named);
    let all = [Some(extras.clone().into_bytes()), system].into_iter().chain(others);
    write(&folder.join(BUNDLE), &join_certificates(all.flatten()))?;
    write(&folder.join(EXTRAS), &extras)?;
    write(&folder.join(INSTALLED), &authority)
}

/// What the sandbox's spec or image sets a variable to.
pub fn given(variable: &str) -> Option<String> {
    Setup::get().env.get(variable).cloned().or_else(|| std::env::var(variable).ok())
}

/// No command sees half of a file. One that is right is left, so that a full disk still wakes.
pub fn write(path: &Path, text: &str) -> io::Result<()> {
    if fs::read(path).is_ok_and(|present| present == text.as_bytes()) {
        return Ok(());
    }
    let draft = path.with_extension("new");
    fs::write(&draft, text)?;
    fs::set_permissions(&draft, Permissions::from_mode(0o644))?;
    fs::rename(draft, path)
}
