//! Requests of one kind that are under way at once. The component's reactor wakes no future by
//! itself, so a library's set of futures would never poll them again.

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

/// Keeps `lanes` of the requests under way, and sends no more once one has failed. The answers are
/// in the order of the requests.
pub async fn in_lanes<T, E>(
    lanes: usize,
    mut requests: impl Iterator<Item = impl Future<Output = Result<T, E>>>,
) -> Vec<Result<T, E>> {
    let mut under_way = UnderWay::new();
    let mut answers = Vec::new();
    let mut has_failed = false;
    loop {
        while !has_failed
            && under_way.count() < lanes
            && let Some(request) = requests.next()
        {
            let index = answers.len();
            answers.push(None);
            under_way.add(async move { (index, request.await) });
        }
        if under_way.count() == 0 {
            return answers.into_iter().flatten().collect();
        }
        let (index, answer) = under_way.answer().await;
        has_failed |= answer.is_err();
        answers[index] = Some(answer);
    }
}
