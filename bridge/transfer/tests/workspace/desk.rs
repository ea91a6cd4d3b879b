//! A folder, a sandbox's workspace and a state folder, and the pipes between them.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use bridge_transfer::{
    Conversation, Error, Plan, Progress, Pulled, Sandbox, Selection, Undone, Unpulled, Workspace,
    serve, undo_pull,
};

use crate::forgery;

pub struct Desk {
    pub root: PathBuf,
    pub local: PathBuf,
    pub remote: PathBuf,
    pub state: PathBuf,
    pub place: PathBuf,
    /// Whether the sandbox refuses every stream, as the runner of another release does.
    pub has_other_runner: bool,
    /// Whether it refuses only a review, as the runner of 07f904c does.
    pub lacks_review: bool,
    /// How many more bytes pass, in either direction, before the streams break.
    pub budget: Cell<usize>,
    /// How often the host has waited for the sandbox.
    pub round_trips: Cell<usize>,
    pub warnings: RefCell<Vec<Unpulled>>,
    /// A script to run, once, when more than `head_start` bytes of content have moved.
    pub meanwhile: Cell<Option<&'static str>>,
    pub head_start: u64,
    _folder: tempfile::TempDir,
}

struct Metered<'a, T>(T, &'a Desk);

impl<T> Metered<'_, T> {
    fn spend(
        &mut self,
        most: usize,
        pass: impl FnOnce(&mut T, usize) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let left = self.1.budget.get();
        if left == 0 {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        pass(&mut self.0, most.min(left)).inspect(|count| self.1.budget.set(left - count))
    }
}

impl<T: Read> Read for Metered<'_, T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.spend(buffer.len(), |pipe, most| pipe.read(&mut buffer[..most]))
    }
}

impl<T: Write> Write for Metered<'_, T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.spend(bytes.len(), |pipe, most| pipe.write(&bytes[..most]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.round_trips.update(|count| count + 1);
        Ok(())
    }
}

impl Sandbox for Desk {
    fn converse(&self, conversation: &mut Conversation) -> Result<(), Error> {
        let (mut stdin, to_stdin) = io::pipe().unwrap();
        let (from_stdout, mut stdout) = io::pipe().unwrap();
        let has_other_runner = self.has_other_runner;
        let lacks_review = self.lacks_review;
        let sandbox = std::thread::spawn(move || {
            let mut greeting = [0; 8];
            if stdin.read_exact(&mut greeting).is_err() {
                return;
            }
            if has_other_runner || lacks_review && greeting[7] == 5 {
                let _ = stdout.write_all(&forgery::stream_in(1, 2, b"another version"));
            } else {
                let _ = serve(greeting.chain(stdin), stdout);
            }
        });
        let result = conversation(&mut Metered(from_stdout, self), &mut Metered(to_stdin, self));
        sandbox.join().unwrap();
        result
    }

    fn progress(&self, progress: Progress) {
        if progress.bytes > self.head_start {
            self.meanwhile.take().inspect(|script| self.here(script));
        }
    }
}

impl Desk {
    /// The folder is a repository in which `script` has run.
    pub fn new(script: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let [local, remote, state, place] =
            ["local", "remote", "state", "state/record"].map(|name| root.join(name));
        sh(&root, &format!("mkdir local remote; cd local; git init -q --template=; {script}"));
        Self {
            root,
            local,
            remote,
            state,
            place,
            has_other_runner: false,
            lacks_review: false,
            budget: Cell::new(usize::MAX),
            round_trips: Cell::new(0),
            warnings: RefCell::default(),
            meanwhile: Cell::new(None),
            head_start: 0,
            _folder: folder,
        }
    }

    /// The same, after a first sync.
    pub fn synced(script: &str) -> Self {
        let desk = Self::new(script);
        desk.sync();
        desk
    }

    /// Carries on with an empty sandbox.
    pub fn replace_sandbox(&self) {
        sh(&self.root, "rm -rf remote state/record; mkdir remote");
    }

