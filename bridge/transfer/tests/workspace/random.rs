//! Random edits, renames, deletions, modes and ignore rules on both sides, between syncs and pulls
//! that are cut, discarded, taken back or kept from reading something. No version of any file is
//! lost, what is sent is what git lists, and a pull writes what the changes show.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use bridge_transfer::{Error, Pulled, Selection};
use fastrand::Rng;

use crate::desk::{Desk, Version, obey_modes, sh, versions};

type Tree = BTreeMap<PathBuf, Version>;

/// Few, so that the two sides meet, and so that files meet folders. Git ignores `*.log`.
const PATHS: [&str; 10] =
    ["a", "b", "c", "d", "d/a", "d/b", "d/e/a", "a/x", "x.log", "tracked.log"];

const TEXT: &str = "a\nb\nc\nd\ne\n";

struct World {
    desk: Desk,
    rng: Rng,
    /// Counts versions, so that each has a text of its own.
    written: usize,
    /// Every version that has been in the folder, or saved for the user, under any name.
    delivered: BTreeSet<Version>,
    /// What the last sync sent; none while a cut sync leaves that in doubt.
    sent: Option<Tree>,
    /// The paths at which the sandbox has had something else at a pull since then.
    pulled: BTreeSet<PathBuf>,
    /// How many pulls merged lines, were discarded, were taken back, and met an unreadable entry.
    counts: [usize; 4],
}

impl World {
    fn edit(&mut self, root: &Path) {
        let rng = &mut self.rng;
        let existing = rng.choice(
            versions(root)
                .into_keys()
                .filter(|it| !it.ends_with(".gitignore") && it != "text")
                .collect::<Vec<_>>(),
        );
        let existing = existing.map(|it| root.join(it));
        let path = root.join(rng.choice(PATHS).unwrap());
        let clear = |path: &Path| {
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
            path.ancestors().take_while(|it| *it != root).for_each(|it| _ = fs::remove_file(it));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
        };
        self.written += 1;
        match (rng.u8(..14), existing) {
            (0 | 1, Some(file)) => fs::remove_file(file).unwrap(),
            (2, Some(file)) if !file.starts_with(&path) && !path.starts_with(&file) => {
                clear(&path);
                fs::rename(file, path).unwrap();
            }
            (3, Some(file)) if !file.is_symlink() => {
                let mode = rng.choice([0o600, 0o644, 0o755]).unwrap();
                fs::set_permissions(file, Permissions::from_mode(mode)).unwrap();
            }
            (4, _) => _ = fs::remove_dir_all(path),
            (5, _) => {
                clear(&path);
                symlink(format!("nowhere-{}", self.written), path).unwrap();
            }
            (6..=8, _) => {
                let text = fs::read_to_string(root.join("text")).unwrap_or(TEXT.into());
                let mut lines = Vec::from_iter(text.lines().map(String::from));
                // The two sides have one line in common.
                let line = rng.choice(if root == self.desk.local { [0, 0, 2] } else { [4, 4, 2] });
                lines[line.unwrap()] = self.written.to_string();
                fs::write(root.join("text"), lines.join("\n") + "\n").unwrap();
            }
            (9, _) if root == self.desk.remote && root.join("d").is_dir() => {
                fs::write(root.join("d/.gitignore"), rng.choice(["*", "a", "!*.log"]).unwrap())
                    .unwrap()
            }
            _ => {
                // A file that fills a block lets a cut fall between two files.
                let mut noise = vec![0; if rng.u8(..4) == 0 { 300_000 } else { 0 }];
                rng.fill(&mut noise);
                clear(&path);
                fs::write(path, [format!("{}\0", self.written).into_bytes(), noise].concat())
                    .unwrap();
            }
        }
    }

