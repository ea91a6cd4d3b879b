//! A spinner on the terminal, for a wait of over a second.

use std::io::IsTerminal;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use tokio::task::JoinHandle;

const DELAY: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);

static SCREEN: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Shows while it exists, after the delay. Clones show the same one.
#[derive(Clone)]
pub struct Spinner(Arc<Shown>);

struct Shown {
    bar: ProgressBar,
    ticking: Option<JoinHandle<()>>,
}

impl Spinner {
    pub fn start(what: &str) -> Self {
        let style = ProgressStyle::with_template("{spinner} {prefix} ({elapsed}) {msg}")
            .unwrap_or_else(|_| ProgressStyle::default_spinner());
        let bar = ProgressBar::hidden().with_style(style).with_prefix(what.to_owned());
        let shown = bar.clone();
        let ticking = std::io::stderr().is_terminal().then(|| {
            tokio::spawn(async move {
                tokio::time::sleep(DELAY).await;
                let shown = SCREEN.add(shown);
                loop {
                    shown.tick();
                    tokio::time::sleep(TICK).await;
                }
            })
        });
        Self(Arc::new(Shown { bar, ticking }))
    }

    /// Shows how far the work has come.
    pub fn detail(&self, text: String) {
        self.0.bar.set_message(text);
    }
}

impl Drop for Shown {
    fn drop(&mut self) {
        self.ticking.as_ref().inspect(|task| task.abort());
        self.bar.finish_and_clear();
    }
}

/// Awaits `work` with a spinner.
pub async fn during<T>(what: &str, work: impl Future<Output = T>) -> T {
    let _spinner = Spinner::start(what);
    work.await
}

/// Runs `write` with any spinner out of its way.
pub fn above<T>(write: impl FnOnce() -> T) -> T {
    SCREEN.suspend(write)
}
