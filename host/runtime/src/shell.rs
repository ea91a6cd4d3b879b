//! The commands that stand for a person's shell in a sandbox.

use bridge_wire::history::STARTING_SCRIPT;

use crate::bindings::Command;

/// Starts the best shell that the sandbox has, in place of the one that its first argument names.
const SHELL: &str = r#"shift; exec "$(command -v bash || echo sh)" "$@""#;
/// What nearly every terminal imitates and nearly every system knows.
const COMMON_TERMINAL: &str = "xterm-256color";

impl Command {
    /// The best shell that the sandbox has, with these arguments.
    pub fn best_shell<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Self {
        let mut command = Self::shell(SHELL);
        command.argv.extend([STARTING_SCRIPT.into(), "sh".into()]);
        command.argv.extend(arguments.into_iter().map(String::from));
        command
    }

    /// Sets `TERM` to `kind`, or to a common kind if the sandbox has no description of that one.
    pub fn with_terminal_kind(mut self, kind: &str) -> Self {
        self.env.push(("TERM".into(), kind.into()));
        if kind != COMMON_TERMINAL {
            let script =
                format!(r#"tput longname >/dev/null 2>&1 || TERM={COMMON_TERMINAL}; exec "$@""#);
            self.argv.splice(..0, ["sh".into(), "-c".into(), script, STARTING_SCRIPT.into()]);
        }
        self
    }
}
