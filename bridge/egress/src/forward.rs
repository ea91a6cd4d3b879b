//! Sends one client's requests on, over a connection that is kept between them.

use http::{Request, Response, Uri, Version, header};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use tokio::task::JoinSet;

use crate::gate::{Permit, Target};
use crate::refusal::Refusal;
use crate::route::{Route, Way};

/// How much of a body is held at once, and the longest head that a host may send.
const MOST_BUFFERED: usize = 256 << 10;

/// A connection to a host. Dropping it closes that.
pub struct Link {
    permit: Permit,
    sender: SendRequest<Incoming>,
    proxy: Option<Intercept>,
    /// Whether it has carried a request before this one.
    pub is_reused: bool,
    _driver: JoinSet<hyper::Result<()>>,
}

impl Link {
    /// `kept`, if it is still open and was made under the same permit, or else a new one.
    pub async fn to(permit: Permit, kept: Option<Self>, route: &Route) -> Result<Self, Refusal> {
        if let Some(mut link) = kept.filter(|link| link.permit == permit)
            && link.sender.ready().await.is_ok()
        {
            link.is_reused = true;
            return Ok(link);
        }
        let Way { stream, proxy } = route.way(&permit).await?;
        let (sender, connection) = http1::Builder::new()
            .preserve_header_case(true)
            .max_buf_size(MOST_BUFFERED)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(|error| {
                Refusal::unreachable(&permit.target.host, permit.target.port, error)
            })?;
        let mut driver = JoinSet::new();
        driver.spawn(connection.with_upgrades());
        Ok(Self { permit, sender, proxy, is_reused: false, _driver: driver })
    }

    pub async fn send(
        &mut self,
        mut request: Request<Incoming>,
    ) -> Result<Response<Incoming>, Refusal> {
        let Target { host, port, .. } = &self.permit.target;
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        // Whatever host the client's URL named, only the permitted one is named from here on.
        let slash = if path.starts_with('?') { "/" } else { "" };
        let url = match &self.proxy {
            Some(_) => format!("http://{host}:{port}/{}", path.strip_prefix('/').unwrap_or(path)),
            None => format!("{slash}{path}"),
        };
        *request.uri_mut() =
            Uri::try_from(url).map_err(|_| Refusal::malformed("can't read that URL"))?;
        *request.version_mut() = Version::HTTP_11;
        let headers = request.headers_mut();
        headers.remove("proxy-connection");
        headers.remove(header::PROXY_AUTHORIZATION);
        if let Some(login) = self.proxy.as_ref().and_then(Intercept::basic_auth) {
            headers.insert(header::PROXY_AUTHORIZATION, login.clone());
        }
        let sent = self.sender.send_request(request).await;
        let mut response = sent.map_err(|error| Refusal::unreachable(host, *port, error))?;
        *response.version_mut() = Version::HTTP_11;
        Ok(response)
    }
}
