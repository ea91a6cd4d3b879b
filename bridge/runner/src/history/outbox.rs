//! The steps that have been made, until the bridge says that it has stored them.

use std::collections::VecDeque;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use bridge_transfer::history::Segment;
use bridge_wire::history::{Account, Log, Offer, Position};

/// With this many waiting, no more are made. Each holds a descriptor.
const MOST_WAITING: usize = 256;

struct Waiting {
    offer: Offer,
    made: Instant,
    /// It has no name, so no command can reach it.
    spool: Arc<File>,
}

#[derive(Default)]
pub struct Outbox {
    waiting: VecDeque<Waiting>,
    /// The last step that was made, which the next one follows.
    pub latest: Option<Position>,
    made: u64,
    /// Why the last try at a step failed, if it did.
    pub trouble: Option<String>,
    /// Whether a step that begins a chain has been asked for, and is yet to be made.
    pub must_begin_chain: bool,
}

impl Outbox {
    /// A step is timed from when it was `asked` for, since it holds nothing of a command that began later.
    pub fn add(
        &mut self,
        boot: &str,
        segment: &Segment,
        (account, asked): (Account, Instant),
        spool: File,
    ) {
        self.made += 1;
        let position = Position { boot: boot.into(), number: self.made };
        let follows = self.latest.replace(position.clone()).filter(|_| !segment.begins_chain);
        let Segment { listing_bytes, content_bytes, .. } = *segment;
        let offer = Offer { position, follows, age_ms: 0, account, listing_bytes, content_bytes };
        self.waiting.push_back(Waiting { offer, made: asked, spool: spool.into() });
        self.must_begin_chain &= !segment.begins_chain;
    }

    pub fn is_full(&self, most_bytes: u64) -> bool {
        let bytes = self.waiting.iter().map(|it| it.offer.content_bytes + it.offer.listing_bytes);
        self.waiting.len() >= MOST_WAITING || bytes.sum::<u64>() > most_bytes
    }

    /// Forgets the steps up to the one that is `stored`, and those that the bridge has no use for
    /// since it lacks what they follow.
    pub fn settle(&mut self, stored: Option<&Position>) {
        while let Some(Waiting { offer, .. }) = self.waiting.front() {
            let is_stored = stored.is_some_and(|stored| stored.has_reached(&offer.position));
            if !is_stored && offer.follows.as_ref().is_none_or(|it| Some(it) == stored) {
                return;
            }
            self.waiting.pop_front();
        }
        self.must_begin_chain |= self.latest.as_ref() != stored;
    }

    pub fn offer(&self) -> Option<Offer> {
        let Waiting { offer, made, .. } = self.waiting.front()?;
        Some(Offer { age_ms: made.elapsed().as_millis() as u64, ..offer.clone() })
    }

    pub fn last_waiting(&self) -> Option<Position> {
        self.waiting.back().map(|it| it.offer.position.clone())
    }

    /// Where a waiting step has its part of a log.
    pub fn part(&self, number: u64, log: Log) -> Option<(Arc<File>, Range<u64>)> {
        let Waiting { offer, spool, .. } =
            self.waiting.iter().find(|it| it.offer.position.number == number)?;
        let range = match log {
            Log::Contents => 0..offer.content_bytes,
            Log::Listings => offer.content_bytes..offer.content_bytes + offer.listing_bytes,
            Log::Steps => return None,
        };
        Some((spool.clone(), range))
    }
}
