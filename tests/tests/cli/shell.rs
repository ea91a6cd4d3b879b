//! `shell` and the spinner, in a real terminal.

use std::process::Command;

use end_to_end::{Bridge, Cli, Kind, binary, eventually, has_bubblewrap, has_program};

/// A tmux server of its own, with one `sh` in it.
struct Terminal(Cli);

impl Terminal {
    fn open(cli: Cli) -> Option<Self> {
        let terminal = (has_program("tmux") && has_program("less")).then(|| Self(cli))?;
        terminal.tmux(&["new-session", "-d", "-x", "100", "-y", "30", "env PS1='here> ' sh"]);
        terminal.shows("here>");
        Some(terminal)
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        let mut tmux = Command::new("tmux");
        // No key or address of a model may come from the machine that runs the tests.
        tmux.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        tmux.args(["-f", "/dev/null", "-S"])
            .arg(self.0.path("tmux"))
            .args(arguments)
            .current_dir(self.0.path(""));
        String::from_utf8(
            tmux.env("HOME", self.0.path("home"))
                .env("TMPDIR", self.0.path("tmp"))
                .env("SHELL", "/bin/sh")
                .env("LANG", "C.UTF-8")
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap()
    }

    fn enter(&self, line: &str) {
        self.tmux(&["send-keys", "-l", line]);
        self.tmux(&["send-keys", "Enter"]);
    }

    /// Runs host-harness, and then says whether the terminal's modes are as they were.
    fn harness(&self, arguments: &str) {
        let options = self.0.options.join(" ");
        self.enter(&format!(r#"before=$(stty -g); {} {options} {arguments}; echo "status $?"; [ "$before" = "$(stty -g)" ] && echo modes" "kept"#, binary().display()));
    }

    fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    #[track_caller]
    fn shows(&self, text: &str) {
        eventually(&format!("the screen shows {text:?}"), || self.screen().contains(text));
    }

    fn flag(&self, name: &str) -> bool {
        self.tmux(&["display-message", "-p", &format!("#{{{name}}}")]).trim() == "1"
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.screen());
        }
        self.tmux(&["kill-server"]);
    }
}

#[test]
fn a_shell_runs_a_full_screen_program_is_resized_and_takes_ctrl_c() {
    let Some(terminal) = Terminal::open(Cli::default()) else { return };
    terminal.harness("shell");
    terminal.enter("seq -f 'line %g.' 500 > lines; less lines");
    terminal.shows("line 29.");
    assert!(terminal.flag("alternate_on") && !terminal.screen().contains("line 30."));
    terminal.tmux(&["resize-window", "-x", "120", "-y", "40"]);
    terminal.shows("line 39.");
    terminal.tmux(&["send-keys", "G"]);
    terminal.shows("line 500.");
    terminal.tmux(&["send-keys", "q"]);
    eventually("less has left", || !terminal.flag("alternate_on"));

    terminal.enter("sh -c 'echo asleep $((6 * 7)); exec sleep 600'");
    terminal.shows("asleep 42");
    terminal.tmux(&["send-keys", "C-c"]);
    terminal.enter("echo interrupted $?");
    terminal.shows("interrupted 130");
    terminal.enter("exit 5");
    terminal.shows("status 5\nmodes kept");
    assert!(terminal.screen().contains("work that was never pulled is saved"));
    assert!(terminal.0.ok(&["diff", "pc-cli"]).ends_with("+line 500.\n"));
}

#[test]
fn the_terminal_is_put_right_after_a_program_that_was_killed() {
    let Some(terminal) = Terminal::open(Cli::default()) else { return };
    terminal.harness(
        r#"shell -- sh -c 'printf "\033[?1049h\033[?25l\033[?1000h"; read -r key; kill -KILL $$'"#,
    );
    eventually("it has taken the screen", || {
        terminal.flag("alternate_on") && terminal.flag("mouse_any_flag")
    });
    terminal.enter("");
    terminal.shows("status 137\nmodes kept");
    assert!(
        !terminal.flag("alternate_on")
            && !terminal.flag("mouse_any_flag")
            && terminal.flag("cursor_flag")
    );
}

#[test]
fn an_unknown_terminal_gets_a_known_name_and_keeps_its_colours() {
    let Some(terminal) = Terminal::open(Cli::default()) else { return };
    for (here, there) in [("xterm-madeup", "xterm-256color"), ("vt100", "vt100")] {
        terminal.enter(&format!("clear; export TERM={here} COLORTERM=truecolor"));
        terminal.harness(r#"shell -- sh -c 'tput cols && echo "has $TERM $COLORTERM"'"#);
        terminal.shows(&format!("100\nhas {there} truecolor\nstatus 0"));
    }
}

#[test]
fn tilde_dot_gets_out_of_a_raw_program_that_has_stopped_itself_and_files_are_still_pulled() {
    let Some(terminal) = Terminal::open(Cli::default()) else { return };
    terminal.harness(
        r#"shell --pull note -- sh -c 'echo kept > note; stty raw; echo st""uck; kill -STOP $$'"#,
    );
    terminal.shows("stuck");
    terminal.tmux(&["send-keys", "C-c", "Enter", "~", "."]);
    terminal.shows("status 129\nmodes kept");
    assert_eq!(std::fs::read_to_string(terminal.0.path("note")).unwrap(), "kept\n");
}

#[test]
fn a_shell_without_a_terminal_says_what_to_use() {
    let finished = Cli::default().run(&["shell"]);
    assert!(
        finished.code == Some(125) && finished.stderr.contains("host-harness run"),
        "{finished:?}"
    );
}

#[test]
fn a_long_wait_shows_progress_which_is_wiped_afterwards() {
    let Some(bridge) = Bridge::start(Kind::Workerd, &[]) else { return };
    let Some(terminal) = Terminal::open(bridge.cli()) else { return };
    bridge.play("/slow-start?ms=100000");
    terminal.harness("run -- true");
    terminal.shows("starting a sandbox (");
    bridge.play("/slow-start?ms=0");
    terminal.shows("status 0");
    assert!(!terminal.screen().contains("starting a sandbox ("));
}

#[test]
fn a_shell_in_a_lease_outlasts_its_terminal_and_is_joined_with_its_screen() {
    let Some(terminal) = Terminal::open(Cli::default()) else { return };
    terminal.0.ok(&["lease", "acquire", "--name", "dev"]);
    terminal.harness("shell --lease dev");
    terminal.enter("kept=$((6 * 7)); seq -f 'line %g.' 500 > lines; less lines");
    terminal.shows("line 29.");
    terminal.enter("");
    terminal.shows("line 30.");
    terminal.tmux(&["send-keys", "-l", "~d"]);
    terminal.shows("joins it again\nstatus 0\nmodes kept");
    assert!(!terminal.flag("alternate_on"));

    terminal.harness("shell --lease dev");
    terminal.shows("line 30.");
    assert!(terminal.flag("alternate_on"));
    // While one terminal has it, another gets a shell of its own.
    terminal.tmux(&["new-window", "env PS1='here> ' sh"]);
    terminal.harness("shell --lease dev");
    terminal.enter("echo \"has ${kept:-nothing}\"; exit");
    terminal.shows("has nothing");
    terminal.shows("status 0");

    terminal.tmux(&["kill-window", "-t", "0"]);
    let seats = terminal.0.path("home/.local/state/host-harness/terminals");
    eventually("the first has gone", || seats.read_dir().unwrap().next().is_none());
    terminal.harness("shell --lease dev");
    terminal.shows("line 30.");
    terminal.tmux(&["send-keys", "q"]);
    eventually("less has left", || !terminal.flag("alternate_on"));
    terminal.enter("exit $kept");
    terminal.shows("status 42");
    terminal.0.ok(&["lease", "destroy", "--force", "dev"]);
}

#[test]
fn an_agents_job_that_ended_with_nobody_there_is_not_run_again_by_the_same_command() {
    let Some(terminal) = Terminal::open(Cli::default()) else { return };
    if !has_bubblewrap() || !has_program("git") {
        return;
    }
    let script = "echo run >> runs; echo job $(wc -l < runs) began; until [ -e go ]; do sleep 0.05; done; rm go";
    terminal.enter(&format!("git init -q project; cd project; echo '{script}' > job"));
    terminal.harness("exec -- install -D job /home/sandbox/.local/bin/claude");
    terminal.shows("status 0");
    let in_project = |arguments: &[&str]| {
        let mut command = terminal.0.command(arguments);
        assert!(command.current_dir(terminal.0.path("project")).status().unwrap().success());
    };
    for (number, sleeps, said) in [(1, false, "changed: "), (2, true, "ended while you were away")]
    {
        terminal.enter("clear");
        terminal.harness("agent claude -- job");
        terminal.shows(&format!("job {number} began"));
        terminal.tmux(&["send-keys", "-l", "~d"]);
        terminal.shows("joins it again\nstatus 0");
        in_project(&["exec", "-n", "--", "touch", "go"]);
        in_project(&["attach", "claude"]);
        if sleeps {
            in_project(&["lease", "sleep"]);
        }
        terminal.enter("clear");
        terminal.harness("agent claude -- job");
        terminal.shows(said);
        terminal.shows("modes kept");
    }
    in_project(&["lease", "destroy"]);
}
