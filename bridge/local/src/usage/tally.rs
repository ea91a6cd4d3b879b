//! One day's entries, summed into rows.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use bridge_leases::usage::{Entry, MOST_ROWS_A_DAY};
use bridge_wire::lease::Owner;
use bridge_wire::usage::Totals;
use serde::{Deserialize, Serialize};

/// Whose usage a row is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Payer {
    pub company: Option<String>,
    pub environment: Option<String>,
    pub agent: Option<String>,
    pub issue: Option<String>,
}

impl From<Owner> for Payer {
    fn from(owner: Owner) -> Self {
        Self {
            company: owner.company_id,
            environment: owner.environment_id,
            agent: owner.agent_id,
            issue: owner.issue_id,
        }
    }
}

pub type Rows = Vec<(Payer, Totals)>;

#[derive(Default)]
pub struct Tally {
    /// How much of the day's log is counted. It ends with a whole line.
    pub counted_bytes: u64,
    /// The most that each entry has said.
    entries: HashMap<String, Totals>,
    rows: HashMap<Payer, Totals>,
}

impl Tally {
    /// Counts the lines that are new. One that a crash tore is passed over.
    pub fn catch_up(&mut self, mut log: impl Read + Seek) -> io::Result<()> {
        log.seek(SeekFrom::Start(self.counted_bytes))?;
        let mut log = BufReader::with_capacity(64 << 10, log);
        let mut line = Vec::new();
        while log.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            if line.len() > 1
                && let Ok(entry) = serde_json::from_slice(&line)
            {
                self.count(entry);
            }
            self.counted_bytes += line.len() as u64;
            line.clear();
        }
        Ok(())
    }

    fn count(&mut self, entry: Entry) {
        let known = self.entries.entry(entry.key).or_default();
        let new = entry.totals - *known;
        *known = *known + new;
        let has_room =
            |payer: &Payer| self.rows.len() < MOST_ROWS_A_DAY || self.rows.contains_key(payer);
        let payer = Some(entry.owner.into()).filter(has_room).unwrap_or_default();
        let row = self.rows.entry(payer).or_default();
        *row = *row + new;
    }

    pub fn rows(&self) -> Rows {
        self.rows.iter().map(|(payer, totals)| (payer.clone(), *totals)).collect()
    }
}
