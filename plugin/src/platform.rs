//! What the provider needs from the world: a clock, randomness, a log, HTTP and a console.

use std::time::Duration;

use async_trait::async_trait;
use bridge_wire::command::Control;
use bridge_wire::frame::Stream;

pub use crate::wit::Severity;

#[async_trait(?Send)]
pub trait Platform {
    /// A monotonic clock.
    fn now(&self) -> Duration;
    async fn sleep(&self, time: Duration);
    fn random(&self) -> u64;
    fn log(&self, severity: Severity, message: &str);
    /// Sends one request, once, and follows no redirect.
    async fn send(&self, request: Request<'_>) -> Result<Response, NetError>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Get,
    Put,
    Post,
    Delete,
}

/// It has no `Debug`, since its headers hold the token.
pub struct Request<'a> {
    pub method: Method,
    pub secure: bool,
    /// The host and port.
    pub authority: &'a str,
    /// The path and query.
    pub path: String,
    pub headers: Vec<(&'static str, String)>,
    pub body: &'a [u8],
    /// How long to wait for the reply, and then for each further byte.
    pub silence: Duration,
}

pub struct Response {
    pub status: u16,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Box<dyn Body>,
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

#[async_trait(?Send)]
pub trait Body {
    /// The next bytes; none at the end.
    async fn next(&mut self) -> Result<Option<Vec<u8>>, NetError>;
}

/// Why no whole reply came.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NetError {
    Dns,
    Refused,
    /// No connection was made, for another reason.
    NoRoute,
    Certificate,
    Tls,
    /// The host doesn't let the plugin reach that origin.
    Denied,
    /// Something answered, and not in HTTP.
    NotHttp,
    Silent,
    Cut,
}

impl NetError {
    /// Whether the request is known not to have left this machine.
    pub fn sent_nothing(&self) -> bool {
        !matches!(self, Self::NotHttp | Self::Silent | Self::Cut)
    }
}

/// The host's end of a command's streams.
#[async_trait(?Send)]
pub trait Console {
    /// Up to `most` bytes of stdin, without waiting.
    fn read(&self, most: usize) -> Input;
    /// Waits until `read` may have something other than [`Input::Idle`].
    async fn readable(&self);
    /// Delivers output, waiting for a slow reader. Output that nobody reads any more is dropped.
    async fn write(&self, stream: Stream, bytes: &[u8]);
    async fn next_control(&self) -> Control;
    fn started(&self) {}
    fn gap(&self, _bytes: u64) {}
    /// Ends stdout while the command goes on, for a console that can tell its reader so.
    fn end_stdout(&self) {}
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Input {
    Data(Vec<u8>),
    Idle,
    End,
    /// Stdin could not be read, which must not be passed off as its end.
    Broken,
}
