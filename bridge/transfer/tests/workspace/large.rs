//! Large files travel in parts, keep their holes and are resumed, in every kind of transfer.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use bridge_transfer::{Error, Mapping, copy_in, copy_out};
use fastrand::Rng;

use crate::desk::{Desk, files, sh};

const MIB: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    CopyIn,
    CopyOut,
    Sync,
    Pull,
}

const ALL_WAYS: [Way; 4] = [Way::CopyIn, Way::CopyOut, Way::Sync, Way::Pull];

impl Way {
    /// A desk with an empty folder `d` at the source, and that folder's path at each end.
    fn desk(self) -> (Desk, PathBuf, PathBuf) {
        let desk = Desk::synced("true");
        let (from, to) = match self {
            Self::CopyIn | Self::Sync => (desk.local.join("d"), desk.remote.join("d")),
            Self::CopyOut | Self::Pull => (desk.remote.join("d"), desk.local.join("d")),
        };
        fs::create_dir(&from).unwrap();
        (desk, from, to)
    }

    /// Gives the bytes on the wire. The streams break after `budget` of them.
    fn run(self, desk: &Desk, budget: usize) -> Result<usize, Error> {
        let map = |source: &Path, target: &Path| Mapping {
            source: source.join("."),
            target: target.into(),
            exclude: vec![".git".into()],
            ..Mapping::default()
        };
        desk.budget.set(budget);
        match self {
            Self::CopyIn => drop(copy_in(desk, &map(&desk.local, &desk.remote), &desk.state)?),
            Self::CopyOut => drop(copy_out(desk, &map(&desk.remote, &desk.local), &desk.state)?),
            Self::Sync => drop(desk.try_sync()?),
            Self::Pull => drop(desk.try_pull(&["."])?),
        }
        Ok(budget - desk.budget.get())
    }

    #[track_caller]
    fn cost(self, desk: &Desk) -> usize {
        self.run(desk, usize::MAX).unwrap()
    }
}

fn noise(rng: &mut Rng, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    rng.fill(&mut bytes);
    bytes
}

/// Writes a file with a hole wherever 64 KiB are all zero.
fn write_sparse(path: &Path, bytes: &[u8]) {
    let file = File::create(path).unwrap();
    let zeros = [0; 1 << 16];
    for (number, part) in bytes.chunks(zeros.len()).enumerate().filter(|(_, it)| *it != zeros) {
        file.write_all_at(part, (number * zeros.len()) as u64).unwrap();
    }
    file.set_len(bytes.len() as u64).unwrap();
}

#[track_caller]
fn assert_holds(path: PathBuf, bytes: &[u8]) {
    assert!(fs::read(&path).unwrap() == bytes, "{path:?}");
}

#[test]
fn random_edits_cost_little_more_than_their_size_and_holes_stay_holes() {
    for (seed, way) in (0..8).zip(ALL_WAYS.iter().cycle()) {
        println!("seed {seed}, {way:?}");
        let rng = &mut Rng::with_seed(seed);
        let (desk, from, to) = way.desk();
        let mut bytes = noise(rng, 3 * MIB);
        let mut most = 4 * MIB;
        for _ in 0..7 {
            write_sparse(&from.join("f"), &bytes);
            let cost = way.cost(&desk);
            assert!(cost < most, "{cost}");
            assert_holds(to.join("f"), &bytes);
            let [sent, got] = [&from, &to].map(|it| it.join("f").metadata().unwrap().blocks());
            assert!(got <= sent + 64, "{got} blocks for {sent}");

            let any = rng.usize(..bytes.len());
            let length = rng.usize(1..200_000);
            let at = rng.choice([0, any, any, bytes.len()]).unwrap();
            let part = at..bytes.len().min(at + length);
            most = 200_000;
            match rng.u8(..5) {
                0 => bytes.insert(at, 7),
                1 => drop(bytes.drain(part)),
                2 => drop(bytes.splice(at..at, vec![0; 3 * length])),
                3 => bytes.extend_from_within(part),
                _ => {
                    bytes.splice(part, noise(rng, length));
                    most += length;
                }
            }
        }
    }
}

#[test]
fn an_interrupted_transfer_leaves_nothing_in_the_tree_and_sends_only_the_rest() {
    for way in ALL_WAYS {
        let rng = &mut Rng::with_seed(1);
        let (desk, from, to) = way.desk();
        let first = noise(rng, 2 * MIB);
        let second = noise(rng, 6 * MIB);
        fs::write(from.join("first"), &first).unwrap();
        fs::write(from.join("second"), &second).unwrap();
        for budget in [4 * MIB, 2 * MIB] {
            assert!(way.run(&desk, budget).unwrap_err().is_stream_failure());
            let left = files(to.parent().unwrap());
            assert!(!left.contains("d/second") && !left.contains(".evermore"), "{way:?}");
        }
        // Each cut loses the block that it fell in.
        let cost = way.cost(&desk);
        assert!(cost < 3 * MIB, "{way:?} {cost}");
        assert_holds(to.join("first"), &first);
        assert_holds(to.join("second"), &second);

        // What had been kept is gone, so nothing spares the next one any work.
        fs::remove_dir_all(&to).unwrap();
        assert!(way == Way::Pull || way.cost(&desk) > 8 * MIB, "{way:?}");
    }
}

