//! The book against sums that are worked out here.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use bridge_leases::usage::{Entry, KEPT_DAYS, KEPT_ENTRY_DAYS, MOST_ROWS_A_DAY, Query};
use bridge_wire::lease::Owner;
use bridge_wire::usage::{Grouping, Totals};

use super::book::Book;
use crate::disk::Outlasts;

const DAY: u32 = 20_000;

fn entry(day: u32, number: u64, agent: u64, nano_usd: u64) -> Entry {
    Entry {
        key: format!("{day}-{number}"),
        lease: "a".parse().unwrap(),
        owner: Owner { agent_id: Some(agent.to_string()), ..Owner::default() },
        instance_type: "lite".into(),
        day,
        started_at: 0,
        totals: Totals { boots: 1, nano_usd, ..Totals::default() },
    }
}

fn costs(book: &Book, by: Grouping, today: u32) -> BTreeMap<Option<String>, u64> {
    let rows = book.sums(Query { first_day: 0, by }, today).unwrap();
    rows.into_iter().map(|row| (row.name, row.totals.nano_usd)).collect()
}

fn files(folder: &Path, ending: &str) -> usize {
    let all = fs::read_dir(folder).unwrap().flatten();
    all.filter(|it| it.file_name().to_string_lossy().ends_with(ending)).count()
}

#[test]
fn repeats_torn_lines_restarts_and_a_second_writer_count_nothing_twice() {
    for seed in 0..8 {
        let folder = tempfile::tempdir().unwrap();
        let mut random = fastrand::Rng::with_seed(seed);
        let open = || Book::new(folder.path().into());
        let mut books = [open(), open()];
        let mut today = DAY;
        let mut most = BTreeMap::<(u32, u64), u64>::new();
        for _ in 0..300 {
            let book = &mut books[random.usize(..2)];
            let number = random.u64(..6);
            let day = today - random.u32(..=KEPT_ENTRY_DAYS);
            match random.u8(..20) {
                0 => today += 1,
                1 => *book = open(),
                2 => {
                    let line = serde_json::to_vec(&entry(day, number, 0, 5000)).unwrap();
                    let log = File::options()
                        .append(true)
                        .open(folder.path().join(format!("{day}.v1.log")));
                    _ = log.and_then(|mut log| log.write_all(&line[..random.usize(..line.len())]));
                }
                3..8 => {
                    let sum: u64 = most.range((day, 0)..(day + 1, 0)).map(|it| it.1).sum();
                    assert_eq!(book.spent(day).unwrap(), sum, "seed {seed}");
                }
                _ => {
                    let cost = random.u64(..1000);
                    book.add(&[entry(day, number, number % 2, cost)], today, Outlasts::Kill)
                        .unwrap();
                    most.entry((day, number)).and_modify(|it| *it = cost.max(*it)).or_insert(cost);
                }
            }
        }
        let mut expected = BTreeMap::new();
        for ((_, number), cost) in most {
            *expected.entry(Some((number % 2).to_string())).or_default() += cost;
        }
        assert_eq!(costs(&open(), Grouping::Agent, today), expected, "seed {seed}");
    }
}

#[test]
fn old_days_keep_only_their_rows_and_then_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let book = Book::new(folder.path().into());
    let add = |day, today| book.add(&[entry(day, 0, 0, 7)], today, Outlasts::Kill).unwrap();
    let later = DAY + KEPT_ENTRY_DAYS + 2;
    for (day, today) in [(DAY, DAY), (later, later), (DAY, later)] {
        add(day, today);
    }
    assert_eq!([".log", ".json"].map(|kind| files(folder.path(), kind)), [1, 1]);
    assert_eq!(costs(&book, Grouping::Issue, later), [(None, 14)].into());

    let last = DAY + KEPT_DAYS + 1;
    add(last, last);
    assert_eq!(files(folder.path(), ""), 2);
    assert_eq!(
        costs(&book, Grouping::Day, last),
        [later, last].map(|it| (Some(it.to_string()), 7)).into()
    );
}

#[test]
fn a_crowded_day_has_bounded_rows_and_a_summary_that_later_entries_outdate() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Book::new(folder.path().into());
    let crowd: Vec<_> = (0..MOST_ROWS_A_DAY as u64 + 50).map(|it| entry(DAY, it, it, 1)).collect();
    open().add(&crowd, DAY, Outlasts::Kill).unwrap();
    let rows = costs(&open(), Grouping::Agent, DAY);
    assert_eq!((rows.len(), rows[&None]), (MOST_ROWS_A_DAY + 1, 50));
    assert_eq!(files(folder.path(), ".json"), 1);
    assert_eq!(costs(&open(), Grouping::Agent, DAY), rows);

    open().add(&[entry(DAY, 0, 0, 3)], DAY, Outlasts::PowerCut).unwrap();
    assert_eq!(open().spent(DAY).unwrap(), crowd.len() as u64 + 2);
}
