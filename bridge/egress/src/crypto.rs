//! The cryptography behind both sides' TLS.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

/// The names by which TLS agrees on a version of HTTP.
pub const HTTP2: &[u8] = b"h2";
pub const HTTP1: &[u8] = b"http/1.1";

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but the program links no other"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