    /// Runs a transfer, perhaps cut short, and gives the two trees before it and after it. Meanwhile
    /// the `closed` entry can't be read.
    fn transfer<T>(
        &mut self,
        closed: Option<&Path>,
        run: impl FnOnce(&Desk) -> Result<T, Error>,
    ) -> (Option<T>, [Tree; 4]) {
        let most = self.rng.choice([300, 700_000, 700_000, 0, 0, 0]).unwrap();
        self.desk.budget.set(if most == 0 { usize::MAX } else { self.rng.usize(..most) });
        let local = versions(&self.desk.local);
        let remote = versions(&self.desk.remote);
        let result = closing(closed, || run(&self.desk));
        assert!(
            result.as_ref().err().is_none_or(|_| self.desk.budget.get() == 0),
            "{}",
            result.err().unwrap()
        );
        self.desk.budget.set(usize::MAX);
        let trees = [local, remote, versions(&self.desk.local), versions(&self.desk.remote)];
        (result.ok(), trees)
    }

    /// Now and then, a file or folder of one side: its path from that side's root, and its own.
    fn choose_closed(&mut self) -> Option<(&'static Path, PathBuf)> {
        let path = Path::new(self.rng.choice(["a", "d"]).unwrap());
        let whole = self.rng.choice([&self.desk.local, &self.desk.remote]).unwrap().join(path);
        (self.rng.u8(..4) == 0 && whole.exists()).then_some((path, whole))
    }

    /// Every version that is in the folder or in the state folder's copies now.
    fn kept_here(&self) -> BTreeSet<Version> {
        let places = [self.desk.local.clone(), self.desk.state.join("overwritten")];
        places.iter().flat_map(|place| versions(place).into_values()).collect()
    }

    fn sync(&mut self) {
        let (closed, whole) = self.choose_closed().unzip();
        let (plan, [local, remote, local_after, remote_after]) =
            self.transfer(whole.as_deref(), Desk::try_sync);
        assert_eq!(local, local_after);
        self.delivered.extend(local.values().cloned().chain(self.kept_here()));
        let kept = self.kept_here();
        for (path, version) in &remote {
            let was_sent = self.sent.as_ref().map(|sent| sent.get(path) == Some(version));
            let is_kept = remote_after.values().any(|other| other == version)
                || kept.contains(version)
                || was_sent.unwrap_or_else(|| self.delivered.contains(version))
                || path == "text" && self.delivered.contains(version)
                || is_ignored(path) && self.delivered.contains(version);
            assert!(is_kept, "the sync lost {path:?} {version:?}: {local:?} {remote:?} {plan:?}");
        }
        self.pulled.clear();
        let is_skipped = |path: &Path| closed.is_some_and(|closed| path.starts_with(closed));
        let sent = plan.map(|plan| {
            let listed = sh(&self.desk.local, "git ls-files --cached --others --exclude-standard");
            let mut sent = local;
            sent.retain(|path, _| listed.lines().any(|line| path == line));
            for (path, version) in &sent {
                assert!(is_skipped(path) || remote_after.get(path) == Some(version), "{path:?}");
            }
            for (path, version) in remote.iter().filter(|(path, _)| is_skipped(path)) {
                let is_named = plan.unreadable.iter().any(|it| path.starts_with(it));
                assert!(!is_named || remote_after.get(path) == Some(version), "{path:?}");
            }
            // What either side ignores stays.
            let may_stay = |it: &Path| {
                is_ignored(it) || is_skipped(it) || it.to_string_lossy().starts_with("d")
            };
            assert!(remote_after.keys().all(|path| sent.contains_key(path) || may_stay(path)));
            sent
        });
        self.sent = sent.filter(|_| closed.is_none());
    }

