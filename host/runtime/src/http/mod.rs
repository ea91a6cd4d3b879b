//! The component's only way out: HTTP to one origin, over connections that the host keeps.

mod errors;
mod pool;
mod reply;

use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use url::{Origin, Url};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

pub use pool::{Pool, is_loopback};
use reply::Reply;

/// Cloudflare's cap on a request's body.
const MAX_REQUEST_BYTES: usize = 100_000_000;

type Background = Box<dyn Future<Output = Result<(), Error>> + Send>;

/// Lets through requests to one origin (scheme, host and port), or none.
pub struct Gate {
    pub pool: Arc<Pool>,
    pub origin: Option<Origin>,
}

impl WasiHttpHooks for Gate {
    fn set_host_header(&mut self) -> bool {
        false
    }

    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Background,
    ) -> Box<dyn Future<Output = Result<(http::Response<WasiBody>, Background), Error>> + Send>
    {
        let url = Url::parse(&request.uri().to_string()).ok();
        let url = url.filter(|url| {
            Some(url.origin()) == self.origin
                && url.username().is_empty()
                && url.password().is_none()
        });
        let pool = self.pool.clone();
        Box::new(async move {
            let response = send(
                pool,
                url.ok_or(Error::HttpRequestDenied)?,
                request,
                options.unwrap_or_default(),
            )
            .await?;
            Ok((response, Box::new(async { Ok(()) }) as Background))
        })
    }
}

async fn send(
    pool: Arc<Pool>,
    url: Url,
    request: http::Request<WasiBody>,
    options: RequestOptions,
) -> Result<http::Response<WasiBody>, Error> {
    let (head, body) = request.into_parts();
    // Whole, so that a small request leaves in one packet.
    let body = Limited::new(body, MAX_REQUEST_BYTES)
        .collect()
        .await
        .map_err(|_| Error::HttpRequestBodySize(None))?
        .to_bytes();
    let connections =
        pool.connections(&url).map_err(|error| Error::InternalError(Some(error.to_string())))?;
    let mut request = reqwest::Request::new(head.method, url);
    *request.headers_mut() = head.headers;
    *request.body_mut() = (!body.is_empty()).then(|| body.into());
    let silence_limit = options.first_byte_timeout.unwrap_or(Duration::MAX);
    let client = connections.client().await;
    let Ok(response) = tokio::time::timeout(silence_limit, client.execute(request)).await else {
        connections.distrust();
        return Err(Error::ConnectionReadTimeout);
    };
    let response = http::Response::from(response.map_err(|error| errors::classify(&error))?);
    Ok(response
        .map(|body| Reply::new(body, options.between_bytes_timeout, connections).boxed_unsync()))
}
