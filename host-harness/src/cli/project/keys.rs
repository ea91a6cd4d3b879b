//! The keys of `sandbox.toml`, and the schema that editors check it by.

use serde_json::{Map, Value, json};

use crate::cli::command_ids::LONGEST_NAME;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// What the option of this name takes.
    One,
    /// The same, or a list of such.
    Many,
    Flag,
    Variables,
    Script,
    Services,
}

pub const KEYS: [(&str, Form, &str); 20] = [
    (
        "allow-host",
        Form::Many,
        "Close the network to all but these hosts. An agent gets them besides its own",
    ),
    ("budget", Form::One, "Stop the sandbox once it has cost this many US dollars"),
    ("config", Form::One, "The config file of another bridge, in place of --config"),
    ("cpus", Form::One, "Limit it to this many CPUs, such as 2 or 0.5"),
    ("disk", Form::One, "Stop it once its files take more than this, such as 10G"),
    ("env", Form::Variables, "Variables for every command"),
    ("env-file", Form::Many, "Dotenv files of this machine, whose variables every command gets"),
    ("from", Form::One, "Start with the files of this snapshot"),
    ("image", Form::One, "Run in this image, in place of your own toolchains"),
    ("isolation", Form::One, "How it is confined: auto, bubblewrap, landlock or none"),
    ("memory", Form::One, "Limit its memory, such as 512M or 2G"),
    ("mount", Form::Many, "Show it these folders or files of this machine, as HOST[:INSIDE][:rw]"),
    ("network", Form::One, "What it can reach: private, shared or none"),
    (
        "publish",
        Form::Many,
        "While a command runs, carry these ports of this machine to it, as [LOCAL:]PORT",
    ),
    ("reach", Form::Many, "Let it reach these ports of this machine's loopback"),
    (
        "secret",
        Form::Many,
        "Variables of yours that only their hosts are sent, as NAME=HOST[,HOST]",
    ),
    ("services", Form::Services, "Named commands that run for as long as the sandbox is awake"),
    ("setup", Form::Script, "A shell script that is run again only when it or a lockfile changes"),
    ("sleep-after", Form::One, "How long it may be idle before it sleeps, such as 10m"),
    (
        "tools",
        Form::Flag,
        "Whether it is shown the toolchains on your PATH, as it is unless an image is named",
    ),
];

pub fn schema() -> Value {
    let word = json!({ "type": ["string", "number"] });
    let service = json!({
        "type": ["string", "object"],
        "required": ["run"],
        "additionalProperties": false,
        "properties": {
            "run": { "description": "A shell command that stays in the foreground", "type": "string" },
            "port": {
                "description": "Commands wait until something listens on this port",
                "type": "integer",
                "minimum": 1,
                "maximum": 65535,
            },
        },
    });
    let property = |(name, form, about): (&str, Form, &str)| {
        let mut property = match form {
            Form::One => word.clone(),
            Form::Many => json!({ "type": ["array", "string", "number"], "items": word }),
            Form::Flag => json!({ "type": "boolean" }),
            Form::Variables => json!({
                "type": "object",
                "additionalProperties": { "type": ["string", "number", "boolean"] },
            }),
            Form::Script => json!({ "type": "string" }),
            Form::Services => json!({
                "type": "object",
                "propertyNames": { "pattern": format!("^[A-Za-z0-9_-]{{1,{LONGEST_NAME}}}$") },
                "additionalProperties": service,
            }),
        };
        property["description"] = about.into();
        (name.to_owned(), property)
    };
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "sandbox.toml",
        "type": "object",
        "additionalProperties": false,
        "properties": Map::from_iter(KEYS.map(property)),
    })
}
