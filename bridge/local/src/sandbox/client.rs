//! Requests to one runner, over connections that are kept for the next.

use std::fs::File;
use std::io::ErrorKind;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use bridge_runner::lock;
use bridge_runner::web::{self, Answer, Body, Response};
use bridge_wire::MAX_BODY_BYTES;
use bridge_wire::command::Directory;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::runner::{BOOT_HEADER, KEY_HEADER, RunnerStatus};
use http::Method;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use tokio::net::UnixStream;

use super::folder::socket_path;

pub struct Client {
    folder: File,
    key: String,
    pub boot_id: OnceLock<String>,
    /// Busy ones too: each becomes ready again when its reply has been read.
    connections: Mutex<Vec<SendRequest<Body>>>,
}

fn unreachable(cause: impl std::fmt::Display) -> ErrorBody {
    ErrorBody::new(ErrorCode::Unavailable, format!("the sandbox's runner did not answer: {cause}"))
}

/// Gives up on a runner that holds a request for longer than `limit`.
pub async fn within<T>(limit: Duration, call: impl Future<Output = Answer<T>>) -> Answer<T> {
    tokio::time::timeout(limit, call).await.unwrap_or_else(|_| Err(unreachable("it took too long")))
}

impl Client {
    pub fn new(folder: File, key: String) -> Self {
        Self { folder, key, boot_id: OnceLock::new(), connections: Mutex::default() }
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    async fn connection(&self) -> Answer<SendRequest<Body>> {
        {
            let mut connections = lock(&self.connections);
            connections.retain(|connection| !connection.is_closed());
            if let Some(index) = connections.iter().rposition(SendRequest::is_ready) {
                return Ok(connections.remove(index));
            }
        }
        let stream = loop {
            match UnixStream::connect(socket_path(&self.folder)).await {
                // Its queue of connections is full.
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
                connected => break connected.map_err(unreachable)?,
            }
        };
        let (sender, connection) = handshake(TokioIo::new(stream)).await.map_err(unreachable)?;
        tokio::spawn(connection);
        Ok(sender)
    }

    /// Closes one spare connection, so that those of a burst don't stay for ever.
    pub fn shed_connection(&self) {
        let mut connections = lock(&self.connections);
        if connections.iter().filter(|connection| connection.is_ready()).count() > 4 {
            let oldest = connections.iter().position(SendRequest::is_ready);
            oldest.map(|index| connections.remove(index));
        }
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        body: Body,
    ) -> Answer<http::Response<Incoming>> {
        let mut request =
            http::Request::builder().method(method).uri(path).header(KEY_HEADER, &self.key);
        if let Some(boot_id) = self.boot_id.get() {
            request = request.header(BOOT_HEADER, boot_id);
        }
        let request = request.body(body).map_err(web::invalid)?;
        let mut connection = self.connection().await?;
        let response = connection.send_request(request).await.map_err(unreachable)?;
        lock(&self.connections).push(connection);
        Ok(response)
    }

    /// Passes a request on, and returns only the parts of the reply that a forger may choose.
    pub async fn forward(&self, method: Method, path: &str, body: Body) -> Answer {
        let (head, body) = self.send(method, path, body).await?.into_parts();
        let mut response = Response::new(body.boxed_unsync());
        *response.status_mut() = head.status;
        for name in [CONTENT_TYPE, RETRY_AFTER] {
            if let Some(value) = head.headers.get(&name) {
                response.headers_mut().insert(name, value.clone());
            }
        }
        Ok(response)
    }

    /// A request whose reply the bridge reads itself.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: String,
    ) -> Answer<T> {
        let (head, body) = self.send(method, path, web::whole(body)).await?.into_parts();
        let bytes = web::read_body(body, MAX_BODY_BYTES).await.map_err(unreachable)?;
        if head.status.is_success() {
            return serde_json::from_slice(&bytes).map_err(unreachable);
        }
        match serde_json::from_slice::<ErrorBody>(&bytes).map_err(unreachable)? {
            // Whether a lease is lost, or a token wrong, is for the bridge to say.
            error if matches!(error.error, ErrorCode::LeaseLost | ErrorCode::Unauthorized) => {
                Err(unreachable(error))
            }
            error => Err(error),
        }
    }

    pub async fn status(&self) -> Answer<RunnerStatus> {
        self.call(Method::GET, "/status", String::new()).await
    }

    pub async fn stop(&self) -> Answer<()> {
        self.call::<serde::de::IgnoredAny>(Method::POST, "/stop", String::new()).await.map(drop)
    }

    /// Creates a directory, and returns its path as commands see it.
    pub async fn make_directory(&self, path: &str) -> Answer<String> {
        let body = serde_json::json!(Directory { path: path.into() }).to_string();
        let Directory { path } = self.call(Method::POST, "/directories", body).await?;
        Directory::check(&path).map_err(unreachable)?;
        Ok(path)
    }
}
