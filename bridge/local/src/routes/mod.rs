//! The bridge's front door: who may come in, and which protocol they speak.

mod settings;
mod v1;
mod v2;

use std::sync::{Arc, Mutex};
use std::time::Instant;

use bridge_runner::lock;
use bridge_runner::web::{self, Answer, Request, Response};
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::{BRIDGE_HEADER, PREFIX, PREFIX_V1, PROTOCOL};

use crate::leases::Leases;

pub struct Routes {
    pub leases: Arc<Leases>,
    pub token: String,
    pub second_token: Option<String>,
    /// When the last request with a good token came.
    pub last_request: Mutex<Instant>,
}

impl Routes {
    pub async fn answer(self: Arc<Self>, request: Request) -> Response {
        let uri = request.uri().clone();
        let under = |prefix| uri.path().strip_prefix(prefix)?.strip_prefix('/');
        // The host is known under two names, and its 0.1 plugin uses its own.
        let v1 = under(PREFIX_V1).or_else(|| under("/api/paperclip-sandbox/v1"));
        let mut response = match (self.authenticate(&request), under(PREFIX), v1) {
            (Ok(()), Some(path), _) => v2::route(&self.leases, path, request).await,
            (Ok(()), _, Some(path)) => {
                v1::route(&self.leases, path, request).await.or_else(v1::refusal)
            }
            (Ok(()), ..) => Err(web::no_route(request.method(), &uri)),
            (Err(error), _, Some(_)) => v1::refusal(error),
            (Err(error), ..) => Err(error),
        }
        .unwrap_or_else(|error| web::refusal(&error));
        response.headers_mut().insert(BRIDGE_HEADER, PROTOCOL.into());
        response
    }

    fn authenticate(&self, request: &Request) -> Answer<()> {
        let header = request.headers().get(http::header::AUTHORIZATION).map(|it| it.as_bytes());
        let given = header.and_then(|value| value.split_at_checked("Bearer ".len()));
        let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"Bearer "));
        let given = given.map_or(&[][..], |(_, token)| token.trim_ascii());
        let matches = |token: &str| web::is_secret(given, token.trim());
        let known =
            matches(&self.token) | matches(self.second_token.as_deref().unwrap_or_default());
        if !known || self.token.trim().is_empty() {
            return Err(ErrorBody::new(ErrorCode::Unauthorized, "the token is wrong or missing")
                .with_hint("send the BRIDGE_AUTH_TOKEN that the bridge was started with"));
        }
        *lock(&self.last_request) = Instant::now();
        Ok(())
    }
}