    fn pull(&mut self) {
        let pattern = if self.rng.u8(..3) == 0 { "d" } else { "." };
        let is_synced = self.desk.workspace().folder().unwrap().is_some();
        let (closed, whole) = self.choose_closed().unzip();
        let shown = is_synced.then(|| closing(whole.as_deref(), || self.review(pattern)));
        let (pulled, [local, remote, local_after, remote_after]) =
            self.transfer(whole.as_deref(), |desk| desk.try_pull(&[pattern]));
        assert_eq!(remote, remote_after);
        let Some(pulled) = pulled else { return assert_eq!(local, local_after) };
        let saved = pulled.saved_in.as_deref().map(versions).unwrap_or_default();
        for (path, version) in &local {
            let is_saved = saved.get(path) == Some(version);
            assert!(local_after.get(path) == Some(version) || is_saved, "the pull lost {path:?}");
        }
        if let Some(shown) = shown {
            assert_is_as_shown(shown, &local, &pulled, &local_after);
        }
        self.delivered.extend(local.values().cloned().chain(self.kept_here()));
        self.delivered.extend(pulled.merged.iter().map(|path| remote[path].clone()));
        self.counts[0] += pulled.merged.len();
        self.counts[3] += pulled.unreadable.len() + pulled.unreadable_here.len();
        let is_taken = |path: &Path| {
            (pattern == "." || path.starts_with(pattern))
                && closed.is_none_or(|it| !path.starts_with(it))
        };
        self.assert_merged(is_taken, [&local, &remote, &local_after], &pulled);
        // What is in a folder of the sandbox's goes beside a file here, even one that is closed.
        let in_closed = remote.keys().filter(|path| closed.is_some_and(|it| path.starts_with(it)));
        self.pulled.extend(in_closed.cloned());
        if local == local_after {
            return;
        }
        match self.rng.u8(..6) {
            0 if is_synced => {
                self.counts[2] += 1;
                assert_eq!(self.desk.undo().unwrap().left, [] as [PathBuf; 0]);
                assert_eq!(versions(&self.desk.local), local);
                closing(whole.as_deref(), || self.desk.pull(&[pattern]));
                assert_eq!(versions(&self.desk.local), local_after);
            }
            1 => self.discard(&pulled, &local_after),
            _ => {}
        }
    }

    /// Deletes the new files that a pull has added, which the next must then add again.
    fn discard(&mut self, pulled: &Pulled, with_them: &Tree) {
        let Some(sent) = &self.sent else { return };
        let is_new = |path: &&PathBuf| !sent.keys().any(|it| it.starts_with(path));
        let added = pulled.added.iter().filter(is_new).filter(|it| with_them.contains_key(*it));
        for path in added {
            self.counts[1] += 1;
            fs::remove_file(self.desk.local.join(path)).unwrap();
            self.desk.pull(&[split_first(path)]);
            assert_eq!(versions(&self.desk.local).get(path), with_them.get(path), "{path:?}");
            self.pulled.extend(PATHS.map(PathBuf::from).into_iter().chain(["d/.gitignore".into()]));
        }
    }

    /// What a pull is said to do, and the two sides of its patch.
    fn review(&self, pattern: &str) -> (Pulled, [Tree; 2]) {
        let scratch = tempfile::tempdir().unwrap();
        let selection = Selection::new(&[pattern]).unwrap();
        let foretold = self.desk.workspace().changes(scratch.path(), &selection).unwrap();
        (foretold, ["old", "new"].map(|side| versions(&scratch.path().join(side))))
    }

    /// Checks each path that is pulled for the first time since it was sent.
    fn assert_merged(
        &mut self,
        is_taken: impl Fn(&Path) -> bool,
        trees: [&Tree; 3],
        pulled: &Pulled,
    ) {
        let Some(sent) = &self.sent else { return };
        let [local, remote, local_after] = trees;
        let paths: BTreeSet<_> = [sent, local, remote].into_iter().flat_map(Tree::keys).collect();
        for path in paths.into_iter().filter(|path| is_taken(path)) {
            let [was, ours, theirs, now] =
                [sent, local, remote, local_after].map(|it| it.get(path));
            let clashed = pulled.clashes.iter().any(|clash| path.starts_with(&clash.path));
            let is_left_out = pulled.ignored_left_out.iter().any(|it| path.starts_with(it));
            let is_copy = path.to_string_lossy().contains(".sandbox");
            let is_right = match () {
                _ if self.pulled.contains(path) || is_copy => true,
                _ if is_left_out => now == ours && was.is_none() && self.may_ignore(path),
                // It may be a result, which outlasts a sync.
                _ if was.is_none() && ours.is_some() && self.may_ignore(path) => true,
                _ if theirs == was || theirs == ours => now == ours,
                _ if ours == was => now == theirs || clashed && now.is_none(),
                _ if pulled.merged.contains(path) => {
                    has_both([was, ours, theirs, now].map(Option::unwrap))
                }
                _ => now == ours && (clashed || ours.is_none() && theirs.is_none()),
            };
            assert!(
                is_right,
                "{path:?}: {was:?}, ours {ours:?}, theirs {theirs:?}, now {now:?}; {pulled:?}"
            );
            self.pulled.extend((theirs != was).then(|| path.clone()));
        }
    }

