//! The certificate with which the bridge answers TLS on loopback. Whoever trusts it trusts no other
//! host by that, even if its key is stolen.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::UNIX_EPOCH;

use bridge_runner::write_for_all;
use bridge_wire::ingress::{Certificate, LOOPBACK_HOSTS};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::disk::{self, Outlasts};

/// The key and then the certificate. The name has the format's version.
const PRIVATE: &str = "loopback-v1.key";
/// The certificate alone, for a host to trust.
const PUBLIC: &str = "loopback.crt";
const CERTIFICATE_BEGINS: &str = "-----BEGIN CERTIFICATE-----";

/// One that is missing or damaged is made anew.
pub fn load(folder: &Path) -> io::Result<(Certificate, ServerConfig)> {
    // Several bridges may share the folder, and start at once.
    let turn = File::open(folder)?;
    turn.lock()?;
    let private = folder.join(PRIVATE);
    let stored = disk::if_found(fs::read(&private))?.unwrap_or_default();
    let (pem, config) = parse(&String::from_utf8_lossy(&stored)).or_else(|_| {
        let made = bridge_egress::self_signed(&LOOPBACK_HOSTS, "Evermore local bridge");
        let (key, certificate) = made.map_err(io::Error::other)?;
        let both = key + &certificate;
        disk::replace(&private, Some(both.as_bytes()), Outlasts::PowerCut)?;
        parse(&both).map_err(io::Error::other)
    })?;
    let public = std::path::absolute(folder.join(PUBLIC))?;
    // An operator may have added other certificates, since a host is told of one file alone.
    if !fs::read_to_string(&public).is_ok_and(|text| text.contains(&pem)) {
        write_for_all(folder, PUBLIC, &pem)?;
    }
    let made = private.metadata()?.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
    let path = public.display().to_string();
    Ok((Certificate { pem, path, made_at: made.as_millis() as u64 }, config))
}

/// The certificate as PEM, and what a server needs.
fn parse(both: &str) -> Result<(String, ServerConfig), Box<dyn std::error::Error + Send + Sync>> {
    let (key, pem) = both.split_at(both.find(CERTIFICATE_BEGINS).ok_or("no certificate")?);
    let chain = vec![CertificateDer::from_pem_slice(pem.as_bytes())?];
    let config = ServerConfig::builder_with_provider(bridge_egress::crypto_provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes())?)?;
    Ok((pem.into(), config))
}
