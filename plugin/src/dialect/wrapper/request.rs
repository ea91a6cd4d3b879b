//! Requests to the wrapper, as command lines that no bridge's quoting can harm.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bridge_wire::command::Start;

const PROGRAM: [&str; 3] =
    [include_str!("supervisor.pl"), include_str!("parent.pl"), include_str!("requests.pl")];
/// The runner's own, so that a command has the same environment on every bridge.
const LOGIN: &str = include_str!("../../../../bridge/runner/src/login.sh");
const LOADER: &str = "eval($::program = decode_base64(shift)); die $@";

#[derive(Clone, Default)]
pub struct Request<'a> {
    /// One of those in `requests.pl`.
    pub verb: &'static str,
    pub fields: Vec<(&'static str, String)>,
    pub input: Option<&'a [u8]>,
    /// Whether the input must stay off command lines, which bridges log.
    pub is_secret: bool,
    /// The input as text, once it has been found to go by the bridge's own stdin.
    pub stdin: Option<String>,
    /// The bridge's default session if none.
    pub session: Option<String>,
}

impl Request<'_> {
    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.fields.push((name, value.to_string()));
        self
    }

    /// Perl takes any text but `0` for true.
    pub fn flag(self, name: &'static str, value: bool) -> Self {
        self.with(name, u8::from(value))
    }

    pub fn argv(&self) -> Vec<String> {
        let fields = self.fields.iter().flat_map(|(name, value)| [*name, value]);
        let fields = BASE64_STANDARD.encode(fields.collect::<Vec<_>>().join("\0"));
        let program = BASE64_STANDARD.encode(PROGRAM.map(compact).concat());
        ["perl", "-MMIME::Base64", "-e", LOADER, &program, self.verb, &fields]
            .map(String::from)
            .into()
    }
}

/// The input of `start`: the command, and then the first batch of its stdin.
pub fn job(start: &Start, needs_login: bool, stdin: &[u8]) -> Vec<u8> {
    let login = if needs_login { compact(LOGIN) } else { String::new() };
    let timeout = start.timeout_ms.to_string();
    let count = start.argv.len().to_string();
    let mut words = vec![start.cwd.as_deref().unwrap_or("/"), &timeout, &login, &count];
    words.extend(start.argv.iter().map(String::as_str));
    words.extend(start.env.iter().flat_map(|(name, value)| [name.as_str(), value]));
    let words = words.join("\0");
    [&(words.len() as u32).to_be_bytes(), words.as_bytes(), stdin].concat()
}

fn compact(script: &str) -> String {
    let lines = script.lines().map(str::trim_start);
    lines.filter(|line| !line.starts_with('#')).flat_map(|line| [line, "\n"]).collect()
}
