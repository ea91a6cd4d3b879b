//! Sends one client's requests on to their host, over a connection that is kept between them.

use std::io;
use std::sync::Arc;

use http::{HeaderValue, Method, Request, Uri, Version, header};
use http_body_util::Either;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use crate::crypto::{HTTP1, HTTP2};
use crate::gate::Gate;
use crate::permit::Target;
use crate::refusal::{Answer, Refusal};
use crate::route::{Course, Stream};

/// How much of a body is held at once, and the longest head that a host may send.
const MOST_BUFFERED: usize = 256 << 10;
/// How many headers a request or a reply may have. Some have more than hyper's own limit of 100.
pub const MOST_HEADERS: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    /// HTTP/1 with no TLS, to the machine's proxy.
    Plain,
    Http1,
    Http2,
}

pub struct Forwarder {
    gate: Arc<Gate>,
    course: Course,
    pub protocol: Protocol,
    link: Mutex<Link>,
}

/// A connection to the host. Dropping it closes that.
enum Link {
    Http1 {
        sender: http1::SendRequest<Incoming>,
        _driver: JoinSet<hyper::Result<()>>,
    },
    /// It closes once its last stream has, so that a host's notice of its end cuts none short.
    Http2(http2::SendRequest<Incoming>),
}

impl Forwarder {
    /// `host` has its TLS already.
    pub async fn new(
        gate: &Arc<Gate>,
        course: &Course,
        protocol: Protocol,
        host: Stream,
    ) -> Result<Self, Refusal> {
        let link = Link::over(host, protocol).await.map_err(|error| unreachable(course, error))?;
        Ok(Self { gate: gate.clone(), course: course.clone(), protocol, link: Mutex::new(link) })
    }

    /// Refuses a request, or puts in its secrets and addresses it to the permitted host alone.
    pub fn ready(&self, request: &mut Request<Incoming>) -> Result<(), Refusal> {
        if request.method() == Method::CONNECT {
            return Err(Refusal::malformed("makes no tunnel inside a connection that it reads"));
        }
        let target = &self.course.permit.target;
        let own = format!("{}:{}", target.host, target.port);
        let url = request.uri().clone();
        let is_http2 = self.protocol == Protocol::Http2;
        let authority = is_http2.then(|| url.authority().map_or(&*own, |it| it.as_str()));
        let headers = request.headers_mut();
        if let Ok(own) = HeaderValue::try_from(&own)
            && !is_http2
        {
            headers.entry(header::HOST).or_insert(own);
        }
        self.gate.pass(target, self.protocol != Protocol::Plain, authority, headers)?;
        headers.remove(header::PROXY_AUTHORIZATION);
        if let Some(login) = self.course.plain_proxy().and_then(|proxy| proxy.basic_auth()) {
            headers.insert(header::PROXY_AUTHORIZATION, login.clone());
        }
        let path = url.path_and_query().map_or("/", |path| path.as_str());
        let rest = path.strip_prefix('/').unwrap_or(path);
        let url = match (self.protocol, authority) {
            (_, Some(authority)) => format!("https://{authority}/{rest}"),
            (Protocol::Plain, _) => format!("http://{own}/{rest}"),
            _ if path == "*" => path.into(),
            _ => format!("/{rest}"),
        };
        *request.uri_mut() =
            Uri::try_from(url).map_err(|_| Refusal::malformed("can't read that URL"))?;
        if !is_http2 {
            *request.version_mut() = Version::HTTP_11;
        }
        Ok(())
    }

    pub async fn send(&self, request: Request<Incoming>) -> io::Result<Answer> {
        let mut link = self.link.lock().await;
        if !link.is_ready().await {
            match self.link_again().await {
                Ok(new) => *link = new,
                Err(refusal) => return Ok(refusal.into_answer()),
            }
        }
        let sent = match &mut *link {
            Link::Http1 { sender, .. } => sender.send_request(request).await.map(|mut response| {
                *response.version_mut() = Version::HTTP_11;
                response
            }),
            Link::Http2(sender) => {
                let sending = sender.send_request(request);
                drop(link);
                sending.await
            }
        };
        Ok(sent.map_err(io::Error::other)?.map(Either::Left))
    }

    async fn link_again(&self) -> Result<Link, Refusal> {
        let Self { gate, course, protocol, .. } = self;
        let mut host = gate.route.open(course).await?;
        if *protocol != Protocol::Plain {
            let name = if *protocol == Protocol::Http2 { HTTP2 } else { HTTP1 };
            let secured = gate.route.secure(host, &course.permit.target.host, vec![name.into()]);
            host = secured.await.map_err(|error| unreachable(course, error))?.0;
        }
        Link::over(host, *protocol).await.map_err(|error| unreachable(course, error))
    }
}

impl Link {
    async fn over(host: Stream, protocol: Protocol) -> hyper::Result<Self> {
        let host = TokioIo::new(host);
        if protocol == Protocol::Http2 {
            let (sender, connection) = http2::handshake(TokioExecutor::new(), host).await?;
            tokio::spawn(connection);
            return Ok(Self::Http2(sender));
        }
        let mut builder = http1::Builder::new();
        builder.preserve_header_case(true).max_buf_size(MOST_BUFFERED).max_headers(MOST_HEADERS);
        let (sender, connection) = builder.handshake(host).await?;
        let mut driver = JoinSet::new();
        driver.spawn(connection.with_upgrades());
        Ok(Self::Http1 { sender, _driver: driver })
    }

    async fn is_ready(&mut self) -> bool {
        match self {
            Self::Http1 { sender, .. } => sender.ready().await.is_ok(),
            Self::Http2(sender) => sender.ready().await.is_ok(),
        }
    }
}

fn unreachable(course: &Course, cause: impl std::fmt::Display) -> Refusal {
    let Target { host, port, .. } = &course.permit.target;
    Refusal::unreachable(host, *port, cause)
}
