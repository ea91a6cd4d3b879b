//! What is left out, and what links become.

use std::fs;
use std::os::unix::fs::{FileTypeExt, symlink};
use std::os::unix::net::UnixListener;
use std::process::Command;

use bridge_transfer::{Kind, Mapping};

use crate::link::{BOTH_WAYS, Way, map};
use crate::tree::{Scene, leaves, paths, text, write};

fn succeeds(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs GNU tar")]
fn excludes_mean_what_they_mean_to_tar() {
    let scene = Scene::with(&[
        "dist/a",
        "src/dist/b",
        "src/x.log",
        "src/distant",
        "src/a/b/c",
        "x.log",
        ".git/HEAD",
        "[id].ts",
        "i.ts",
        "{a,b}",
        "a/b",
        "st*r",
        "star",
        "open[",
    ]);
    let patterns = [
        "dist",
        "dist/*",
        "*/dist",
        "*/dist/*",
        "*.log",
        "src/*.log",
        "a/b",
        "src/*/c",
        ".git",
        ".*",
        "\\[id].ts",
        "[id].ts",
        "{a,b}",
        "{a,*}",
        "st\\*r",
        "st?r",
        "**/b",
        "[!s]*",
        "ist",
        "open[",
    ];
    for (pattern, way) in patterns.into_iter().zip(BOTH_WAYS.into_iter().cycle()) {
        let by_tar = tempfile::tempdir().unwrap();
        let script = r#"tar -c --exclude "$1" -- .git * | tar -xC "$2""#;
        let mut tar = Command::new("sh");
        succeeds(
            tar.args(["-c", script, "-", pattern]).arg(by_tar.path()).current_dir(&scene.source),
        );
        let mapping = map(Kind::Directory, &scene.source, &scene.target);
        way.copy(&Mapping { exclude: vec![pattern.into()], ..mapping });
        assert_eq!(paths(&scene.target), paths(by_tar.path()), "{pattern}");
    }
}

#[test]
fn a_pattern_with_a_leading_dot_slash_holds_only_at_the_root() {
    let scene = Scene::with(&["tmp/a", "src/tmp/b"]);
    let mapping = map(Kind::Directory, &scene.source, &scene.target);
    Way::Push.copy(&Mapping { exclude: vec!["./tmp/".into()], ..mapping });
    assert_eq!(leaves(&scene.target), "src/tmp/b");
}

#[test]
fn a_working_tree_goes_without_what_git_ignores_and_the_target_keeps_its_own() {
    let scene = Scene::with(&[
        "app/main.c",
        "app/gone.c",
        "app/main.o",
        "app/out/bin",
        "app/out/tracked",
        "app/z/.git/x",
        "app/sub/keep.o",
        "app/sub/local",
        "app/z/local",
        "app/private",
    ]);
    let git = |arguments: &[&str]| {
        let mut git = Command::new("git");
        git.env_remove("GIT_DIR").env_remove("GIT_INDEX_FILE");
        succeeds(git.args(arguments).current_dir(&scene.source));
    };
    git(&["init"]);
    write(scene.source.join(".gitignore"), "*.o\n/app/out/\n");
    write(scene.source.join(".git/info/exclude"), "private\n");
    write(scene.source.join("app/sub/.gitignore"), "!keep.o\nlocal\n");
    git(&["add", "--force", "app/out/tracked"]);
    let mapping = map(Kind::Directory, scene.source.join("app"), &scene.target);
    let mapping = Mapping { gitignore: true, ..mapping };
    Way::Push.copy(&mapping);
    let sent = "out/tracked sub/.gitignore sub/keep.o z/local";
    assert_eq!(leaves(&scene.target), format!("gone.c main.c {sent}"));

    fs::remove_file(scene.source.join("app/gone.c")).unwrap();
    for name in [".git/HEAD", "main.o", "out/built", "stray"] {
        write(scene.target.join(name), "made there");
    }
    assert_eq!(Way::Push.copy(&mapping).files, 0);
    assert_eq!(leaves(&scene.target), format!(".git/HEAD main.c main.o out/built {sent}"));
    assert_eq!(Way::Push.run(&mapping).round_trips, 1);
}

#[test]
fn a_folder_that_the_source_lacks_keeps_what_is_ignored_in_it() {
    let scene = Scene::with(&[]);
    write(scene.target.join(".venv/.gitignore"), "*");
    write(scene.target.join(".venv/bin/python"), "");
    write(scene.target.join("stray/deep/file"), "");
    Way::Push
        .copy(&Mapping { gitignore: true, ..map(Kind::Directory, &scene.source, &scene.target) });
    assert_eq!(leaves(&scene.target), ".venv/.gitignore .venv/bin/python");
    assert!(!scene.target.join("stray").exists());
}

#[test]
fn a_pull_spares_what_the_hosts_repository_ignores() {
    let scene = Scene::with(&["new"]);
    write(scene.target.join(".git/info/exclude"), "notes\n");
    write(scene.target.join("notes"), "");
    write(scene.target.join("old"), "");
    let mapping = map(Kind::Directory, &scene.source, &scene.target);
    Way::Pull.copy(&Mapping { gitignore: true, ..mapping });
    assert_eq!(leaves(&scene.target), ".git/info/exclude new notes");
}

#[test]
fn followed_links_become_what_they_lead_to_and_loops_end() {
    for way in BOTH_WAYS {
        let scene = Scene::with(&["d/f"]);
        write(scene.root.join("elsewhere/skill"), "skill");
        let links =
            [("../elsewhere", "far"), ("d/f", "near"), ("..", "d/up"), ("me", "me"), ("x", "lost")];
        links.iter().for_each(|(to, name)| symlink(to, scene.source.join(name)).unwrap());
        let mapping = map(Kind::Directory, &scene.source, &scene.target);
        way.copy(&Mapping { follow_symlinks: true, ..mapping });
        assert_eq!(leaves(&scene.target), "d/f d/up far/skill lost me near");
        assert!(!scene.target.join("near").is_symlink() && scene.target.join("d/up").is_symlink());
        assert_eq!(text(scene.target.join("far/skill")), "skill");
    }
}

#[test]
fn sockets_and_fifos_are_never_opened() {
    for way in BOTH_WAYS {
        let scene = Scene::with(&["f"]);
        let _socket = UnixListener::bind(scene.source.join("socket")).unwrap();
        fs::create_dir(&scene.target).unwrap();
        let fifo = scene.source.join(".gitignore");
        let in_the_way = scene.target.join("f");
        succeeds(Command::new("mkfifo").arg(&fifo).arg(&in_the_way));
        way.run(&map(Kind::Any, fifo, scene.root.join("new"))).fails_with("FIFO");
        way.run(&map(Kind::File, scene.source.join("f"), &in_the_way)).fails_with("FIFO");
        assert!(in_the_way.metadata().unwrap().file_type().is_fifo());
        way.copy(&Mapping {
            gitignore: true,
            ..map(Kind::Directory, &scene.source, &scene.target)
        });
        assert_eq!((leaves(&scene.target), text(in_the_way)), ("f".into(), "f".into()));
    }
}
