//! The provider's errors: a kind for programs, and a cause and a fix for people.

use crate::wit::Problem;

pub type Result<T> = std::result::Result<T, Error>;

/// The cases of WIT's `error`, which documents them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    InvalidConfig,
    InvalidRequest,
    Unauthorized,
    Unreachable,
    LeaseLost,
    Unsupported,
    AtCapacity,
    OutcomeUnknown,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub kind: Kind,
    pub code: String,
    pub message: String,
    pub hint: Option<String>,
}

impl Error {
    pub fn new(kind: Kind, code: &str, message: impl Into<String>) -> Self {
        Self { kind, code: code.into(), message: message.into(), hint: None }
    }

    pub fn invalid_request(cause: impl ToString) -> Self {
        Self::new(Kind::InvalidRequest, "invalid_request", cause.to_string())
    }

    /// `what` completes "… is not possible".
    pub fn needs_our_bridge(what: &str) -> Self {
        Self::new(
            Kind::Unsupported,
            "unsupported",
            format!("{what} is not possible on this older bridge"),
        )
        .with_hint(
            "deploy the current bridge: `host-harness init DIR` writes it and prints the steps",
        )
    }

    /// For a bridge of this `kind` that lacks a capability.
    pub fn lacks(kind: &str, capability: &str) -> Self {
        let refusal = bridge_wire::capability::refusal(&one_line(kind), capability);
        Self { hint: refusal.hint, ..Self::new(Kind::Unsupported, "unsupported", refusal.message) }
    }

    pub fn stdin_failed() -> Self {
        Self::new(Kind::Other, "stdin_failed", "the command's input could not be read")
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(f, "; {hint}"))
    }
}

impl std::error::Error for Error {}

impl From<Error> for Problem {
    fn from(Error { code, message, hint, .. }: Error) -> Self {
        Self { code, message, hint }
    }
}

impl From<Problem> for Error {
    fn from(Problem { code, message, hint }: Problem) -> Self {
        Self { kind: Kind::Other, code, message, hint }
    }
}

/// A message that ends in a script's output, as one line. The last of that says most, so what is
/// left out is its middle.
pub fn both_ends(text: &str) -> String {
    const MOST_BYTES: usize = 1500;
    let mut lines = text.lines().map(one_line).filter(|line| !line.is_empty());
    let first = lines.next().unwrap_or_default();
    let mut rest = String::new();
    for line in lines.rev() {
        if rest.len() + line.len() > MOST_BYTES && !rest.is_empty() {
            return format!("{first} | …{rest}");
        }
        rest = format!(" | {line}{rest}");
    }
    first + &rest
}

/// How many characters [`one_line`] keeps.
pub const LINE_LENGTH: usize = 600;

/// Text from outside, made fit for a message: one line, of bounded length, with no control codes.
pub fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|w| !w.is_empty());
    let line = words.collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(LINE_LENGTH) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}
