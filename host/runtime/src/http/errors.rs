//! From the HTTP client's errors to WASI's, which tell DNS, TLS and a refusal apart.

use std::error::Error as StdError;
use std::io;

use wasmtime_wasi_http::Error;

pub fn classify(error: &reqwest::Error) -> Error {
    if !error.is_connect() {
        let not_http = causes(error)
            .any(|cause| cause.downcast_ref::<hyper::Error>().is_some_and(hyper::Error::is_parse));
        return if not_http { Error::HttpProtocolError } else { Error::ConnectionTerminated };
    }
    let known = causes(error).find_map(|cause| {
        match (cause.downcast_ref(), cause.downcast_ref::<io::Error>()) {
            (Some(rustls::Error::InvalidCertificate(_)), _) => Some(Error::TlsCertificateError),
            (Some(_), _) => Some(Error::TlsProtocolError),
            (_, Some(io)) if io.kind() == io::ErrorKind::ConnectionRefused => {
                Some(Error::ConnectionRefused)
            }
            // The client has no type for this.
            _ if cause.to_string().starts_with("dns error") => {
                Some(Error::DnsError { rcode: None, info_code: None })
            }
            _ => None,
        }
    });
    known.unwrap_or(Error::DestinationUnavailable)
}

/// An `io::Error` hides the error that it wraps from `source`, so this looks inside those too.
fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&cause| match cause.downcast_ref::<io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as _),
        None => cause.source(),
    })
}
