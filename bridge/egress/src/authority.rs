//! The certificate authority that sandboxes trust, and the certificates that it issues.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, date_time_ymd,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

use crate::crypto::{HTTP1, HTTP2, provider};

const MOST_CACHED: usize = 64;

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    issued: Mutex<HashMap<(String, bool), Arc<ServerConfig>>>,
}

impl Authority {
    /// A new key, as PEM.
    pub fn new_key() -> io::Result<String> {
        Ok(KeyPair::generate().map_err(io::Error::other)?.serialize_pem())
    }

    /// Whoever trusts one authority made from a key trusts every other made from it.
    pub fn from_key(pem: &str) -> io::Result<Self> {
        let key = KeyPair::from_pem(pem).map_err(io::Error::other)?;
        let name = format!("Evermore sandbox {}", mark_of(&key));
        let mut params = named(CertificateParams::default(), &name);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = CertifiedIssuer::self_signed(params, key).map_err(io::Error::other)?;
        Ok(Self { issuer, issued: Mutex::default() })
    }

    /// Its own certificate, as PEM.
    pub fn certificate(&self) -> String {
        self.issuer.pem()
    }

    pub(crate) fn has_key_of(&self, other: &Self) -> bool {
        self.issuer.key().public_key_raw() == other.issuer.key().public_key_raw()
    }

    /// What a TLS server needs to answer as `host`.
    pub(crate) fn server(&self, host: &str, is_http2: bool) -> io::Result<Arc<ServerConfig>> {
        let mut issued = self.issued.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(config) = issued.get(&(host.into(), is_http2)) {
            return Ok(config.clone());
        }
        if issued.len() >= MOST_CACHED {
            issued.clear();
        }
        let mut config = self.issue(host).map_err(io::Error::other)?;
        config.alpn_protocols = match is_http2 {
            true => vec![HTTP2.into()],
            false => vec![HTTP1.into(), b"http/1.0".into()],
        };
        let config = Arc::new(config);
        issued.insert((host.into(), is_http2), config.clone());
        Ok(config)
    }

    fn issue(&self, host: &str) -> Result<ServerConfig, Box<dyn std::error::Error + Send + Sync>> {
        let names = [host.trim_matches(['[', ']']).to_owned()];
        let mut params = of_server(names.into(), "Evermore sandbox gateway")?;
        // Python 3.13 and later refuse a certificate without it.
        params.use_authority_key_identifier_extension = true;
        // The serial number comes from the key, so each certificate has its own.
        let key = KeyPair::generate()?;
        let chain = vec![params.signed_by(&key, &self.issuer)?.der().clone()];
        Ok(ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?)
    }
}

/// A new key and its certificate, as PEM, for a server at these hosts. It signs that itself, and can
/// sign no other.
pub fn self_signed(hosts: &[&str], name: &str) -> Result<(String, String), rcgen::Error> {
    let key = KeyPair::generate()?;
    let hosts = hosts.iter().map(|&host| host.into()).collect();
    let params = of_server(hosts, &format!("{name} {}", mark_of(&key)))?;
    Ok((key.serialize_pem(), params.self_signed(&key)?.pem()))
}

/// OpenSSL looks an issuer up by name, and a program may trust those of two bridges.
fn mark_of(key: &KeyPair) -> String {
    key.public_key_raw().iter().rev().take(4).map(|it| format!("{it:02x}")).collect()
}

fn of_server(hosts: Vec<String>, name: &str) -> Result<CertificateParams, rcgen::Error> {
    let mut params = named(CertificateParams::new(hosts)?, name);
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    Ok(params)
}

fn named(mut params: CertificateParams, name: &str) -> CertificateParams {
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = date_time_ymd(2020, 1, 1);
    params.not_after = date_time_ymd(2100, 1, 1);
    params
}
