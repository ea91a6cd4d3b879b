//! Whether the host will trust a local bridge's certificate when it dials its Runner. If it does
//! not, it tries for a minute and a half, and then fails without saying why.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::sync::Mutex;

use bridge_runner::lock;
use host_sandbox::{Certificate, Environment, Error, ErrorKind, Result};

use crate::host_process::HostProcess;
use crate::quirks::quoted;

const VARIABLE: &str = "NODE_EXTRA_CA_CERTS";
/// With one of these, Node trusts what no file here tells of.
const OTHER_STORES: [&str; 2] = ["--use-system-ca", "--use-openssl-ca"];

#[derive(Default)]
pub struct Trust {
    /// The certificates that the host's file was seen to lack. Node reads that only as it starts.
    missed: Mutex<HashSet<String>>,
}

impl Trust {
    /// Fails if the host is sure not to reach an ingress on this environment's bridge.
    pub async fn check(&self, environment: &Environment) -> Result<()> {
        let certificate = environment.ingress_certificate().await?;
        let remedy =
            certificate.zip(HostProcess::find()).and_then(|(it, host)| self.remedy(&host, &it));
        let Some(remedy) = remedy else { return Ok(()) };
        let message =
            "the host does not trust the local bridge's certificate, so it can't reach its Runner";
        Err(Error::new(ErrorKind::Unsupported, "untrusted_bridge", message).with_hint(remedy))
    }

    fn remedy(&self, host: &HostProcess, certificate: &Certificate) -> Option<String> {
        if has_other_trust(host) {
            return None;
        }
        let ours = quoted(&certificate.path);
        let theirs = host.variable(VARIABLE).map(|path| host.resolve(path));
        let has_it =
            |path: &Path| fs::read(path).is_ok_and(|text| contains(&text, &certificate.pem));
        let mut missed = lock(&self.missed);
        if theirs.as_deref().is_some_and(has_it) {
            let is_newer = host.started_at().is_some_and(|at| at < certificate.made_at);
            return (is_newer || missed.contains(&certificate.pem)).then(|| {
                format!("start the host again, since it reads {VARIABLE} only as it starts")
            });
        }
        missed.insert(certificate.pem.clone());
        Some(match theirs.filter(|path| fs::File::open(path).is_ok()) {
            Some(theirs) => {
                let theirs = quoted(&theirs.to_string_lossy());
                format!("run `(echo; cat {ours}) >>{theirs}`, and start the host again")
            }
            None if has_it(certificate.path.as_ref()) => {
                format!("start the host with `{VARIABLE}={ours}`")
            }
            None => format!(
                "copy the bridge's {ours} to where the host's user can read it, and start the host with {VARIABLE} naming that copy"
            ),
        })
    }
}

fn has_other_trust(host: &HostProcess) -> bool {
    let options = host.variable("NODE_OPTIONS").unwrap_or_default();
    let arguments = host.arguments();
    OTHER_STORES.iter().any(|store| options.contains(store) || arguments.contains(&store.into()))
        || host.variable("NODE_USE_SYSTEM_CA") == Some("1")
        || host.variable("NODE_TLS_REJECT_UNAUTHORIZED") == Some("0")
}

/// A bundle's lines may end, or be wrapped, in another way than the certificate's own.
fn contains(bundle: &[u8], pem: &str) -> bool {
    let plain = |text: &[u8]| Vec::from_iter(text.iter().copied().filter(u8::is_ascii_graphic));
    memchr::memmem::find(&plain(bundle), &plain(pem.as_bytes())).is_some()
}
