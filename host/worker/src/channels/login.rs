//! The fixed commands that log an agent's CLI in. The host names one, and sends no command line.

use host_sandbox::{Command, TerminalSize};
use serde::Deserialize;

use crate::rpc::Failure;

/// Where the host, under each of its names, later looks for the credential.
const HOME_ROOTS: [&str; 2] = ["/tmp/evermore-adapter-login/", "/tmp/paperclip-adapter-login/"];
const MAKE_HOME_AND_RUN: &str = r#"mkdir -p -m 700 "$1" && shift && exec "$@""#;
const SIZE: TerminalSize = TerminalSize { columns: 120, rows: 30 };

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Login {
    login_command_key: Cli,
    session_home: String,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Cli {
    Claude,
    Codex,
    Grok,
}

impl Login {
    pub fn command(self) -> Result<Command, Failure> {
        let home = self.session_home;
        if !HOME_ROOTS.iter().filter_map(|root| home.strip_prefix(root)).any(is_uuid) {
            return Err(Failure::invalid_params(format_args!(
                "sessionHome must be {}<uuid>",
                HOME_ROOTS[0]
            )));
        }
        let (words, home_variable) = match self.login_command_key {
            // It prints its token, and writes no file.
            Cli::Claude => ("claude setup-token", None),
            Cli::Codex => ("codex login --device-auth", Some("CODEX_HOME")),
            Cli::Grok => ("grok login --device-auth", Some("GROK_HOME")),
        };
        Ok(Command {
            env: home_variable.map(|name| (name.into(), home.clone())).into_iter().collect(),
            terminal: Some(SIZE),
            ..Command::new(
                ["sh", "-c", MAKE_HOME_AND_RUN, "login", &home].into_iter().chain(words.split(' ')),
            )
        })
    }
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b'-'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_home_is_a_known_root_and_one_uuid() {
        let accepts = |home: String| {
            Login { login_command_key: Cli::Codex, session_home: home }.command().is_ok()
        };
        let uuid = "0a1b2c3d-0000-4000-8000-123456789abc";
        for root in HOME_ROOTS {
            assert!(accepts(format!("{root}{uuid}")));
            for rest in [
                "",
                "..",
                &format!("{uuid}/"),
                &format!("{uuid}\n"),
                &format!("../{uuid}"),
                &uuid.to_uppercase(),
                &uuid.replace('a', "/"),
            ] {
                assert!(!accepts(format!("{root}{rest}")), "{rest}");
            }
        }
        assert!(!accepts(format!("/tmp/{uuid}")));
    }
}
