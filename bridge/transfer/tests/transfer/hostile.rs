//! Nothing that a sandbox sends reaches outside the target.

use std::collections::BTreeMap;
use std::fs;
use std::io::sink;
use std::path::PathBuf;

use bridge_transfer::{Error, Format, Kind, Limits, Mapping, Totals, pull, push};
use fastrand::Rng;

use crate::forgery::{
    self, AT_ONCE, after_summary, after_summary_with, file, folder, hard_link, kept, pieces,
    stream, symlink,
};
use crate::link::{Way, map};
use crate::tree::{Scene, chmod, describe, leaves, mode, noise, paths, text, write};

/// A target in which an earlier pull has left links to `source`, which must stay as it is.
struct Victim {
    scene: Scene,
    outside: BTreeMap<PathBuf, String>,
}

impl Victim {
    fn new() -> Self {
        let scene = Scene::with(&["secret"]);
        let victim = Self { outside: describe(&scene.source), scene };
        victim.reset();
        victim
    }

    fn reset(&self) {
        let links = [("door", symlink("../source")), ("peek", symlink("../source/secret"))];
        self.pull(Kind::Directory, &[AT_ONCE, &folder(&links)].concat()).unwrap();
    }

    fn pull(&self, kind: Kind, values: &[u8]) -> Result<Totals, Error> {
        let mapping =
            Mapping { exclude: vec![".git".into()], ..map(kind, ".", &self.scene.target) };
        self.pull_all(&[mapping], &stream(0, values))
    }

    fn pull_all(&self, mappings: &[Mapping], stream: &[u8]) -> Result<Totals, Error> {
        let result = pull(mappings, Format::Parts, Limits::default(), stream, sink(), &mut |_| {});
        assert_eq!(describe(&self.scene.source), self.outside);
        assert_eq!(fs::read_dir(&self.scene.root).unwrap().count(), 2);
        assert!(!leaves(&self.scene.target).contains(".evermore-"));
        result
    }
}

#[test]
fn forged_entries_are_refused() {
    let one = |name: &str, record| folder(&[(name, record)]);
    let victim = Victim::new();
    let absolute = victim.scene.source.join("new");
    let cases = [
        (one("..", one("escaped", file("x"))), "the name \"..\""),
        (one("../escaped", file("x")), "the name"),
        (one(absolute.to_str().unwrap(), file("x")), "the name"),
        (one("door/new", file("x")), "the name"),
        (one("", file("x")), "the name"),
        (one(".", folder(&[])), "the name"),
        (one("a\0", file("x")), "the name"),
        (one(&"n".repeat(1000), file("x")), "the length of a name"),
        (folder(&[("a", symlink("..")), ("a", one("escaped", file("x")))]), "a name twice"),
        (one("sub", one(".git", one("config", file("x")))), "which is excluded"),
        (one("a", hard_link(0)), "a hard link to nothing"),
        (one("peek", kept("secret")), "a false claim"),
        (one("a", forgery::endless_file()), "over the limit"),
        (one("a", pieces(1 << 40, &[1, 1 << 40])), "over the limit"),
        (one("a", pieces(9, &[1, 5, 1, 5])), "the length of a piece"),
        (one("a", pieces(9, &[1, 0])), "an empty piece"),
        (one("a", pieces(9, &[3, 9])), "a kind of piece"),
        (one("peek", pieces(6, &[2, 1, 0])), "not offered"),
        (forgery::endless_folder(), "over the limit"),
        ((0..300).fold(file("x"), |inner, _| one("d", inner)), "over 200 deep"),
        (symlink("../source"), "the wrong kind"),
        (file("x"), "the wrong kind"),
    ];
    for (record, words) in cases {
        for start in [AT_ONCE, &after_summary()] {
            let error = victim.pull(Kind::Any, &[start, &record].concat()).unwrap_err();
            assert!(error.message().contains(words), "{words}: {error}");
            assert_eq!(leaves(&victim.scene.target), "door peek");
        }
    }
}

