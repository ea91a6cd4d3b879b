//! `--git`, `fetch`, `diff` and `recover`: git in a sandbox, and its work reviewed here.

mod diff;
mod fetch;
mod history;
mod recover;
mod stopping;
mod words;

pub use diff::Diff;
pub use fetch::Fetch;
pub use history::History;
pub use recover::Recover;
pub use words::quoted;
