//! Makes trees, and describes them so that they can be compared.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;
use twox_hash::XxHash3_128;

/// A temporary folder, with the paths of a source and a target in it.
pub struct Scene {
    pub root: PathBuf,
    pub source: PathBuf,
    pub target: PathBuf,
    _folder: tempfile::TempDir,
}

impl Scene {
    pub fn with(files: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let source = root.join("source");
        let target = root.join("target");
        fs::create_dir(&source).unwrap();
        files.iter().for_each(|name| write(source.join(name), name));
        Self { root, source, target, _folder: folder }
    }

    #[track_caller]
    pub fn assert_copied(&self) {
        assert_eq!(describe(&self.source), describe(&self.target));
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        unlock(&self.root);
    }
}

pub fn unlock(root: &Path) {
    for path in paths(root).iter().map(|path| root.join(path)) {
        if path.symlink_metadata().unwrap().is_dir() {
            chmod(path, 0o755);
        }
    }
}

pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

pub fn text(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

pub fn chmod(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

pub fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().mode() & 0o7777
}

pub fn noise(rng: &mut Rng, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    rng.fill(&mut bytes);
    bytes
}

/// Everything below `root`, relative to it and sorted.
pub fn paths(root: &Path) -> Vec<PathBuf> {
    let mut all = Vec::new();
    for entry in fs::read_dir(root).into_iter().flatten().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.file_type().unwrap().is_dir() {
            all.extend(paths(&entry.path()).iter().map(|below| name.join(below)));
        }
        all.push(name);
    }
    all.sort();
    all
}

/// The same without the folders, joined by spaces.
pub fn leaves(root: &Path) -> String {
    let is_leaf = |path: &PathBuf| !root.join(path).symlink_metadata().unwrap().is_dir();
    let leaves = paths(root).into_iter().filter(is_leaf).map(|path| path.display().to_string());
    leaves.collect::<Vec<_>>().join(" ")
}

/// All that a transfer must keep.
pub fn describe(root: &Path) -> BTreeMap<PathBuf, String> {
    let mut first_names = HashMap::new();
    let describe = |relative: PathBuf| {
        let path = root.join(&relative);
        let stat = path.symlink_metadata().unwrap();
        let body = if stat.is_file() {
            let first = first_names.entry(stat.ino()).or_insert(relative.clone());
            format!("{:x} {first:?}", XxHash3_128::oneshot(&fs::read(path).unwrap()))
        } else {
            format!("{:?}", fs::read_link(path).ok())
        };
        (relative, format!("{:o} {}.{} {body}", stat.mode(), stat.mtime(), stat.mtime_nsec()))
    };
    paths(root).into_iter().map(describe).collect()
}

fn random_name(rng: &mut Rng) -> PathBuf {
    // A few names come often, so that entries of different kinds meet. macOS takes only UTF-8.
    if rng.bool() || cfg!(target_os = "macos") {
        return rng.choice(["a", "b", "c", "-rf", " ", "…", "a\nb", "...", "*"]).unwrap().into();
    }
    let length = rng.choice([3, 9, 255]).unwrap();
    let bytes = std::iter::repeat_with(|| rng.u8(1..)).filter(|&byte| byte != b'/');
    OsStr::from_bytes(&bytes.take(length).collect::<Vec<_>>()).into()
}

/// Makes `count` random changes below `root`.
pub fn churn(rng: &mut Rng, root: &Path, count: usize) {
    unlock(root);
    let all = |test: fn(&fs::Metadata) -> bool| {
        let all = paths(root).into_iter().map(|path| root.join(path));
        all.filter(|path| test(&path.symlink_metadata().unwrap())).collect::<Vec<_>>()
    };
    for _ in 0..count {
        let folder = rng.choice(all(fs::Metadata::is_dir)).filter(|_| rng.u8(..3) > 0);
        let folder = folder.filter(|folder| folder.as_os_str().len() < 600);
        let path = folder.unwrap_or(root.into()).join(random_name(rng));
        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        match (rng.u8(..9), rng.choice(all(fs::Metadata::is_file))) {
            (0 | 1, _) => fs::create_dir(path).unwrap(),
            (2, _) => symlink(rng.choice(["a", "../b", ".", "nowhere"]).unwrap(), path).unwrap(),
            (3, Some(file)) => fs::hard_link(file, path).unwrap(),
            (4, Some(file)) => fs::remove_file(file).unwrap(),
            (5, Some(file)) => {
                let time = Duration::new(rng.u64(..2_000_000_000), rng.u32(..1_000_000_000));
                let time = if rng.bool() { UNIX_EPOCH + time } else { UNIX_EPOCH - time };
                File::open(&file).unwrap().set_modified(time).unwrap();
                chmod(file, 0o400 | rng.u32(..0o1000));
            }
            _ => {
                let size = rng.choice([0, 1, 7, 100, 240, 5000, 1 << 18, 300_000]).unwrap();
                write(path, if rng.bool() { noise(rng, size) } else { vec![rng.u8(..); size] });
            }
        }
    }
    for folder in all(fs::Metadata::is_dir) {
        chmod(folder, rng.choice([0o755, 0o755, 0o700, 0o555, 0o1777]).unwrap());
    }
}