#[test]
fn links_left_earlier_are_replaced_or_deleted_and_never_entered() {
    let through = folder(&[("door", folder(&[("secret", file("x"))])), ("peek", file("x"))]);
    for kind in [Kind::Any, Kind::Directory] {
        let victim = Victim::new();
        victim.pull(kind, &[AT_ONCE, &through].concat()).unwrap();
        assert_eq!(leaves(&victim.scene.target), "door/secret peek");
        assert_eq!(mode(victim.scene.target.join("peek")), 0o777);
    }
    let victim = Victim::new();
    victim.pull(Kind::Directory, &[AT_ONCE, &folder(&[])].concat()).unwrap();
    assert_eq!(leaves(&victim.scene.target), "");
}

#[test]
fn a_link_left_earlier_is_not_followed_as_a_target() {
    let victim = Victim::new();
    let target = &victim.scene.target;
    let one_file = stream(0, &[AT_ONCE, &file("x")].concat());
    for (kind, path) in [(Kind::Any, "door"), (Kind::Directory, "door"), (Kind::File, "./door/x")] {
        let error = victim.pull_all(&[map(kind, "x", target.join(path))], &one_file).unwrap_err();
        assert!(error.message().contains("door is a link"), "{error}");
    }
    let up = "../".repeat(std::env::current_dir().unwrap().components().count() - 1);
    let relative = format!("{up}.{}/door/x", target.display());
    let error = victim.pull_all(&[map(Kind::File, "x", relative)], &one_file).unwrap_err();
    assert!(error.message().contains("door is a link"), "{error}");
    victim.pull_all(&[map(Kind::Any, "x", target.join("peek"))], &one_file).unwrap();
    assert_eq!(text(target.join("peek")), "x");
}

#[test]
fn a_link_from_one_mapping_does_not_redirect_the_next() {
    let victim = Victim::new();
    let target = &victim.scene.target;
    let mappings = [map(Kind::Directory, ".", target), map(Kind::File, "x", target.join("new/x"))];
    let values = [AT_ONCE, &folder(&[("new", symlink("../source"))]), &file("x")].concat();
    victim.pull_all(&mappings, &stream(0, &values)).unwrap_err();
}

#[test]
fn only_a_sandbox_that_knows_a_file_may_change_its_mode_or_link_to_it() {
    let victim = Victim::new();
    let private = victim.scene.target.join("private");
    write(&private, "password");
    chmod(&private, 0o600);
    let claim = |content| {
        let entries = folder(&[("private", kept(content)), ("public", hard_link(0))]);
        victim.pull(Kind::Any, &[after_summary(), entries].concat())
    };
    assert!(claim("guess").is_err());
    assert_eq!(mode(&private), 0o600);
    claim("password").unwrap();
    assert_eq!(text(victim.scene.target.join("public")), "password");
}

#[test]
fn only_a_sandbox_that_knows_a_file_may_build_another_from_its_chunks() {
    let victim = Victim::new();
    let private = victim.scene.target.join("private");
    write(&private, "password".repeat(200));
    chmod(&private, 0o600);
    let guess = [[2, 1, 0].as_slice(), &[0; 16]].concat();
    for (record, words) in [
        (pieces(1600, &guess), "changed while"),
        (pieces(9, &guess), "changed while"),
        (pieces(1600, &[2, 2, 0]), "not offered"),
        (pieces(1600, &[2, 1, u64::MAX]), "not offered"),
    ] {
        let values = [after_summary_with("private"), folder(&[("private", record)])].concat();
        let error = victim.pull(Kind::Any, &values).unwrap_err();
        assert!(error.message().contains(words), "{error}");
        assert_eq!(mode(&private), 0o600);
    }
}

