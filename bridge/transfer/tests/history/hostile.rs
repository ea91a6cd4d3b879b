//! Logs that a sandbox has forged.

use std::fs;

use bridge_transfer::history::{Point, Recorded};

use crate::desk::{Desk, Kept, picture};

#[path = "../transfer/forgery.rs"]
#[allow(dead_code)]
mod forgery;

#[test]
fn damage_to_a_log_is_refused_and_never_gives_other_files() {
    let mut desk = Desk::new();
    desk.after("mkdir d; seq 3000 > d/a; echo two > b; ln -s b link");
    let whole = picture(&desk.root);
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut logs = desk.logs.clone();
        let log = &mut logs.0[0][rng.usize(..2)];
        let at = rng.usize(..log.len());
        log[at] ^= rng.u8(1..);
        let folder = &desk.folder.path().join(format!("copy-{seed}"));
        let laid_out =
            Recorded::read(&logs, desk.points[0]).and_then(|it| it.lay_out(&logs, folder));
        assert!(laid_out.is_err() || picture(folder) == whole, "seed {seed}");
    }
}

#[test]
fn no_listing_writes_outside_its_folder_or_reads_beyond_its_step() {
    let scratch = tempfile::tempdir().unwrap();
    let outside = &scratch.path().join("outside");
    fs::create_dir(outside).unwrap();
    let text = |bytes: &[u8]| [&[bytes.len() as u8], bytes].concat();
    let link = |path: &[u8], to: &[u8]| [text(path), vec![3], text(to)].concat();
    let door = link(b"door", b"../outside");
    let beyond = [text(b"file"), vec![2, 0, 1], vec![0; 16], vec![1, 0, 5]].concat();
    for (number, entries) in [
        vec![link(b"../outside/x", b"y")],
        vec![link(outside.join("x").as_os_str().as_encoded_bytes(), b"y")],
        vec![door.clone(), link(b"door/x", b"y")],
        vec![beyond],
    ]
    .into_iter()
    .enumerate()
    {
        let listing =
            forgery::stream_in(6, 0, &[vec![entries.len() as u8], entries.concat()].concat());
        let point = Point { chain: 0, listing_end: listing.len() as u64, content_end: 0 };
        let logs = &Kept(vec![[listing, Vec::new()]]);
        let folder = &scratch.path().join(number.to_string());
        assert!(
            Recorded::read(logs, point).and_then(|it| it.lay_out(logs, folder)).is_err(),
            "{number}"
        );
        assert_eq!(outside.read_dir().unwrap().count(), 0);
    }
    // The forgeries are sound but for what they say.
    let listing = forgery::stream_in(6, 0, &[vec![1], door].concat());
    let point = Point { chain: 0, listing_end: listing.len() as u64, content_end: 0 };
    assert!(Recorded::read(&Kept(vec![[listing, Vec::new()]]), point).is_ok());
}