#[test]
fn a_file_whose_old_version_changes_meanwhile_is_sent_whole() {
    let spoil = |side| format!("printf spoilt | dd of=../{side}/d/z bs=1 seek=99999 conv=notrunc");
    for way in ALL_WAYS {
        let rng = &mut Rng::with_seed(2);
        let (desk, from, to) = way.desk();
        let mut bytes = noise(rng, 2 * MIB);
        fs::write(from.join("z"), &bytes).unwrap();
        way.cost(&desk);
        bytes.push(1);
        fs::write(from.join("z"), &bytes).unwrap();
        fs::write(from.join("a"), "first").unwrap();
        let side = if to.starts_with(&desk.local) { "local" } else { "remote" };
        desk.meanwhile.set(Some(spoil(side).leak()));
        assert!(way.cost(&desk) > 2 * MIB, "{way:?}");
        // A pull takes that change for the user's work, and a sync saves it as the sandbox's.
        assert_holds(to.join(if way == Way::Pull { "z.sandbox" } else { "z" }), &bytes);
        assert_eq!(desk.warnings.borrow().len(), usize::from(way == Way::Sync));
    }
}

#[test]
fn a_folder_that_has_become_its_target_is_not_copied_into_itself_by_a_second_try() {
    let (desk, from, _) = Way::CopyOut.desk();
    fs::write(from.join("a"), "first").unwrap();
    fs::write(from.join("z"), noise(&mut Rng::with_seed(5), 4 * MIB)).unwrap();
    let target = desk.local.join("new");
    let mapping = Mapping { source: from, target: target.clone(), ..Mapping::default() };
    desk.budget.set(2 * MIB);
    assert!(copy_out(&desk, &mapping, &desk.state).unwrap_err().is_stream_failure());

    let lose_partial = format!("rm {}*", crate::shelf::partials_of(&target));
    fs::remove_dir_all(&target).unwrap();
    desk.budget.set(usize::MAX);
    desk.meanwhile.set(Some(lose_partial.leak()));
    let error = copy_out(&desk, &mapping, &desk.state).unwrap_err();
    assert!(error.message().contains("changed while") && !target.join("d").exists(), "{error}");
}

#[test]
fn a_runner_of_another_version_gets_one_clear_error_and_nothing_moves() {
    for way in ALL_WAYS {
        let (mut desk, from, to) = way.desk();
        fs::write(from.join("f"), noise(&mut Rng::with_seed(3), 2 * MIB)).unwrap();
        desk.has_other_runner = true;
        let error = way.run(&desk, usize::MAX).unwrap_err();
        assert!(error.message().contains("sandbox speaks version 1"), "{way:?}: {error}");
        assert!(error.hint().contains("use a new sandbox") && !error.is_stream_failure());
        assert!(!to.exists(), "{way:?}");
    }
}

#[test]
fn a_diff_fetches_only_the_changed_part() {
    let (desk, from, _) = Way::Sync.desk();
    fs::write(from.join("f"), noise(&mut Rng::with_seed(4), 2 * MIB)).unwrap();
    desk.sync();
    desk.there("echo more >> d/f");
    desk.budget.set(100_000);
    desk.changes("scratch");
    sh(&desk.root, "cmp scratch/new/d/f remote/d/f; cmp scratch/old/d/f local/d/f");
}

#[test]
#[cfg(target_os = "linux")]
fn an_unchanged_file_is_not_read_but_an_edit_that_keeps_its_size_and_time_is_found() {
    use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

    // A pull reads every file, so that it misses no change.
    for way in ALL_WAYS.into_iter().filter(|way| *way != Way::Pull) {
        let (desk, from, to) = way.desk();
        let ends = [from.join("f"), to.join("f")];
        let edit = |path: &Path, text: &[u8]| {
            let file = File::options().write(true).open(path).unwrap();
            let time = file.metadata().unwrap().modified().unwrap();
            file.write_all_at(text, 0).unwrap();
            file.set_modified(time).unwrap();
        };
        File::create(&ends[0]).unwrap().set_len(32 << 20).unwrap();
        edit(&ends[0], b"one");
        way.cost(&desk);
        let watcher = inotify::init(CreateFlags::NONBLOCK).unwrap();
        for end in &ends {
            inotify::add_watch(&watcher, end, WatchFlags::ACCESS).unwrap();
        }
        way.cost(&desk);
        let is_read = || rustix::io::read(&watcher, &mut [0; 4096]).is_ok();
        assert!(!is_read(), "{way:?}");

        for (end, text) in ends.iter().zip([b"two", b"six"]) {
            edit(end, text);
            way.cost(&desk);
            assert_eq!(sh(&to, "head -c 3 f"), "two", "{way:?}");
        }
    }
}