#[test]
fn what_a_sandbox_has_had_copied_is_not_kept_for_resuming() {
    let victim = Victim::new();
    let secret = "private ".repeat(200);
    write(victim.scene.target.join("private"), secret);
    let cut = folder(&[("private", pieces(4 << 20, &[2, 1, 0, 1, 2 << 20]))]);
    let error = victim.pull(Kind::Any, &[after_summary_with("private"), cut].concat()).unwrap_err();
    assert!(error.is_stream_failure(), "{error}");

    let start = crate::shelf::partials_of(&victim.scene.target);
    let shelf = fs::read_dir(PathBuf::from(&start).parent().unwrap()).unwrap();
    let mut kept = shelf.map(|entry| entry.unwrap().path());
    let kept = kept.find(|path| path.to_str().unwrap().starts_with(&start)).unwrap();
    let bytes = fs::read(&kept).unwrap();
    fs::remove_file(kept).unwrap();
    assert!(bytes.iter().all(|byte| *byte == 0));
}

#[test]
fn the_sandbox_is_not_told_the_hosts_paths() {
    let scene = Scene::with(&[]);
    let mut said = Vec::new();
    let missing = [map(Kind::Any, scene.root.join("Qz7/missing"), "/x")];
    push(&missing, Format::Parts, &b""[..], &mut said, &mut |_| {}).unwrap_err();
    said.extend(Way::Pull.run(&map(Kind::Any, &scene.source, scene.root.join("Qz7"))).to_sandbox);
    assert!(!String::from_utf8_lossy(&said).contains("Qz7"));
}

#[test]
fn the_sandboxs_words_can_not_drive_a_terminal() {
    let failure = stream(2, b"\x1b]0;title\x07\nhint\r");
    let error =
        pull(&[], Format::Parts, Limits::default(), &failure[..], sink(), &mut |_| {}).unwrap_err();
    assert_eq!(error.to_string(), "sandbox: \\u{1b}]0;title\\u{7}\n  hint: hint\\r");
}

#[test]
fn mutated_streams_never_panic_or_write_outside() {
    let victim = Victim::new();
    let inner = folder(&[("..a", file("one")), ("secret", hard_link(0)), ("up", symlink(".."))]);
    let tree = folder(&[("a", symlink("../source")), ("door", inner), ("peek", hard_link(0))]);
    let mut accepted = 0;
    let mut refused = 0;
    for seed in 0..1000 {
        let rng = &mut Rng::with_seed(seed);
        let mut values =
            [if rng.bool() { AT_ONCE.into() } else { after_summary() }, tree.clone()].concat();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..values.len());
            let any = rng.u8(..);
            let byte = rng.choice([0, 1, 2, 3, 4, 5, b'.', b'/', 0xff, any]).unwrap();
            match rng.u8(..4) {
                0 => values.insert(at, byte),
                1 => drop(values.remove(at)),
                _ => values[at] = byte,
            }
        }
        let mapping =
            map(rng.choice([Kind::Any, Kind::Directory]).unwrap(), ".", &victim.scene.target);
        // One in ten is taken as compressed.
        let stream = stream(u8::from(seed % 10 == 0), &values);
        match victim.pull_all(&[mapping], &stream) {
            Ok(_) => accepted += 1,
            Err(_) => refused += 1,
        }
        victim.reset();
    }
    assert!(accepted > 20 && refused > 20, "{accepted} {refused}");
}

#[test]
fn no_answer_to_a_push_makes_the_host_panic_or_change_anything() {
    let scene = Scene::with(&["a", "d/b"]);
    let before = describe(&scene.root);
    let mappings = [map(Kind::Directory, &scene.source, &scene.target)];
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let start: Vec<u8> = (0..3).map(|_| rng.u8(..3)).collect();
        let answer = stream(0, &[start, noise(rng, seed as usize % 40)].concat());
        let _ = push(&mappings, Format::Parts, &answer[..], sink(), &mut |_| {});
    }
    assert_eq!(describe(&scene.root), before);
    assert!(paths(&scene.target).is_empty());
}
