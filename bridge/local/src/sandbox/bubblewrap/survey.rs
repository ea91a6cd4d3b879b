//! The look at this machine's `/etc` that comes before each start. It is the slowest step of a
//! start that needs nothing from the others, so a bridge that is about to start one takes it ahead.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use bridge_runner::lock;

use super::etc::Listing;
use super::ssh;
use super::system::{SYSTEM, Shown};
use crate::disk::aside;

/// One that was taken ahead is of no use after this.
const FRESH_FOR: Duration = Duration::from_secs(1);

pub struct Survey {
    pub listing: Listing,
    pub shown: Shown,
    /// Each file that ssh's config includes, with its content.
    pub ssh_files: Vec<(PathBuf, Vec<u8>)>,
}

pub struct Surveyor {
    /// What no listing has.
    private: Vec<PathBuf>,
    ahead: Mutex<Option<(Instant, JoinHandle<Survey>)>>,
}

impl Surveyor {
    pub fn new(private: &[PathBuf], looks_ahead: bool) -> Self {
        let begin = || {
            let private = private.to_vec();
            let thread = thread::Builder::new().spawn(move || survey(&private)).ok()?;
            Some((Instant::now(), thread))
        };
        Self { private: private.into(), ahead: Mutex::new(looks_ahead.then(begin).flatten()) }
    }

    pub async fn take(&self) -> io::Result<Survey> {
        let ahead = lock(&self.ahead).take().filter(|(began, _)| began.elapsed() < FRESH_FOR);
        if let Some(survey) = ahead.and_then(|(_, thread)| thread.join().ok()) {
            return Ok(survey);
        }
        let private = self.private.clone();
        aside(move || Ok(survey(&private))).await
    }
}

fn survey(private: &[PathBuf]) -> Survey {
    Survey {
        listing: Listing::without(private),
        shown: Shown::new(&SYSTEM, Path::new("/etc")),
        ssh_files: ssh::included_files(Path::new("/etc/ssh")),
    }
}
