//! Telling the log how far the install of an agent has come, while an acquire waits for it.

use std::time::Duration;

use crate::call::Call;
use crate::platform::Severity;

const BETWEEN_NOTES: Duration = Duration::from_secs(30);

pub struct InstallNotes<'a> {
    call: &'a Call<'a>,
    name: &'a str,
    /// When the wait began, and when that was last mentioned.
    waiting: Option<(Duration, Duration)>,
}

impl<'a> InstallNotes<'a> {
    pub fn new(call: &'a Call<'a>, name: &'a str) -> Self {
        Self { call, name, waiting: None }
    }

    pub fn still_waiting(&mut self) {
        let now = self.call.platform.now();
        let note = match self.waiting {
            None => "is being installed, which takes a minute or two. Later runs won't wait".into(),
            Some((_, noted)) if now - noted < BETWEEN_NOTES => return,
            Some((began, _)) => {
                format!("is still being installed, after {} s", (now - began).as_secs())
            }
        };
        self.waiting = Some((self.waiting.map_or(now, |(began, _)| began), now));
        self.call.log(Severity::Info, &format!("{} {note}", self.name));
    }

    pub fn done(&self) {
        if self.waiting.is_some() {
            self.call.log(Severity::Info, &format!("{} is installed", self.name));
        }
    }
}
