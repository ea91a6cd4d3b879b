//! A request's body that can be sent a second time, though it is passed on as it comes.

use std::sync::{Arc, Mutex};
use std::task::{Poll, ready};

use axum::body::{Body, BodyDataStream, HttpBody};
use bytes::Bytes;
use futures_util::{StreamExt, stream};

use crate::lock::lock;

/// Nothing more is kept once this is dropped. It holds none if the body is empty.
pub struct Replay(Option<Arc<Mutex<Source>>>);

struct Source {
    /// None once the second try has taken it.
    rest: Option<BodyDataStream>,
    /// None once a part of the body is beyond recall.
    kept: Option<Vec<Bytes>>,
    room: usize,
}

impl Replay {
    /// The body for the first try, of which up to `room` bytes are kept.
    pub fn keep(body: Body, room: usize) -> (Body, Self) {
        if body.is_end_stream() {
            return (body, Self(None));
        }
        let source = Source { rest: Some(body.into_data_stream()), kept: Some(Vec::new()), room };
        let source = Arc::new(Mutex::new(source));
        let replay = Self(Some(source.clone()));
        let parts = stream::poll_fn(move |context| {
            let mut source = lock(&source);
            let Some(rest) = &mut source.rest else {
                // An end would tell the first server that it has the whole body.
                return Poll::Ready(Some(Err(axum::Error::new(
                    "the body has gone to another try",
                ))));
            };
            let part = ready!(rest.poll_next_unpin(context));
            match &part {
                Some(Ok(bytes)) if bytes.len() <= source.room => {
                    source.room -= bytes.len();
                    source.kept.iter_mut().for_each(|kept| kept.push(bytes.clone()));
                }
                Some(_) => source.kept = None,
                None => {}
            }
            Poll::Ready(part)
        });
        (Body::from_stream(parts), replay)
    }

    /// The whole body from its start, unless more of it has gone than was kept.
    pub fn rewind(self) -> Option<Body> {
        let Some(source) = &self.0 else { return Some(Body::empty()) };
        let mut source = lock(source);
        let kept = stream::iter(source.kept.take()?).map(Ok);
        Some(Body::from_stream(kept.chain(source.rest.take()?)))
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        if let Some(source) = &self.0 {
            lock(source).kept = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_body_is_given_again_whole_or_not_at_all() {
        for taken in 0..=3 {
            let parts = stream::iter(["ab", "cd", "ef"]).map(Ok::<_, axum::Error>);
            let (first, replay) = Replay::keep(Body::from_stream(parts), 4);
            let mut first = first.into_data_stream();
            assert_eq!(first.by_ref().take(taken).count().await, taken);
            let again = replay.rewind();
            assert_eq!(again.is_some(), taken <= 2);
            if let Some(again) = again {
                assert!(first.next().await.unwrap().is_err());
                assert_eq!(axum::body::to_bytes(again, 6).await.unwrap(), "abcdef");
            }
        }
    }
}
