//! A command as a step names it.

use bridge_wire::command::{Start, Tool};
use bridge_wire::history::{STARTING_SCRIPT, without_values};

/// The bridge keeps less, once it has taken out the values that only it knows.
const MOST_CHARACTERS: usize = 4096;
/// A longer run of letters and digits is packed data, as in which the host passes an agent's variables.
const LONGEST_WORD: usize = 80;

/// It has no value of the command's variables.
pub fn command_line(start: &Start) -> String {
    match start.tool {
        Some(Tool::Restore { step: Some(step) }) => return format!("undo --to {step}"),
        Some(Tool::Restore { step: None }) => return "undo".into(),
        Some(Tool::Sftp) => return "sftp".into(),
        Some(_) => return "transfer".into(),
        None => {}
    }
    let mut line = String::new();
    for argument in without_own_script(&start.argv) {
        if line.len() < MOST_CHARACTERS {
            line += if line.is_empty() { "" } else { " " };
            line += &quoted(&without_packed_data(&without_values(argument, &start.env)));
        }
    }
    format!("{line:.MOST_CHARACTERS$}")
}

/// A script of the host's, as in `sh -c SCRIPT host-harness-git FOLDER`, goes by its name and its
/// subject. One that only starts a command goes by that command.
fn without_own_script(argv: &[String]) -> &[String] {
    match argv {
        [_, _, _, name, command @ ..] if name == STARTING_SCRIPT => without_own_script(command),
        [_, _, _, name, subject, ..] if name.starts_with("host-harness-") => {
            &argv[3..if subject.is_empty() { 4 } else { 5 }]
        }
        _ => argv,
    }
}

fn without_packed_data(text: &str) -> String {
    let is_packed = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    let shorten = |piece: &str| {
        let word = piece.trim_end_matches(|c| !is_packed(c));
        // A path has more slashes than packed data does.
        let is_data = word.len() > LONGEST_WORD && word.matches('/').count() * 12 < word.len();
        if is_data { format!("…{}", &piece[word.len()..]) } else { piece.into() }
    };
    text.split_inclusive(|c| !is_packed(c)).map(shorten).collect()
}

fn quoted(argument: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./=:,@%+".contains(c);
    match !argument.is_empty() && argument.chars().all(is_plain) {
        true => argument.into(),
        false => format!("'{}'", argument.replace('\'', r"'\''")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_keeps_its_arguments_but_no_value_and_no_packed_data() {
        let packed = "eyJLRVkiOiJzZWNyZXQifQ".repeat(5);
        let path = "/a/long/path/to".repeat(8);
        let argv = ["sh", "-c", &format!("curl -u it's-secret; echo {packed} | sh"), &path];
        let env = [("KEY".into(), "it's-secret".into()), ("DEBUG".into(), "sh".into())];
        let start =
            Start { argv: argv.map(String::from).into(), env: env.into(), ..Start::default() };
        assert_eq!(command_line(&start), format!("sh -c 'curl -u $KEY; echo … | sh' {path}"));
    }

    #[test]
    fn a_script_of_the_host_goes_by_its_name() {
        let argv = ["sh", "-c", "cat > $1", "host-harness-file", "./a b", "12"];
        let start = Start { argv: argv.map(String::from).into(), ..Start::default() };
        assert_eq!(command_line(&start), "host-harness-file './a b'");
        let argv = ["sh", "-c", r#"exec "$@""#, STARTING_SCRIPT, "make", "test"];
        let start = Start { argv: argv.map(String::from).into(), ..Start::default() };
        assert_eq!(command_line(&start), "make test");
    }
}
