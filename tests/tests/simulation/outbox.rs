//! A runner's steps. The content of each names the programs that have finished in its sandbox.

use std::collections::{BTreeSet, VecDeque};

use bridge_wire::history::{
    Account, COLLECT_MS, Cause, Collect, Collected, Flushed, Offer, Position,
};

use crate::runner::Sandbox;
use crate::world::{World, until, within};

#[derive(Default)]
pub struct Outbox {
    waiting: VecDeque<(Offer, Vec<u8>)>,
    latest: Option<Position>,
    recorded: BTreeSet<usize>,
}

impl Sandbox {
    fn make_step(&self, world: &World) {
        let outbox = &mut *self.outbox.borrow_mut();
        let written = &self.files.borrow().written;
        if *written == outbox.recorded {
            return;
        }
        outbox.recorded = written.clone();
        let number = outbox.latest.as_ref().map_or(1, |latest| latest.number + 1);
        let position = Position { boot: format!("boot-{}", self.started_at), number };
        let content = serde_json::json!([position, written]).to_string().into_bytes();
        let offer = Offer {
            follows: outbox.latest.replace(position.clone()).filter(|_| !world.one_in(5)),
            position,
            age_ms: 0,
            account: Account {
                cause: Cause::Command,
                command: None,
                exit: None,
                files: 1,
                paths: Vec::new(),
            },
            listing_bytes: 0,
            content_bytes: content.len() as u64,
        };
        outbox.waiting.push_back((offer, content));
    }

    pub async fn collect(&self, world: &World, Collect { stored }: Collect) -> Collected {
        let is_stored = |(offer, _): &mut (Offer, _)| {
            stored.as_ref().is_some_and(|it| it.has_reached(&offer.position))
        };
        while let Some((_, content)) = self.outbox.borrow_mut().waiting.pop_front_if(is_stored) {
            world.acknowledged_steps.borrow_mut().push(content);
        }
        let next = until(&self.changed, || {
            self.make_step(world);
            let offer = self.outbox.borrow().waiting.front().map(|(offer, _)| offer.clone());
            (offer.is_some() || self.is_wiped.get()).then_some(offer)
        });
        Collected { offer: within(COLLECT_MS, next).await.flatten(), trouble: None }
    }

    pub fn flush(&self, world: &World) -> Flushed {
        self.make_step(world);
        self.changed.notify_waiters();
        let waiting = self.outbox.borrow().waiting.back().map(|(offer, _)| offer.position.clone());
        Flushed { waiting, trouble: None }
    }

    /// What `GET /history/NUMBER/contents` gives.
    pub fn content_at(&self, path: &str) -> Option<Vec<u8>> {
        let outbox = self.outbox.borrow();
        let is_meant =
            |offer: &Offer| path == format!("/history/{}/contents", offer.position.number);
        let found =
            outbox.waiting.iter().find(|(offer, _)| is_meant(offer) && !self.is_wiped.get());
        found.map(|(_, content)| content.clone())
    }
}
