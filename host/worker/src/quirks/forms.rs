//! Recognising the host's own shell scripts. A path in a result is still quoted for a shell.

use std::path::Path;

/// Where, in the workspace, the host has its own files.
const RUNTIME_FOLDERS: [&str; 2] = ["/.paperclip-runtime/", "/.evermore-runtime/"];
/// The archive that is unpacked over the workspace, with the project's uncommitted files.
pub const WORKSPACE_ARCHIVE: &str = "workspace-upload.tar";
/// The archive of a clone of the project.
pub const HISTORY_ARCHIVE: &str = "git-workspace-upload.tar";
/// The ends of the names of the variables with which a session's wrapper is started.
const SESSION_FOLDER: &str = "_PROCESS_SESSION_DIR=";
const SESSION_LAUNCH: &str = "_PROCESS_SESSION_COMMAND_B64=";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form<'a> {
    /// Asks whether a program is there.
    LookUp,
    /// The last step in staging the run's launchers of `git` and `gh`.
    LaunchersStaged {
        folder: &'a str,
    },
    /// Empties the workspace, and unpacks a clone of the project there.
    HistoryUnpacked {
        workspace: &'a str,
    },
    /// Starts, in the background, the wrapper that runs an agent of the engine `acp`. `packed` is
    /// base64, and has no quotes.
    SessionStart {
        folder: &'a str,
        packed: &'a str,
    },
    ListEvents {
        folder: &'a str,
    },
    ReadEvent {
        name: &'a str,
    },
    /// Appends base64, which has no quotes here, to a message for the agent.
    Input {
        chunk: &'a str,
    },
    /// Any other step of a session.
    SessionStep,
    /// Starts the Runner's daemon in the background.
    DaemonStart,
    /// Asks whether that daemon lives.
    DaemonMonitor,
    /// Reads the end of its log, once it has ended.
    DaemonLog,
    /// Reads the Runner's note of what the last copy back took, by which it may keep the workspace.
    StampRead,
    /// The last command of a run, however that ended.
    LaunchersRemoved,
    /// Any other command on the host's own files, such as those of its copy back.
    OnRuntimeFiles,
    Other,
}

impl<'a> Form<'a> {
    /// Whether it passes messages between the host and an agent that is running.
    pub fn is_session_traffic(&self) -> bool {
        matches!(
            self,
            Self::ListEvents { .. }
                | Self::ReadEvent { .. }
                | Self::Input { .. }
                | Self::SessionStep
        )
    }

    /// `argv` is that of any command. The host names the scripts of its Runner, in `$0`.
    pub fn of_command(argv: &'a [String]) -> Option<Self> {
        let [shell, option, script, arguments @ ..] = argv else { return None };
        if !matches!(&**shell, "sh" | "bash") || option != "-c" {
            return None;
        }
        match arguments.first().map(|name| name.split_once("-runner-")) {
            None => Some(Self::of(script)),
            Some(Some(("paperclip" | "evermore", "launch"))) => Some(Self::DaemonStart),
            Some(Some(("paperclip" | "evermore", "monitor"))) => Some(Self::DaemonMonitor),
            Some(Some(("paperclip" | "evermore", "diagnostics"))) => Some(Self::DaemonLog),
            Some(_) => None,
        }
    }

    pub fn of(script: &'a str) -> Self {
        if script
            .strip_prefix("command -v ")
            .and_then(word)
            .is_some_and(|(_, rest)| rest.is_empty())
        {
            return Self::LookUp;
        }
        if !RUNTIME_FOLDERS.iter().any(|folder| script.contains(folder)) {
            return Self::Other;
        }
        let readers = [launchers, history, session_start, session_step, stamp];
        readers.iter().find_map(|read| read(script)).unwrap_or(Self::OnRuntimeFiles)
    }
}

fn launchers(script: &str) -> Option<Form<'_>> {
    let is_theirs = |folder: &str| folder.contains("-runtime/github/");
    if let Some((folder, "")) = script.strip_prefix("rm -rf -- ").and_then(word) {
        return is_theirs(folder).then_some(Form::LaunchersRemoved);
    }
    let (folder, rest) = word(script.strip_prefix("chmod 700 ")?)?;
    (is_theirs(folder) && rest.starts_with("/git ")).then_some(Form::LaunchersStaged { folder })
}

