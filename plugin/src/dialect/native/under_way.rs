//! Requests of one kind that are under way at once.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;

use futures_lite::FutureExt;

pub struct UnderWay<'a, T>(Vec<Pin<Box<dyn Future<Output = T> + 'a>>>);

impl<'a, T> UnderWay<'a, T> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The request leaves at the next wait for an answer.
    pub fn add(&mut self, request: impl Future<Output = T> + 'a) {
        self.0.push(Box::pin(request));
    }

    /// Waits for the next answer, and for ever if none is owed.
    pub async fn answer(&mut self) -> T {
        poll_fn(|context| {
            for index in 0..self.0.len() {
                if let Poll::Ready(answer) = self.0[index].poll(context) {
                    drop(self.0.remove(index));
                    return Poll::Ready(answer);
                }
            }
            Poll::Pending
        })
        .await
    }
}
