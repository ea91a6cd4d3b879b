//! What is stored about the history under one id: which chains it has, and which of them go first.

use bridge_wire::history::{Chain, KEPT_MS, Kept, Position};
use serde::{Deserialize, Serialize};

/// A chain counts as at least one part in this many of the cap, which bounds their number.
const MOST_CHAINS: u64 = 64;
/// The chains that have outlasted their sandboxes may take the cap this many times.
const KEPT_CAPS: u64 = 2;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    /// Oldest first. A step counts only once its chain's lengths here take it in.
    pub chains: Vec<Chain>,
    pub last_step: u64,
    /// What its runner calls the last step, while the next may be added to that one's chain.
    pub position: Option<Position>,
    /// Whether the latest lease has had a step.
    pub has_begun: bool,
    /// How often each host in the lease's report had been reached at the last step.
    pub reached: Vec<u64>,
    /// Why the runner can't make a step, and why the bridge can't store one.
    pub not_made: Option<String>,
    pub not_stored: Option<String>,
    /// Whether the bridge may have any log for this id, and whether it may have one of no chain.
    pub has_logs: bool,
    pub has_strays: bool,
    pub storage: Storage,
}

/// What the logs have taken since the day began, for the usage book.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Storage {
    /// When this count began, and how far it has come.
    pub since: u64,
    pub until: u64,
    pub kib_ms: u64,
}

impl History {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn bytes(&self) -> u64 {
        self.chains.iter().map(Chain::bytes).sum()
    }

    pub fn trouble(&self) -> Option<String> {
        self.not_stored.clone().or(self.not_made.clone())
    }

    pub fn kept(&self) -> Option<Kept> {
        self.chains.iter().rev().find_map(|chain| {
            let until = chain.kept_until?;
            Some(Kept {
                generation: chain.generation.clone(),
                step: chain.id + chain.steps - 1,
                until,
            })
        })
    }

    pub fn expires_at(&self) -> Option<u64> {
        self.chains.iter().filter_map(|chain| chain.kept_until).min()
    }

    pub fn drop_chains(&mut self, is_dropped: impl Fn(&Chain) -> bool) {
        self.has_strays |= self.chains.extract_if(.., |chain| is_dropped(chain)).count() > 0;
    }

    /// Drops chains until the rest fit. The latest always stays. Of the others, the one goes whose
    /// steps are dearest and oldest, so that a flood of large files pushes out itself before the work.
    pub fn thin(&mut self, most_bytes: u64) {
        loop {
            let open = Vec::from_iter(self.chains.iter().filter(|it| it.kept_until.is_none()));
            if open.iter().map(|it| weight(it, most_bytes)).sum::<u64>() <= most_bytes {
                return;
            }
            let older = open.into_iter().rev().zip(0..).skip(1);
            let price = |(it, age): &(&Chain, u64)| weight(it, most_bytes) / it.steps * age;
            let Some(dearest) = older.max_by_key(price).map(|(chain, _)| chain.id) else { return };
            self.drop_chains(|chain| chain.id == dearest);
        }
    }

    /// The sandbox has gone, with work that its owner may lack.
    pub fn outlast_sandbox(&mut self, now: u64, most_bytes: u64) {
        for chain in &mut self.chains {
            chain.kept_until.get_or_insert(now + KEPT_MS);
        }
        let total = |chains: &[Chain]| chains.iter().map(|it| weight(it, most_bytes)).sum::<u64>();
        while self.chains.len() > 1 && total(&self.chains) > most_bytes.saturating_mul(KEPT_CAPS) {
            // The last step of each sandbox matters most.
            let mut pairs = self.chains.windows(2);
            let inner = pairs.find(|pair| pair[0].kept_until == pair[1].kept_until);
            let dropped = inner.map_or(self.chains[0].id, |pair| pair[0].id);
            self.drop_chains(|chain| chain.id == dropped);
        }
    }
}

fn weight(chain: &Chain, most_bytes: u64) -> u64 {
    chain.bytes().max(most_bytes / MOST_CHAINS)
}
