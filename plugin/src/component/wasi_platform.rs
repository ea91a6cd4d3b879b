//! The [`Platform`] on WASI's clocks, randomness and HTTP.

use std::time::Duration;

use async_trait::async_trait;
use wasi::clocks::monotonic_clock;
use wasi::http::outgoing_handler;
use wasi::http::types::{self as http, ErrorCode};
use wasi::io::streams::{InputStream, StreamError};

use super::reactor::{ready, write_all};
use crate::platform::{Body, Method, NetError, Platform, Request, Response, Severity};
use crate::wit::log;

const READ_BYTES: u64 = 1 << 20;

pub struct Wasi;

#[async_trait(?Send)]
impl Platform for Wasi {
    fn now(&self) -> Duration {
        Duration::from_nanos(monotonic_clock::now())
    }

    async fn sleep(&self, time: Duration) {
        ready(monotonic_clock::subscribe_duration(time.as_nanos() as u64)).await;
    }

    fn random(&self) -> u64 {
        wasi::random::random::get_random_u64()
    }

    fn log(&self, severity: Severity, message: &str) {
        log::write(severity, message);
    }

    async fn send(&self, request: Request<'_>) -> Result<Response, NetError> {
        let (outgoing, body, options) = head(&request).ok_or(NetError::Denied)?;
        let pending = outgoing_handler::handle(outgoing, Some(options))?;
        // If the body can't be sent, the reply says why.
        if let Ok(stream) = body.write() {
            _ = write_all(&stream, request.body).await;
        }
        _ = http::OutgoingBody::finish(body, None);
        ready(pending.subscribe()).await;
        let response = pending.get().and_then(Result::ok).ok_or(NetError::Cut)??;
        let headers = response.headers().entries().into_iter();
        let headers = headers
            .map(|(name, value)| {
                (name.to_ascii_lowercase(), String::from_utf8_lossy(&value).into_owned())
            })
            .collect();
        let body = response.consume().map_err(|()| NetError::Cut)?;
        let stream = body.stream().map_err(|()| NetError::Cut)?;
        Ok(Response {
            status: response.status(),
            headers,
            body: Box::new(Incoming { stream, _body: body }),
        })
    }
}

fn head(
    request: &Request,
) -> Option<(http::OutgoingRequest, http::OutgoingBody, http::RequestOptions)> {
    let mut headers: Vec<_> = request
        .headers
        .iter()
        .map(|(name, value)| ((*name).to_owned(), value.clone().into_bytes()))
        .collect();
    if matches!(request.method, Method::Put | Method::Post) {
        headers.push(("content-length".into(), request.body.len().to_string().into_bytes()));
    }
    let outgoing = http::OutgoingRequest::new(http::Fields::from_list(&headers).ok()?);
    let method = match request.method {
        Method::Get => http::Method::Get,
        Method::Put => http::Method::Put,
        Method::Post => http::Method::Post,
        Method::Delete => http::Method::Delete,
    };
    outgoing.set_method(&method).ok()?;
    outgoing
        .set_scheme(Some(if request.secure { &http::Scheme::Https } else { &http::Scheme::Http }))
        .ok()?;
    outgoing.set_authority(Some(request.authority)).ok()?;
    outgoing.set_path_with_query(Some(&request.path)).ok()?;
    let options = http::RequestOptions::new();
    let silence = Some(request.silence.as_nanos() as u64);
    options.set_first_byte_timeout(silence).ok()?;
    options.set_between_bytes_timeout(silence).ok()?;
    let body = outgoing.body().ok()?;
    Some((outgoing, body, options))
}

/// The stream comes first, since it must be dropped before its body.
struct Incoming {
    stream: InputStream,
    _body: http::IncomingBody,
}

#[async_trait(?Send)]
impl Body for Incoming {
    async fn next(&mut self) -> Result<Option<Vec<u8>>, NetError> {
        loop {
            ready(self.stream.subscribe()).await;
            match self.stream.read(READ_BYTES) {
                Ok(bytes) if bytes.is_empty() => {}
                Ok(bytes) => return Ok(Some(bytes)),
                Err(StreamError::Closed) => return Ok(None),
                Err(StreamError::LastOperationFailed(error)) => {
                    let code = http::http_error_code(&error).map(NetError::from);
                    return Err(code
                        .filter(|error| *error == NetError::Silent)
                        .unwrap_or(NetError::Cut));
                }
            }
        }
    }
}

impl From<ErrorCode> for NetError {
    fn from(code: ErrorCode) -> Self {
        match code {
            ErrorCode::DnsError(_) | ErrorCode::DnsTimeout | ErrorCode::DestinationNotFound => {
                Self::Dns
            }
            ErrorCode::ConnectionRefused => Self::Refused,
            ErrorCode::DestinationUnavailable
            | ErrorCode::DestinationIpUnroutable
            | ErrorCode::ConnectionTimeout => Self::NoRoute,
            ErrorCode::TlsCertificateError => Self::Certificate,
            ErrorCode::TlsProtocolError | ErrorCode::TlsAlertReceived(_) => Self::Tls,
            ErrorCode::HttpRequestDenied | ErrorCode::DestinationIpProhibited => Self::Denied,
            ErrorCode::ConnectionReadTimeout
            | ErrorCode::ConnectionWriteTimeout
            | ErrorCode::HttpResponseTimeout => Self::Silent,
            ErrorCode::HttpProtocolError => Self::NotHttp,
            _ => Self::Cut,
        }
    }
}
