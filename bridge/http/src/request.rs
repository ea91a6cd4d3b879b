//! The parts of a request. These extractors stand in for axum's, whose refusals are plain text.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use bridge_wire::error::{ErrorBody, ErrorCode};
use bridge_wire::{MAX_BODY_BYTES, body};
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use subtle::ConstantTimeEq;
use tokio::time::timeout;

use crate::reply::{Answer, Refusal};

/// How long a request's body may go silent.
const BODY_SILENCE: Duration = Duration::from_secs(60);

/// Compares in constant time. An empty secret matches nothing.
pub fn is_secret(given: &[u8], secret: &str) -> bool {
    !secret.is_empty() && bool::from(given.ct_eq(secret.as_bytes()))
}

/// The one parameter in a route's path.
pub struct Path<T>(pub T);

impl<T: FromStr<Err: Display>, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let text = axum::extract::Path::<String>::from_request_parts(parts, state).await;
        Ok(Self(text.map_err(ErrorBody::invalid)?.parse().map_err(ErrorBody::invalid)?))
    }
}

/// The query's parameters. One that is empty counts as absent.
pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        let has_value = |pair: &&str| pair.split_once('=').is_some_and(|it| !it.1.is_empty());
        let pairs = parts.uri.query().unwrap_or_default().split('&').filter(has_value);
        let query = pairs.collect::<Vec<_>>().join("&");
        let query = serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes()));
        serde_path_to_error::deserialize(query).map(Self).map_err(|error| {
            let name = error.path().iter().next().map(|name| format!("'s {name}"));
            let name = name.unwrap_or_default();
            let cause = error.inner();
            ErrorBody::invalid(format!("the query{name} is not valid: {cause}")).into()
        })
    }
}

/// A body that is a JSON object, whatever its content type says.
pub struct Json<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Json<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Answer<Self> {
        Ok(Self(body::parse(&read_body(request.into_body(), MAX_BODY_BYTES).await?)?))
    }
}

/// A body that is read piece by piece, up to a limit.
pub struct Upload {
    body: Body,
    limit: usize,
    seen: usize,
}

impl Upload {
    pub fn new(body: Body, limit: usize) -> Result<Self, ErrorBody> {
        body::check_size(body.size_hint().lower(), limit)?;
        Ok(Self { body, limit, seen: 0 })
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>, ErrorBody> {
        // A cut is the network's fault, so the sender is told to try again.
        let cut = || ErrorBody::new(ErrorCode::Unavailable, "the body was cut short");
        let frame = timeout(BODY_SILENCE, self.body.frame()).await.map_err(|_| cut())?;
        let Some(frame) = frame else { return Ok(None) };
        let bytes = frame.map_err(|_| cut())?.into_data().unwrap_or_default();
        self.seen += bytes.len();
        body::check_size(self.seen as u64, self.limit)?;
        Ok(Some(bytes))
    }
}

pub async fn read_body(body: Body, limit: usize) -> Result<Vec<u8>, ErrorBody> {
    let mut upload = Upload::new(body, limit)?;
    let mut all = Vec::new();
    while let Some(bytes) = upload.next().await? {
        all.extend_from_slice(&bytes);
    }
    Ok(all)
}