    pub fn workspace(&self) -> Workspace<'_> {
        Workspace {
            sandbox: self,
            root: &self.remote,
            state: &self.state,
            place: &self.place,
            keeps_contents: true,
        }
    }

    pub fn try_sync(&self) -> Result<Plan, Error> {
        self.workspace().sync(&self.local, &mut |warning| self.warnings.borrow_mut().push(warning))
    }

    #[track_caller]
    pub fn sync(&self) -> Plan {
        self.try_sync().unwrap()
    }

    pub fn try_pull(&self, patterns: &[&str]) -> Result<Pulled, Error> {
        self.workspace().pull(&self.local, &Selection::new(patterns)?)
    }

    #[track_caller]
    pub fn pull(&self, patterns: &[&str]) -> Pulled {
        self.try_pull(patterns).unwrap()
    }

    /// Lays out what `diff` would show in a folder of that name.
    #[track_caller]
    pub fn changes(&self, name: &str) -> Pulled {
        self.workspace().changes(&self.root.join(name), &Selection::all()).unwrap()
    }

    pub fn undo(&self) -> Result<Undone, Error> {
        undo_pull(&self.state, &self.local, Some(&self.place))
    }

    #[track_caller]
    pub fn here(&self, script: &str) {
        sh(&self.local, script);
    }

    #[track_caller]
    pub fn there(&self, script: &str) {
        sh(&self.remote, script);
    }
}

/// Runs a script in which `put PATH TEXT` writes a file, and gives its output.
#[track_caller]
pub fn sh(folder: &Path, script: &str) -> String {
    let put = r#"put() { mkdir -p "$(dirname "$1")"; printf %s "$2" > "$1"; }"#;
    let mut sh = Command::new("sh");
    sh.args(["-ec", &format!("{put}; {script}")]).current_dir(folder).env_clear();
    for role in ["AUTHOR", "COMMITTER"] {
        sh.env(format!("GIT_{role}_NAME"), "A").env(format!("GIT_{role}_EMAIL"), "a@example.com");
    }
    let output = sh.env("PATH", std::env::var_os("PATH").unwrap()).output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Has modes bind this thread and those that it starts, even if they are root's.
pub fn obey_modes() {
    #[cfg(target_os = "linux")]
    {
        use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
        let mut sets = capabilities(None).unwrap();
        sets.effective -= CapabilitySet::DAC_OVERRIDE | CapabilitySet::DAC_READ_SEARCH;
        set_capabilities(None, sets).unwrap();
    }
}

/// A file's first bytes or a link's text, and a file's mode.
pub type Version = (String, u32);

/// The files and links below `root`, apart from its own `.git`.
pub fn versions(root: &Path) -> BTreeMap<PathBuf, Version> {
    let mut found = BTreeMap::new();
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().map(Result::unwrap) {
            let path = entry.path();
            let stat = entry.metadata().unwrap();
            let version = if path == root.join(".git") {
                continue;
            } else if stat.is_dir() {
                folders.push(path);
                continue;
            } else if let Ok(text) = path.read_link() {
                (format!("->{}", text.display()), 0)
            } else {
                let bytes = fs::read(&path).unwrap();
                let text = bytes.split(|&byte| byte == 0).next().unwrap();
                (String::from_utf8_lossy(text).trim().into(), stat.permissions().mode() & 0o777)
            };
            found.insert(path.strip_prefix(root).unwrap().into(), version);
        }
    }
    found
}

/// The same as `PATH=TEXT`, without any `.gitignore`.
pub fn files(root: &Path) -> String {
    let versions = versions(root).into_iter().filter(|(path, _)| !path.ends_with(".gitignore"));
    let files = versions.map(|(path, (text, _))| format!("{}={text}", path.display()));
    files.collect::<Vec<_>>().join(" ")
}

pub fn names(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(" ")
}

/// Each clash as `PATH>BESIDE`.
pub fn clashes(pulled: &Pulled) -> String {
    let clashes = pulled.clashes.iter().map(|clash| {
        format!("{}>{}", clash.path.display(), clash.beside.clone().unwrap_or_default().display())
    });
    clashes.collect::<Vec<_>>().join(" ")
}
