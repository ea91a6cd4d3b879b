use super::*;

const OPERATORS: Option<&str> = Some("operator");
const AGENTS: Option<&str> = Some("agent");
/// Starts of a run, since a test can't set the time at which a file was changed.
const BEFORE_THE_FILES: i64 = 0;
const AFTER_THE_FILES: i64 = i64::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Found {
    Nothing,
    Contested,
    Replaced,
}

struct Sides {
    root: tempfile::TempDir,
    printed: String,
}

impl Sides {
    fn new(began_ms: i64) -> Self {
        let root = tempfile::tempdir().unwrap();
        for name in ["copy", "checkout", "outside"] {
            fs::create_dir(root.path().join(name)).unwrap();
        }
        Self { root, printed: format!("t{began_ms}\0") }
    }

    fn at(&self, side: &str, path: &str) -> PathBuf {
        self.root.path().join(side).join(path)
    }

    fn add(&mut self, path: &str, fate: Fate, operators: Option<&str>, agents: Option<&str>) {
        self.printed += &match fate {
            Fate::NotSent => String::new(),
            Fate::Unchanged => format!("s1/{path}\0p1/{path}\0"),
            Fate::Touched => format!("s1/{path}\0p2/{path}\0"),
            Fate::Deleted => format!("s1/{path}\0"),
        };
        for (side, text) in [("checkout", operators), ("copy", agents)] {
            let Some(text) = text else { continue };
            fs::create_dir_all(self.at(side, path).parent().unwrap()).unwrap();
            fs::write(self.at(side, path), text).unwrap();
        }
    }

    fn amend(&self) -> Findings {
        let staging = Staging {
            copy: self.at("copy", ""),
            checkout: self.at("checkout", ""),
            listing: Listing::read(self.printed.as_bytes()),
            excluded: Excluded::new(&["*/dist", "folder/.env"]),
            hidden_from_git: ["hidden".into()].into(),
        };
        staging.amend().unwrap()
    }
}

fn found(findings: &Findings, path: &str) -> Found {
    match [&findings.contested, &findings.replaced].map(|paths| paths.contains(&path.into())) {
        [false, false] => Found::Nothing,
        [true, false] => Found::Contested,
        [false, true] => Found::Replaced,
        [true, true] => panic!("{path} is both contested and replaced"),
    }
}

#[test]
fn the_copy_has_the_agents_changes_and_all_else_as_the_checkout_has_it() {
    use {Fate::*, Found::*};
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let is_recent = rng.bool();
        let changed = if is_recent { Contested } else { Replaced };
        // Its fate, its text on each side, what must then be in the copy, and what must be found.
        let cases = [
            (NotSent, OPERATORS, None, OPERATORS, Nothing),
            (NotSent, None, AGENTS, AGENTS, Nothing),
            (NotSent, OPERATORS, AGENTS, AGENTS, Contested),
            (Deleted, OPERATORS, None, None, changed),
            (Unchanged, OPERATORS, None, OPERATORS, Nothing),
            (Unchanged, OPERATORS, Some("as committed"), OPERATORS, Nothing),
            (Unchanged, None, Some("as committed"), None, Nothing),
            (Touched, OPERATORS, OPERATORS, OPERATORS, Nothing),
            (Touched, OPERATORS, AGENTS, AGENTS, changed),
            (Touched, None, AGENTS, AGENTS, Contested),
        ];
        let mut sides = Sides::new(if is_recent { BEFORE_THE_FILES } else { AFTER_THE_FILES });
        for folder in ["a", "a/b c", "tools", "tools/.git"] {
            sides.add(folder, Touched, None, None);
        }
        let mut expected = Vec::new();
        for number in 0..rng.usize(..8) {
            let folder = rng.choice(["", "a/", "a/b c/", "tools/.git/"]).unwrap();
            let (fate, operators, agents, wanted, finding) = rng.choice(cases).unwrap();
            let path = format!("{folder}{number}");
            sides.add(&path, fate, operators, agents);
            let is_new = is_recent && (fate, agents) == (NotSent, None) && folder != "tools/.git/";
            expected.push((path, wanted.filter(|_| !is_new), finding));
        }
        sides.add("link/file", NotSent, OPERATORS, None);
        symlink(sides.at("outside", ""), sides.at("copy", "link")).unwrap();
        sides.add("a/dist/file", NotSent, OPERATORS, None);
        sides.add("hidden", Touched, OPERATORS, AGENTS);

        let findings = sides.amend();
        for (path, wanted, finding) in expected {
            let staged = fs::read_to_string(sides.at("copy", &path)).ok();
            assert_eq!((staged.as_deref(), found(&findings, &path)), (wanted, finding), "{seed}");
        }
        assert_eq!(["link", "hidden"].map(|path| found(&findings, path)), [Contested; 2]);
        assert!(!sides.at("copy", "a/dist").exists());
        assert_eq!(fs::read_dir(sides.at("outside", "")).unwrap().count(), 0);
    }
}

#[test]
fn a_file_takes_the_place_of_a_folder_only_if_the_agent_was_sent_all_of_that() {
    for unsent in [None, Some("folder/.env"), Some("folder/clone/.git/HEAD")] {
        let mut sides = Sides::new(AFTER_THE_FILES);
        sides.add("folder/tracked", Fate::Deleted, OPERATORS, None);
        sides.add("folder", Fate::Touched, None, AGENTS);
        unsent.into_iter().for_each(|path| sides.add(path, Fate::NotSent, OPERATORS, None));
        let findings = sides.amend();
        let wanted = match unsent {
            None => [Found::Nothing, Found::Replaced],
            Some(_) => [Found::Contested, Found::Nothing],
        };
        assert_eq!(["folder", "folder/tracked"].map(|path| found(&findings, path)), wanted);
    }
}
