//! Random edits, renames, deletions and modes on both sides, between syncs and pulls that are cut
//! at random. No version of any file is lost, and what is sent is what git lists.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use fastrand::Rng;

use crate::desk::{Desk, Version, sh, versions};

type Tree = BTreeMap<PathBuf, Version>;

/// Few, so that the two sides meet, and so that files meet folders. Git ignores `*.log`.
const PATHS: [&str; 10] =
    ["a", "b", "c", "d", "d/a", "d/b", "d/e/a", "a/x", "x.log", "tracked.log"];

struct World {
    desk: Desk,
    rng: Rng,
    /// Counts versions, so that each has a text of its own.
    written: usize,
    /// Every version that the sandbox has had at a path when a transfer began or ended.
    in_sandbox: BTreeSet<(PathBuf, Version)>,
    /// Every version that has been in the folder, or saved for the user, under any name.
    delivered: BTreeSet<Version>,
    /// What both sides last had in common; none while a cut sync leaves that in doubt.
    base: Option<Tree>,
}

impl World {
    fn edit(&mut self, root: &Path) {
        let rng = &mut self.rng;
        let existing = rng
            .choice(versions(root).into_keys().filter(|it| it != ".gitignore").collect::<Vec<_>>());
        let existing = existing.map(|it| root.join(it));
        let path = root.join(rng.choice(PATHS).unwrap());
        let clear = |path: &Path| {
            let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
            path.ancestors().take_while(|it| *it != root).for_each(|it| _ = fs::remove_file(it));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
        };
        self.written += 1;
        match (rng.u8(..10), existing) {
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

    /// Runs a transfer, perhaps cut short, and gives the two trees before it and after it.
    fn transfer<T>(
        &mut self,
        run: impl FnOnce(&Desk) -> Result<T, bridge_transfer::Error>,
    ) -> (Option<T>, [Tree; 4]) {
        let most = self.rng.choice([300, 700_000, 700_000, 0, 0, 0]).unwrap();
        self.desk.budget.set(if most == 0 { usize::MAX } else { self.rng.usize(..most) });
        let local = versions(&self.desk.local);
        let remote = versions(&self.desk.remote);
        let result = run(&self.desk);
        assert!(
            result.as_ref().err().is_none_or(|_| self.desk.budget.get() == 0),
            "{}",
            result.err().unwrap()
        );
        let trees = [local, remote, versions(&self.desk.local), versions(&self.desk.remote)];
        self.delivered.extend(trees[0].values().chain(trees[2].values()).cloned());
        for warning in self.desk.warnings.take() {
            self.delivered
                .extend(warning.saved_in.iter().flat_map(|it| versions(it).into_values()));
        }
        self.in_sandbox.extend(trees[1].clone().into_iter().chain(trees[3].clone()));
        (result.ok(), trees)
    }

    fn sync(&mut self) {
        let (plan, [local, remote, local_after, remote_after]) = self.transfer(Desk::try_sync);
        assert_eq!(local, local_after);
        for (path, version) in &remote {
            let is_kept =
                remote_after.get(path) == Some(version) || self.delivered.contains(version);
            assert!(is_kept, "the sync lost {path:?} {version:?}");
        }
        self.base = plan.map(|_| {
            let listed = sh(&self.desk.local, "git ls-files --cached --others --exclude-standard");
            let mut sent = local;
            sent.retain(|path, _| listed.lines().any(|line| path == line));
            let mut arrived = remote_after;
            arrived.retain(|path, _| sent.contains_key(path) || !is_ignored(path));
            assert_eq!(arrived, sent);
            sent
        });
    }

    fn pull(&mut self) {
        let pattern = if self.rng.u8(..3) == 0 { "d" } else { "." };
        let is_synced = self.desk.workspace().folder().unwrap().is_some();
        let is_selected = |path: &Path| pattern == "." || path.starts_with(pattern);
        let (pulled, [local, remote, local_after, remote_after]) =
            self.transfer(|desk| desk.try_pull(&[pattern]));
        assert_eq!(remote, remote_after);
        let Some(pulled) = pulled else { return assert_eq!(local, local_after) };
        let saved = pulled.saved_in.as_deref().map(versions).unwrap_or_default();
        for (path, version) in &local {
            // Ignored files are results, and so is all in a folder that no sync has reached.
            let is_saved = saved.get(path) == Some(version) || is_ignored(path) || !is_synced;
            let was_superseded =
                is_selected(path) && self.in_sandbox.contains(&(path.clone(), version.clone()));
            assert!(
                local_after.get(path) == Some(version) || was_superseded && is_saved,
                "the pull lost {path:?} {version:?}"
            );
        }
        for (path, version) in remote.iter().filter(|(path, _)| is_selected(path)) {
            assert!(self.delivered.contains(version), "the pull left {path:?} {version:?}");
        }
        let Some(base) = &mut self.base else { return };
        let paths: BTreeSet<_> =
            [&*base, &local, &remote].into_iter().flat_map(Tree::keys).cloned().collect();
        for path in paths.iter().filter(|path| is_selected(path)) {
            let [was, ours, theirs, now] =
                [&*base, &local, &remote, &local_after].map(|it| it.get(path));
            let clashed = pulled.clashes.iter().any(|clash| path.starts_with(&clash.path));
            let is_copy = path.to_string_lossy().contains(".sandbox");
            let is_right = match () {
                _ if is_ignored(path) || is_copy => true,
                _ if theirs == was || theirs == ours => now == ours,
                _ if ours == was => now == theirs || clashed && now.is_none(),
                _ => now == ours && (clashed || ours.is_none() && theirs.is_none()),
            };
            assert!(
                is_right,
                "{path:?}: {was:?}, ours {ours:?}, theirs {theirs:?}, now {now:?}; {pulled:?}"
            );
        }
        base.retain(|path, _| !is_selected(path));
        base.extend(remote.into_iter().filter(|(path, _)| is_selected(path)));
    }
}

fn is_ignored(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "log")
}

/// `EVERMORE_TEST_SEEDS` runs more.
#[test]
fn no_version_of_any_file_is_lost() {
    let seeds = std::env::var("EVERMORE_TEST_SEEDS").map_or(40, |count| count.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let start = "put .gitignore '*.log'; put a 0; put d/a 0; put tracked.log 0; git add -f .";
        let mut world = World {
            desk: Desk::new(start),
            rng: Rng::with_seed(seed),
            written: 0,
            in_sandbox: BTreeSet::new(),
            delivered: BTreeSet::new(),
            base: None,
        };
        world.sync();
        for _ in 0..16 {
            for root in [world.desk.local.clone(), world.desk.remote.clone()] {
                (0..world.rng.usize(..4)).for_each(|_| world.edit(&root));
            }
            if world.rng.u8(..5) < 2 { world.sync() } else { world.pull() }
        }
    }
}