    /// Whether a rule that was on this machine at some time may match it.
    fn may_ignore(&self, path: &Path) -> bool {
        let had_rules = self.delivered.iter().any(|(text, _)| ["*", "a"].contains(&&**text));
        is_ignored(path) || had_rules && path.to_string_lossy().starts_with("d")
    }
}

fn split_first(path: &Path) -> &str {
    path.iter().next().unwrap().to_str().unwrap()
}

fn closing<T>(closed: Option<&Path>, work: impl FnOnce() -> T) -> T {
    let Some(path) = closed else { return work() };
    let mode = path.metadata().unwrap().permissions();
    fs::set_permissions(path, Permissions::from_mode(0o0)).unwrap();
    let value = work();
    fs::set_permissions(path, mode).unwrap();
    value
}

/// Whether each line of the merged file is the one that either side changed.
fn has_both(versions: [&Version; 4]) -> bool {
    let [was, ours, theirs, now] = versions.map(|(text, _)| Vec::from_iter(text.lines()));
    (0..was.len()).all(|at| now[at] == if ours[at] == was[at] { theirs[at] } else { ours[at] })
}

/// The patch, applied to the folder, is the folder after the pull. Of a clash it has the copy.
fn assert_is_as_shown(
    (foretold, [old, new]): (Pulled, [Tree; 2]),
    before: &Tree,
    pulled: &Pulled,
    after: &Tree,
) {
    let mut applied = before.clone();
    for (path, version) in &old {
        if !foretold.clashes.iter().any(|clash| clash.path == *path) {
            assert_eq!(applied.remove(path).as_ref(), Some(version), "{path:?}");
        }
    }
    let is_beside = |path: &Path| pulled.clashes.iter().any(|clash| path.starts_with(&clash.path));
    for (path, version) in new {
        let copies = after.iter().filter(|it| it.0.to_string_lossy().contains(".sandbox"));
        let is_new = |copy: &&PathBuf| !applied.contains_key(*copy);
        match is_beside(&path) {
            false => _ = applied.insert(path, version),
            true => {
                let same = Vec::from_iter(copies.filter(|it| *it.1 == version).map(|it| it.0));
                assert!(!same.is_empty(), "{path:?} has no copy: {pulled:?}");
                let copy = same.into_iter().find(is_new).cloned();
                applied.extend(copy.map(|copy| (copy, version)));
            }
        }
    }
    assert_eq!(applied, *after, "{foretold:?} {pulled:?}");
    assert_eq!(
        (foretold.deleted, foretold.merged),
        (pulled.deleted.clone(), pulled.merged.clone())
    );
}

fn is_ignored(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "log")
}

/// `EVERMORE_TEST_SEEDS` runs more.
#[test]
fn no_version_of_any_file_is_lost() {
    let seeds = std::env::var("EVERMORE_TEST_SEEDS").map_or(40, |count| count.parse().unwrap());
    obey_modes();
    let mut counts = [0; 4];
    for seed in 0..seeds {
        println!("seed {seed}");
        let start = &format!(
            "put .gitignore '*.log'; put a 0; put d/a 0; put tracked.log 0; put text '{TEXT}'; git add -f ."
        );
        let mut world = World {
            desk: Desk::new(start),
            rng: Rng::with_seed(seed),
            written: 0,
            delivered: BTreeSet::new(),
            sent: None,
            pulled: BTreeSet::new(),
            counts,
        };
        world.sync();
        for _ in 0..16 {
            for root in [world.desk.local.clone(), world.desk.remote.clone()] {
                (0..world.rng.usize(..4)).for_each(|_| world.edit(&root));
            }
            if world.rng.u8(..5) < 2 { world.sync() } else { world.pull() }
        }
        counts = world.counts;
    }
    assert!(seeds < 40 || counts.iter().all(|count| *count > 0), "{counts:?}");
}
