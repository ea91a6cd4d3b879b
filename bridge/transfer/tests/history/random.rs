//! Random sessions, each step of which must come back exactly.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use bridge_transfer::history::Look;
use fastrand::Rng;

use crate::desk::{Desk, picture};

/// `a.b` sorts between `a` and what is in `a`.
const NAMES: [&[u8]; 6] = [b"a", b"a.b", b"b", b".git", b".env", b"\xff \n"];

fn any_path(rng: &mut Rng, root: &Path) -> PathBuf {
    (0..rng.usize(1..=3)).fold(root.into(), |path: PathBuf, _| {
        path.join(OsStr::from_bytes(NAMES[rng.usize(..NAMES.len())]))
    })
}

fn bytes(rng: &mut Rng) -> Vec<u8> {
    let most = *rng.choice(&[1, 9, 9, 9, 5_000, 200_000, 1_500_000]).unwrap();
    let mut bytes = vec![0; rng.usize(..most)];
    let noisy = if rng.bool() { bytes.len() } else { rng.usize(..=bytes.len()) };
    rng.fill(&mut bytes[..noisy]);
    bytes
}

/// Many of these fail, which changes nothing. Every link leads nowhere, so none leads out.
fn change(rng: &mut Rng, root: &Path) {
    let present = Vec::from_iter(picture(root).into_keys().map(|path| root.join(path)));
    let new = any_path(rng, root);
    let old = rng.choice(&present).unwrap_or(&new).clone();
    _ = fs::create_dir_all(new.parent().unwrap());
    _ = match rng.u8(..11) {
        0..3 => fs::write(new, bytes(rng)),
        // It keeps its size, and most likely its time.
        3 => fs::File::options()
            .write(true)
            .open(old)
            .and_then(|it| it.write_all_at(&[rng.u8(..)], 0)),
        4 => fs::remove_file(&old).or_else(|_| fs::remove_dir_all(old)),
        5 | 6 => fs::rename(old, new),
        7 => symlink(format!("/no/such/{}", rng.u8(..3)), new),
        8 => fs::create_dir(new),
        9 => fs::copy(old, new).map(drop),
        _ => fs::set_permissions(
            old,
            Permissions::from_mode(0o700 | rng.u32(..0o100) | rng.u32(..2) << 9),
        ),
    };
}

#[test]
fn every_step_of_a_random_session_is_restored_exactly() {
    let seeds = std::env::var("EVERMORE_TEST_SEEDS").map_or(60, |count| count.parse().unwrap());
    let mut most_chains = 0;
    for seed in 0..seeds {
        let rng = &mut Rng::with_seed(seed);
        let mut desk = Desk::within(
            *rng.choice(&[8 << 20, 1 << 30]).unwrap(),
            *rng.choice(&[4, 1_000]).unwrap(),
        );
        let mut pictures = Vec::new();
        let mut is_covered = true;
        for _ in 0..25 {
            match rng.u8(..10) {
                0 => desk.start_again(),
                1 if is_covered && !pictures.is_empty() => {
                    _ = desk.go_back(rng.usize(..pictures.len()))
                }
                _ => (0..rng.u8(1..6)).for_each(|_| change(rng, &desk.root)),
            }
            let look =
                *rng.choice(&[Look::Quick, Look::Quick, Look::Quick, Look::Thorough]).unwrap();
            is_covered = desk.try_step(if is_covered { look } else { Look::Thorough }).is_ok();
            let now = picture(&desk.root);
            pictures.resize(desk.points.len(), now.clone());
            let last = pictures.last().cloned().unwrap_or_default();
            assert!(!is_covered || last == now, "seed {seed}: a change made no step");
        }
        if !is_covered {
            desk.after("find . -mindepth 1 -delete");
        }
        let mut order = Vec::from_iter(0..pictures.len());
        rng.shuffle(&mut order);
        for step in order {
            desk.go_back(step);
            assert!(picture(&desk.root) == pictures[step], "seed {seed}, step {step}");
        }
        most_chains = most_chains.max(desk.logs.0.len());
    }
    assert!(most_chains > 3, "no session began many chains");
}
