//! What is printed in place of running anything: the help, or a mistake in the arguments.

use clap::Command;
use clap::error::ErrorKind;

use super::print;

/// The exit status for our own failure, where any other could be the remote command's.
pub const OWN_FAILURE: u8 = 125;

/// The headings of the help, with the subcommands under each. Any other goes under the first.
const GROUPS: [(&str, &[&str]); 3] = [
    ("Everyday commands", &[]),
    ("Setting up and checking", &["init", "validate", "probe", "doctor", "schema", "completions"]),
    ("For hosts and operators", &["bridge", "worker", "manifest", "conformance"]),
];

/// Prints why `grammar` gave no subcommand to run, and gives the exit status.
pub fn report(grammar: Command, error: clap::Error) -> u8 {
    let error = match error.kind() {
        // Only now is the grouped help worth making.
        ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            with_groups(grammar.clone()).try_get_matches().err().unwrap_or(error)
        }
        _ => error,
    };
    _ = error.print();
    if !error.use_stderr() {
        return 0;
    }
    if std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json") {
        let described = host_harness::words::described(&print::refusal(
            cause(&error),
            "add --help to see the usage",
        ));
        _ = print::json(&serde_json::json!({ "error": described }));
    }
    let lenient = grammar.ignore_errors(true).try_get_matches();
    match lenient.as_ref().ok().and_then(|matches| matches.subcommand_name()) {
        Some("run" | "shell" | "attach" | "exec" | "agent") => OWN_FAILURE,
        _ => error.exit_code() as u8,
    }
}

/// The first paragraph of the error, on one line.
pub fn cause(error: &clap::Error) -> String {
    if error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        return "a subcommand is required".into();
    }
    let text = error.to_string();
    let lines = text.trim_start_matches("error: ").lines().take_while(|line| !line.is_empty());
    lines.map(str::trim).collect::<Vec<_>>().join(" ")
}

/// Clap lists all subcommands under one heading, so each group is laid out as a command of its own.
fn with_groups(grammar: Command) -> Command {
    let group_of = |name| GROUPS.iter().position(|(_, names)| names.contains(&name)).unwrap_or(0);
    let style = *grammar.get_styles().get_header();
    let mut template = "{about-with-newline}\n{usage-heading} {usage}\n\n".to_owned();
    for (index, (heading, _)) in GROUPS.iter().enumerate() {
        let members = grammar.get_subcommands().filter(|it| group_of(it.get_name()) == index);
        let mut group = Command::new("")
            .subcommands(members.cloned())
            .disable_help_subcommand(true)
            .max_term_width(100)
            .help_template("{subcommands}");
        template += &format!("{style}{heading}:{style:#}\n{}\n", group.render_help().ansi());
    }
    let hidden = grammar.mut_subcommands(|subcommand| subcommand.hide(true));
    hidden.override_usage("host-harness [OPTIONS] <COMMAND>").help_template(template + "{all-args}")
}
