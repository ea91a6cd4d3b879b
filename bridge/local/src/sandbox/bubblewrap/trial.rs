//! The note that bubblewrap has worked here, which spares each single command a second sandbox.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const FILE: &str = "bubblewrap-works.v1";

pub struct Trial {
    file: PathBuf,
    /// All that the outcome is known to depend on.
    circumstances: String,
}

impl Trial {
    /// None if the circumstances can't be told.
    pub fn of(program: &Path, folder: &Path) -> Option<Self> {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        let namespace = |kind| fs::read_link(Path::new("/proc/self/ns").join(kind)).ok();
        let program = program.metadata().ok()?;
        let circumstances = format!(
            "with sizes: {} {:?} {:?} {:?}\n",
            boot.trim(),
            [namespace("user")?, namespace("mnt")?],
            rustix::process::geteuid().as_raw(),
            (program.dev(), program.ino(), program.ctime(), program.ctime_nsec()),
        );
        Some(Self { file: folder.join(FILE), circumstances })
    }

    pub fn has_passed(&self) -> bool {
        fs::read_to_string(&self.file).is_ok_and(|noted| noted == self.circumstances)
    }

    /// A note that is torn or not written costs only another trial.
    pub fn note_pass(&self) {
        let _ = fs::write(&self.file, &self.circumstances);
    }

    pub fn forget(&self) {
        let _ = fs::remove_file(&self.file);
    }
}