fn history(script: &str) -> Option<Form<'_>> {
    let (workspace, rest) = word(script.strip_prefix("mkdir -p ")?)?;
    let (archive, _) = word(rest.split_once(" && tar -xf ")?.1)?;
    let (_, name) = archive.strip_suffix('\'')?.rsplit_once('/')?;
    (name == HISTORY_ARCHIVE).then_some(Form::HistoryUnpacked { workspace })
}

fn stamp(script: &str) -> Option<Form<'_>> {
    let (file, rest) = word(script.strip_prefix("test -f ")?)?;
    let is_read = rest.strip_prefix(" && cat ") == Some(file);
    (is_read && file.ends_with("-runner/workspace-sync-v1.json'")).then_some(Form::StampRead)
}

fn session_start(script: &str) -> Option<Form<'_>> {
    let (folder, rest) = word(script.split_once(SESSION_FOLDER)?.1)?;
    let (packed, rest) = word(rest.split_once(SESSION_LAUNCH)?.1)?;
    let packed = packed.trim_matches('\'');
    (rest.starts_with(" nohup ") && rest.ends_with('&'))
        .then_some(Form::SessionStart { folder, packed })
}

fn session_step(script: &str) -> Option<Form<'_>> {
    let (_, below) = script.split_once("/process-sessions/")?;
    // The wrapper's own script is beside the sessions' folders, whose names are UUIDs.
    let id = below.split(['/', '\'']).next()?;
    if id.len() != 36 || !id.chars().all(|c| c.is_ascii_hexdigit() || c == '-') {
        return None;
    }
    let first_word_after = |start| script.strip_prefix(start).and_then(word);
    if let Some((folder, _)) = first_word_after("if [ -d ")
        && folder.ends_with("/events'")
    {
        return Some(Form::ListEvents { folder });
    }
    if let Some((file, "")) = first_word_after("base64 < ")
        && let Some((_, name)) = file.rsplit_once("/events/")
    {
        return Some(Form::ReadEvent { name: name.trim_end_matches('\'') });
    }
    Some(match first_word_after("printf '%s' ") {
        Some((chunk, _)) => Form::Input { chunk: chunk.trim_matches('\'') },
        None => Form::SessionStep,
    })
}

/// The word in single quotes that `text` begins with, and the rest. The host writes a quote inside
/// one as `'"'"'`.
fn word(text: &str) -> Option<(&str, &str)> {
    let mut rest = text;
    loop {
        rest = rest.strip_prefix('\'')?.split_once('\'')?.1;
        match rest.strip_prefix(r#""'""#) {
            Some(more) => rest = more,
            None => return Some(text.split_at(text.len() - rest.len())),
        }
    }
}

/// Whether a path in the sandbox is among the files of a session of the Runner.
pub fn is_of_runner_session(path: &Path) -> bool {
    let path = path.to_string_lossy();
    let below = RUNTIME_FOLDERS.iter().find_map(|folder| path.split_once(folder));
    below.is_some_and(|(_, below)| below.contains("-runner/sessions/"))
}

/// `text` as one word of a script.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r#"'"'"'"#))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workspace_of_any_name_is_found_whole() {
        let pieces = ["a", " ", "'", "\"", "$(x)", "\n", "é", "/git ", "\\", "'\"'\"'"];
        for seed in 0..2000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let name: String =
                (0..rng.usize(..6)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            let at = |rest: &str| quoted(&format!("/{name}{rest}"));
            let workspace = &*at("");
            let folder = &*at("/.paperclip-runtime/github/7");
            let archive = at("/.paperclip-runtime/codex/git-workspace-upload.tar");
            let script = format!("mkdir -p {workspace} && tar -xf {archive} -C {workspace}");
            assert_eq!(Form::of(&script), Form::HistoryUnpacked { workspace });
            let script = format!("chmod 700 {folder}/git {folder}/gh");
            assert_eq!(Form::of(&script), Form::LaunchersStaged { folder });
            assert_eq!(Form::of(&format!("rm -rf -- {folder}")), Form::LaunchersRemoved);
            assert_eq!(Form::of(&format!("rm -rf -- {workspace}")), Form::Other);
        }
    }
}
