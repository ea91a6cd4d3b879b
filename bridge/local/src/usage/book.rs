//! Each day has a log of its entries, a line of JSON each, and may have a summary of its rows.
//!
//! A log is only ever appended to, and is read only when someone asks. The summary spares later
//! readers a long log, and is all that stays of an old day.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Mutex;

use bridge_leases::usage::{Entry, KEPT_DAYS, KEPT_ENTRY_DAYS, Query};
use bridge_runner::lock;
use bridge_wire::usage::{Grouping, Row, Totals};
use serde::{Deserialize, Serialize};

use super::tally::{Rows, Tally};
use crate::disk::{self, Outlasts};

/// The ends of the files' names, with their formats' versions. Each begins with its day's number.
const LOG: &str = "v1.log";
const SUMMARY: &str = "v1.json";
/// Reading this much of a log costs more than writing its summary.
const WORTH_A_SUMMARY_BYTES: u64 = 256 << 10;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    /// It is out of date once the log is longer.
    log_bytes: u64,
    rows: Rows,
}

pub struct Book {
    folder: PathBuf,
    /// The last day whose log was read, which a daily cap asks for again at each start.
    latest: Mutex<Option<(u32, Tally)>>,
}

impl Book {
    /// Touches no file.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, latest: Mutex::default() }
    }

    fn path(&self, day: u32, kind: &str) -> PathBuf {
        self.folder.join(format!("{day}.{kind}"))
    }

    pub fn add(&self, entries: &[Entry], today: u32, outlasts: Outlasts) -> io::Result<()> {
        for entry in entries.iter().filter(|entry| takes_entries(entry.day, today)) {
            let path = self.path(entry.day, LOG);
            let is_new = !path.exists();
            if is_new {
                disk::make_folder(&self.folder)?;
            }
            let mut log = File::options().append(true).create(true).mode(0o600).open(path)?;
            // In one write, which no other bridge's can split. The first newline ends a torn line.
            log.write_all(format!("\n{}\n", serde_json::to_string(entry)?).as_bytes())?;
            if outlasts == Outlasts::PowerCut {
                log.sync_all().and_then(|()| disk::sync(&self.folder))?;
            }
            if is_new && let Err(error) = self.roll_up(today) {
                tracing::warn!(event = "save_failed", "old usage can't be rolled up: {error}");
            }
        }
        Ok(())
    }

    /// In billionths of a dollar.
    pub fn spent(&self, day: u32) -> io::Result<u64> {
        Ok(self.rows(day)?.into_iter().fold(Totals::default(), |sum, row| sum + row.1).nano_usd)
    }

    /// The rows for [`report`](bridge_leases::usage::report).
    pub fn sums(&self, query: Query, today: u32) -> io::Result<Vec<Row>> {
        let mut sums = HashMap::<_, Totals>::new();
        for &day in self.days()?.range(query.first_day.max(first_kept(today))..) {
            for (payer, totals) in self.rows(day)? {
                let name = match query.by {
                    Grouping::Day => Some(day.to_string()),
                    Grouping::Agent => payer.agent,
                    Grouping::Environment => payer.environment,
                    Grouping::Issue => payer.issue,
                };
                let sum = sums.entry(name).or_default();
                *sum = *sum + totals;
            }
        }
        Ok(sums.into_iter().map(|(name, totals)| Row { name, totals }).collect())
    }

    fn days(&self) -> io::Result<BTreeSet<u32>> {
        let files = disk::if_found(fs::read_dir(&self.folder))?.into_iter().flatten().flatten();
        Ok(files
            .filter_map(|it| it.file_name().to_str()?.split_once('.')?.0.parse().ok())
            .collect())
    }

    fn rows(&self, day: u32) -> io::Result<Rows> {
        // Opened first, since another bridge may be rolling the day up.
        let log = disk::if_found(File::open(self.path(day, LOG)))?;
        let log_bytes = log.as_ref().map(File::metadata).transpose()?.map_or(0, |it| it.len());
        let mut latest = lock(&self.latest);
        let known = latest.take_if(|(it, tally)| *it == day && tally.counted_bytes <= log_bytes);
        if known.is_none()
            && let Some(summary) = self.summary(day)?.filter(|it| it.log_bytes >= log_bytes)
        {
            return Ok(summary.rows);
        }
        let Some(log) = log else { return Ok(Vec::new()) };
        let (_, tally) = latest.insert(known.unwrap_or((day, Tally::default())));
        let is_long = log_bytes.saturating_sub(tally.counted_bytes) >= WORTH_A_SUMMARY_BYTES;
        tally.catch_up(&log)?;
        let summary = Summary { log_bytes, rows: tally.rows() };
        if is_long {
            // It only saves time, so a full disk must not keep the answer back.
            _ = log.sync_all().and_then(|()| self.write_summary(day, &summary));
        }
        Ok(summary.rows)
    }

    fn summary(&self, day: u32) -> io::Result<Option<Summary>> {
        let bytes = disk::if_found(fs::read(self.path(day, SUMMARY)))?;
        Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    fn write_summary(&self, day: u32, summary: &Summary) -> io::Result<()> {
        // Two bridges would write the same draft.
        let folder = File::open(&self.folder)?;
        folder.try_lock()?;
        let bytes = serde_json::to_vec(summary)?;
        disk::replace(&self.path(day, SUMMARY), Some(&bytes), Outlasts::PowerCut)
    }

    /// Puts a summary in place of each log that can't grow any more, and drops the oldest days.
    fn roll_up(&self, today: u32) -> io::Result<()> {
        // A day later than need be, for a bridge that read the clock just before midnight.
        for day in
            self.days()?.into_iter().filter(|day| !takes_entries(day.saturating_add(1), today))
        {
            let log = self.path(day, LOG);
            if day < first_kept(today) {
                disk::if_found(fs::remove_file(self.path(day, SUMMARY)))?;
            } else if log.exists() {
                self.write_summary(day, &Summary { log_bytes: u64::MAX, rows: self.rows(day)? })?;
            }
            disk::if_found(fs::remove_file(log))?;
        }
        Ok(())
    }
}

fn takes_entries(day: u32, today: u32) -> bool {
    today.saturating_sub(day) <= KEPT_ENTRY_DAYS
}

fn first_kept(today: u32) -> u32 {
    today.saturating_sub(KEPT_DAYS)
}
