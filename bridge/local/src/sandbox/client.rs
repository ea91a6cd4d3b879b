//! Requests to one runner, over connections that are kept for the next.

use std::fs::File;
use std::io::ErrorKind;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use bridge_http::MOST_HEADERS;
use bridge_leases::{Outcome, RunnerCall};
use bridge_runner::lock;
use bridge_wire::MAX_BODY_BYTES;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::runner::{
    BOOT_HEADER, HOLDER_HEADER, KEY_HEADER, PREVIEW_PATH, PREVIEW_PORT_HEADER, RunnerStatus,
};
use http::Method;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use hyper::client::conn::http1::{Builder, Connection, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::net::UnixStream;

use super::folder::socket_path;
use crate::tasks::Tasks;

/// How many idle connections are kept after a burst.
const SPARE_CONNECTIONS: usize = 4;

type Answer<T> = Result<T, ErrorBody>;

pub struct Client {
    folder: File,
    pub key: String,
    pub boot_id: OnceLock<String>,
    /// Busy ones too: each becomes ready again when its reply has been read.
    connections: Mutex<Vec<SendRequest<Body>>>,
}

fn unreachable(cause: impl std::fmt::Display) -> ErrorBody {
    ErrorBody::new(ErrorCode::Unavailable, cause.to_string())
}

/// Gives up on a runner that holds a request for longer than `limit`.
pub async fn within<T>(limit: Duration, call: impl Future<Output = Answer<T>>) -> Answer<T> {
    tokio::time::timeout(limit, call).await.unwrap_or_else(|_| Err(unreachable("it took too long")))
}

impl Client {
    pub fn new(folder: File, key: String) -> Self {
        Self { folder, key, boot_id: OnceLock::new(), connections: Mutex::default() }
    }

    async fn connection(&self) -> Answer<SendRequest<Body>> {
        {
            let mut connections = lock(&self.connections);
            connections.retain(|connection| !connection.is_closed());
            if let Some(index) = connections.iter().rposition(SendRequest::is_ready) {
                return Ok(connections.remove(index));
            }
        }
        let (sender, connection) = self.connect().await?;
        tokio::spawn(connection);
        Ok(sender)
    }

    async fn connect(&self) -> Answer<(SendRequest<Body>, Connection<TokioIo<UnixStream>, Body>)> {
        let stream = loop {
            match UnixStream::connect(socket_path(&self.folder)).await {
                // Its queue of connections is full.
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
                connected => break connected.map_err(unreachable)?,
            }
        };
        let handshake = Builder::new().max_headers(MOST_HEADERS).handshake(TokioIo::new(stream));
        handshake.await.map_err(unreachable)
    }

    /// A request that shows the runner's key, and that another boot refuses.
    fn request(&self, method: Method, path: &str) -> http::request::Builder {
        let request =
            http::Request::builder().method(method).uri(path).header(KEY_HEADER, &self.key);
        match self.boot_id.get() {
            Some(boot_id) => request.header(BOOT_HEADER, boot_id),
            None => request,
        }
    }

    /// Closes spare connections, so that those of a burst don't stay for ever.
    pub fn shed_connections(&self) {
        let mut idle = 0;
        lock(&self.connections).retain(|connection| {
            idle += usize::from(connection.is_ready());
            !connection.is_ready() || idle <= SPARE_CONNECTIONS
        });
    }

    /// Passes a request on, and returns only the parts of the reply that a forger may choose.
    pub async fn forward(
        &self,
        method: Method,
        path: &str,
        holder: Option<u64>,
        body: Body,
    ) -> Answer<Response> {
        let mut request = self.request(method, path);
        if let Some(holder) = holder {
            request = request.header(HOLDER_HEADER, holder);
        }
        let request = request.body(body).map_err(ErrorBody::invalid)?;
        let mut connection = self.connection().await?;
        let (head, body) =
            connection.send_request(request).await.map_err(unreachable)?.into_parts();
        lock(&self.connections).push(connection);
        let mut response = Response::new(Body::new(body));
        *response.status_mut() = head.status;
        for name in [CONTENT_TYPE, RETRY_AFTER] {
            if let Some(value) = head.headers.get(&name) {
                response.headers_mut().insert(name, value.clone());
            }
        }
        Ok(response)
    }

    /// Passes a visitor's request on to a port, and returns the whole reply, which may be an upgrade.
    /// It has a connection of its own, which ends when `tasks` are stopped.
    pub async fn visit(
        &self,
        port: u16,
        visit: http::Request<Body>,
        tasks: &Tasks,
    ) -> Answer<Response> {
        let (head, body) = visit.into_parts();
        let path = head.uri.path_and_query().map_or("/", |it| it.as_str());
        let request = self.request(head.method, &format!("{PREVIEW_PATH}{path}"));
        let request = request.header(PREVIEW_PORT_HEADER, port);
        let request =
            head.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let request = request.body(body).map_err(ErrorBody::invalid)?;
        let (mut sender, connection) = self.connect().await?;
        tasks.spawn(async move { _ = connection.with_upgrades().await });
        Ok(sender.send_request(request).await.map_err(unreachable)?.map(Body::new))
    }

    /// The status and the text of a reply that the bridge reads itself.
    async fn fetch(&self, path: &str, body: Option<String>) -> Answer<(u16, String)> {
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let (head, body) =
            self.forward(method, path, None, body.unwrap_or_default().into()).await?.into_parts();
        let bytes = bridge_http::read_body(body, MAX_BODY_BYTES).await?;
        Ok((head.status.as_u16(), String::from_utf8_lossy(&bytes).into()))
    }

    pub async fn call(&self, call: RunnerCall) -> Answer<Outcome> {
        let limit = Duration::from_millis(call.timeout_ms);
        let (status, body) = within(limit, self.fetch(&call.path, call.body)).await?;
        Ok(Outcome::Answered { status, body })
    }

    pub async fn status(&self) -> Answer<RunnerStatus> {
        serde_json::from_str(&self.fetch("/status", None).await?.1).map_err(unreachable)
    }
}
