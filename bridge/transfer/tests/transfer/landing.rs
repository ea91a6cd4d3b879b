//! Where things land, with which mode, and what becomes of what was there.

use std::fs;
use std::os::unix::fs::symlink;

use bridge_transfer::{Kind, Limits, Mapping};

use crate::link::{BOTH_WAYS, Way, map};
use crate::tree::{Scene, chmod, leaves, mode, paths, text, write};

#[test]
fn each_kind_lands_where_it_should() {
    let cases = [
        (Kind::Any, "d/f", "", "f old"),
        (Kind::Any, "d/f", "new", "new old"),
        (Kind::Any, "d/f", "old", "old"),
        (Kind::Any, "d/f", "x/y/", "old x/y/f"),
        (Kind::Any, "d", ".", "d/f old"),
        (Kind::Any, "d/", "../target", "d/f old"),
        (Kind::Any, "d", "new", "new/f old"),
        (Kind::Any, "d/.", "", "f old"),
        (Kind::Any, "link", "", "link/f old"),
        (Kind::File, "d/f", "x/y/z", "old x/y/z"),
        (Kind::Directory, "d", "", "f"),
        (Kind::Directory, "link", "x/y", "old x/y/f"),
    ];
    for way in BOTH_WAYS {
        for (kind, source, target, expected) in cases {
            let scene = Scene::with(&["d/f"]);
            symlink("d", scene.source.join("link")).unwrap();
            write(scene.target.join("old"), "");
            way.copy(&map(kind, scene.source.join(source), scene.target.join(target)));
            assert_eq!(leaves(&scene.target), expected, "{way:?} {kind:?} {source} {target}");
        }
    }
}

#[test]
fn what_can_not_land_is_refused_and_nothing_is_lost() {
    let cases = [
        (Kind::File, "d", "new", "is a folder, not a file"),
        (Kind::Directory, "d/f", "new", "is a file, not a folder"),
        (Kind::Any, "missing", "new", "missing: No such file"),
        (Kind::Directory, "missing", "f", "missing: No such file"),
        (Kind::File, "d/f", "f", "is a directory"),
        (Kind::File, "d/f", "new/", "names a folder"),
        (Kind::Any, "d/.", "", "is a directory"),
        (Kind::Directory, "d", "old", "not a directory"),
        (Kind::File, "d/f", "old/below", "Not a directory"),
    ];
    for way in BOTH_WAYS {
        for (kind, source, target, words) in cases {
            let scene = Scene::with(&["d/f"]);
            write(scene.target.join("old"), "");
            write(scene.target.join("f/kept"), "");
            let run = way.run(&map(kind, scene.source.join(source), scene.target.join(target)));
            assert!(!run.fails_with(words).is_stream_failure());
            assert_eq!(leaves(&scene.target), "f/kept old");
        }
        way.run(&map(Kind::Any, "", "x")).fails_with("is not a path");
    }
}

#[test]
fn a_mappings_mode_is_the_targets_own() {
    for way in BOTH_WAYS {
        let scene = Scene::with(&["f"]);
        chmod(scene.source.join("f"), 0o644);
        for asked in [0o700, 0o500, 0o750] {
            let folder = map(Kind::Directory, &scene.source, &scene.target);
            way.copy(&Mapping { mode: Some(asked), ..folder });
            assert_eq!((mode(&scene.target), mode(scene.target.join("f"))), (asked, 0o644));
            let file = map(Kind::File, scene.source.join("f"), scene.root.join("f"));
            way.copy(&Mapping { mode: Some(asked), ..file });
            assert_eq!(mode(scene.root.join("f")), asked);
        }
    }
}

#[test]
fn set_id_bits_go_in_but_never_come_back() {
    for (way, expected) in [(Way::Push, 0o4755), (Way::Pull, 0o755)] {
        let scene = Scene::with(&["f"]);
        chmod(scene.source.join("f"), 0o4755);
        way.copy(&map(Kind::Directory, &scene.source, &scene.target));
        assert_eq!(mode(scene.target.join("f")), expected);
    }
}

#[test]
fn a_file_is_private_and_nameless_until_it_is_whole() {
    let scene = Scene::with(&[]);
    write(scene.source.join("secret"), vec![1; 1 << 20]);
    let mappings = [map(Kind::File, scene.source.join("secret"), scene.target.join("secret"))];
    let mut looks = 0;
    let run = Way::Pull.run_all(&mappings, Limits::default(), &mut |_| {
        for path in paths(&scene.target) {
            assert!(!path.ends_with("secret"));
            assert_eq!(mode(scene.target.join(path)) & 0o077, 0);
            looks += 1;
        }
    });
    assert!(run.result.is_ok() && looks > 0);
    scene.assert_copied();
}

#[test]
fn overlapping_mappings_apply_in_order_every_time() {
    for way in BOTH_WAYS {
        let scene = Scene::with(&["tree/a", "extra"]);
        let mappings = [
            map(Kind::Directory, scene.source.join("tree"), &scene.target),
            map(Kind::File, scene.source.join("extra"), scene.target.join("b")),
        ];
        for _ in 0..2 {
            way.run_all(&mappings, Limits::default(), &mut |_| {}).result.unwrap();
            assert_eq!(leaves(&scene.target), "a b");
        }
    }
}

#[test]
fn a_push_goes_through_a_link_that_is_its_target_folder() {
    let scene = Scene::with(&["f"]);
    fs::create_dir(scene.root.join("real")).unwrap();
    symlink("real", &scene.target).unwrap();
    Way::Push.copy(&map(Kind::Directory, &scene.source, &scene.target));
    assert_eq!(text(scene.root.join("real/f")), "f");
}

#[test]
fn transfers_at_once_share_new_parents() {
    let scene = Scene::with(&["f"]);
    std::thread::scope(|scope| {
        for name in ["0", "1", "2", "3"] {
            let mapping = map(Kind::Directory, &scene.source, scene.target.join("x").join(name));
            scope.spawn(move || Way::Push.copy(&mapping));
        }
    });
    assert_eq!(leaves(&scene.target), "x/0/f x/1/f x/2/f x/3/f");
}
