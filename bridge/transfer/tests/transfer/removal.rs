//! Deleting whatever a sandbox can leave.

use std::fs::{self, File};
use std::io::ErrorKind;

use bridge_transfer::remove_tree;
use rustix::fs::{Mode, OFlags, fchmod, mkdirat, openat, symlinkat};

#[test]
fn a_tree_goes_at_any_depth_and_with_any_modes_and_what_its_links_lead_to_stays() {
    let root = tempfile::tempdir().unwrap();
    let [tree, outside] = ["tree", "outside"].map(|name| root.path().join(name));
    fs::create_dir(&tree).unwrap();
    fs::create_dir_all(outside.join("kept")).unwrap();
    let mut folder = File::open(&tree).unwrap();
    for depth in 0..3000 {
        symlinkat(&outside, &folder, "link").unwrap();
        mkdirat(&folder, "next", Mode::RWXU).unwrap();
        let next = openat(&folder, "next", OFlags::DIRECTORY, Mode::empty()).unwrap();
        fchmod(&folder, [Mode::empty(), Mode::RUSR, Mode::XUSR][depth % 3]).unwrap();
        folder = next.into();
    }
    let error = remove_tree(&outside.join("kept/..")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    remove_tree(&tree).unwrap();
    assert!(!tree.exists() && outside.join("kept").exists());
    remove_tree(&tree.join("missing")).unwrap();
}
