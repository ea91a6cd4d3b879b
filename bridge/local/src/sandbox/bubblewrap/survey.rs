//! The look at this machine's `/etc` that comes before each start. It is the slowest step of a
//! start that needs nothing from the others, so a bridge that is about to start one takes it ahead.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use bridge_runner::lock;

use super::listing::{ETC, Stamps};
use super::ssh;
use super::system::{SYSTEM, Shown};
use crate::disk::aside;

/// One that was taken ahead is of no use after this.
const FRESH_FOR: Duration = Duration::from_secs(1);

pub struct Survey {
    pub stamps: Stamps,
    pub shown: Shown,
    /// Each file that ssh's config includes, with its content.
    pub ssh_files: Vec<(PathBuf, Vec<u8>)>,
}

pub struct Surveyor {
    state: PathBuf,
    /// What no copy has.
    private: Vec<PathBuf>,
    ahead: Mutex<Option<(Instant, JoinHandle<Survey>)>>,
}

impl Surveyor {
    pub fn new(state: &Path, private: &[PathBuf], looks_ahead: bool) -> Self {
        let begin = || {
            let state = state.to_owned();
            let private = private.to_vec();
            let thread = thread::Builder::new().spawn(move || survey(&state, &private)).ok()?;
            Some((Instant::now(), thread))
        };
        let ahead = Mutex::new(looks_ahead.then(begin).flatten());
        Self { state: state.into(), private: private.into(), ahead }
    }

    pub async fn take(&self) -> io::Result<Survey> {
        let ahead = lock(&self.ahead).take().filter(|(began, _)| began.elapsed() < FRESH_FOR);
        if let Some(survey) = ahead.and_then(|(_, thread)| thread.join().ok()) {
            return Ok(survey);
        }
        let state = self.state.clone();
        let private = self.private.clone();
        aside(move || Ok(survey(&state, &private))).await
    }
}

fn survey(state: &Path, private: &[PathBuf]) -> Survey {
    let stamps = Stamps::now(state, private);
    let etc = Path::new(ETC);
    let shown = Shown::new(&SYSTEM, etc, stamps.leading_out.clone());
    Survey { stamps, shown, ssh_files: ssh::included_files(&etc.join("ssh")) }
}
