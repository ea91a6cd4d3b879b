//! `--git`, `fetch` and `recover`: git in a sandbox, and its commits brought here.

mod fetch;
mod history;
mod recover;
mod stopping;
mod words;

pub use fetch::Fetch;
pub use history::History;
pub use recover::Recover;
pub use words::quoted;
