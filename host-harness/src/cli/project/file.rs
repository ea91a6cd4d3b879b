//! Reading `sandbox.toml`. Nothing that it names is opened or run here.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use bridge_wire::command::is_variable_name;
use bridge_wire::egress::{parse_hosts, parse_protected};
use bridge_wire::ids::CommandId;
use bridge_wire::snapshot::MOST_SCRIPT_BYTES;
use clap::ValueEnum;
use host_harness::forward::Ports;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::keys::{Form, KEYS};
use crate::cli::command_ids::LONGEST_NAME;
use crate::cli::global::Isolation;
use crate::cli::print::{harmless, refusal};
use crate::cli::shape::options::Shape;
use crate::cli::{text_file, values};

pub const NAME: &str = "sandbox.toml";

#[derive(Debug, Default, PartialEq)]
pub struct ProjectFile {
    /// Each value of a key that stands for an option. Paths are absolute.
    pub settings: Vec<(&'static str, String)>,
    pub variables: Vec<(String, String)>,
    pub setup: Option<String>,
    pub services: Vec<Service>,
}

#[derive(Debug, PartialEq)]
pub struct Service {
    pub name: String,
    pub run: String,
    pub port: Option<u16>,
}

/// What is wrong at some bytes of the file, and the fix.
struct Mistake(Range<usize>, String, String);

type Value<'a> = Spanned<DeValue<'a>>;
type Checked<T> = std::result::Result<T, Mistake>;

impl ProjectFile {
    /// An empty one if the project has none.
    pub fn of(root: &Path) -> Result<Self> {
        let path = root.join(NAME);
        if path.symlink_metadata().is_err() {
            return Ok(Self::default());
        }
        Self::parse(&text_file::read(&path, "project's settings file")?, root)
    }

    fn parse(text: &str, root: &Path) -> Result<Self> {
        Self::read(&text.replace("\r\n", "\n"), root).map_err(|(line, Mistake(_, problem, fix))| {
            refusal(harmless(&format!("line {line} of {NAME}: {problem}")), fix)
        })
    }

    fn read(text: &str, root: &Path) -> std::result::Result<Self, (usize, Mistake)> {
        let mut file = Self::default();
        let table = DeTable::parse(text).map_err(|error| {
            let fix = "write `key = \"text\"` or `key = [\"one\", \"two\"]`, and each key once";
            Mistake(error.span().unwrap_or_default(), error.message().into(), fix.into())
        });
        let read = table.and_then(|table| {
            let mut entries = table.get_ref().iter();
            entries.try_for_each(|(key, value)| file.add((key.get_ref(), key.span()), value, root))
        });
        let line_of = |at| 1 + text.bytes().take(at).filter(|byte| *byte == b'\n').count();
        read.map(|()| file).map_err(|mistake| (line_of(mistake.0.start), mistake))
    }

    pub fn values(&self, key: &str) -> impl Iterator<Item = &str> {
        self.settings.iter().filter(move |it| it.0 == key).map(|it| it.1.as_str())
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        self.settings.iter().find(|it| it.0 == key).map(|it| it.1.as_str())
    }

    fn add(&mut self, (name, at): (&str, Range<usize>), value: &Value, root: &Path) -> Checked<()> {
        let Some(&(key, form, about)) = KEYS.iter().find(|(key, ..)| *key == name) else {
            return Err(unknown(name, at));
        };
        let wrong = |value: &Value, problem: String| {
            Mistake(value.span(), format!("{key}: {problem}"), format!("{key} means: {about}"))
        };
        let mut add = |item: &Value| {
            let text = word(item).ok_or("give a text or a number".into());
            let text = text.and_then(|text| checked(key, text, root));
            self.settings.push((key, text.map_err(|problem| wrong(item, problem))?));
            Ok(())
        };
        match (form, value.get_ref()) {
            // No list at all leaves the network open, which is the opposite of what this would seem to say.
            (_, DeValue::Array(items)) if key == "allow-host" && items.is_empty() => {
                return Err(wrong(value, "name a host, or write `network = \"none\"`".into()));
            }
            (Form::Many, DeValue::Array(items)) => items.iter().try_for_each(add)?,
            (Form::One | Form::Many, _) => add(value)?,
            (Form::Flag, DeValue::Boolean(flag)) => self.settings.push((key, flag.to_string())),
            (Form::Flag, _) => {
                return Err(wrong(value, "give true or false, with no quotes".into()));
            }
            (Form::Script, _) => self.setup = Some(script(value).map_err(|it| wrong(value, it))?),
            (Form::Variables, DeValue::Table(table)) => {
                for (name, value) in table {
                    self.variables.push(variable(name.get_ref(), value)?);
                }
            }
            (Form::Services, DeValue::Table(table)) => {
                for (name, value) in table {
                    self.services.push(service(name.get_ref(), value)?);
                }
            }
            _ => return Err(wrong(value, format!("write [{key}], and under it `name = \"…\"`"))),
        }
        Ok(())
    }
}

fn unknown(name: &str, at: Range<usize>) -> Mistake {
    let names = KEYS.map(|(key, ..)| key);
    let likeness = |key: &str| strsim::jaro_winkler(key, &name.to_lowercase());
    let nearest = names.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let fix = match nearest.filter(|key| likeness(key) > 0.8) {
        Some(key) => format!("did you mean {key}?"),
        None => format!("the keys are {}", names.join(", ")),
    };
    Mistake(at, format!("{name:.60} is not a key"), fix)
}

/// TOML gives a key that comes after a table's heading to that table, where it would go unheeded.
fn refuse_stray(name: &str, table: &str, value: &Value) -> Checked<()> {
    if KEYS.iter().all(|(key, ..)| *key != name) {
        return Ok(());
    }
    let problem = format!("{name} is a key of the file, but stands under [{table}]");
    Err(Mistake(value.span(), problem, format!("move it above [{table}], or choose another name")))
}

fn word(value: &Value) -> Option<String> {
    match value.get_ref() {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(it) => {
            Some(i64::from_str_radix(it.as_str(), it.radix()).ok()?.to_string())
        }
        DeValue::Float(number) => Some(number.as_str().into()),
        _ => None,
    }
}

/// The value as its option takes it.
fn checked(key: &str, text: String, root: &Path) -> std::result::Result<String, String> {
    let text = match key {
        _ if text.trim().is_empty() => return Err("it is empty".into()),
        "config" | "env-file" | "mount" => root.join(values::path(&text)).to_string_lossy().into(),
        _ => text,
    };
    match key {
        "allow-host" if parse_hosts(&text)?.is_empty() => Err("it names no host".into()),
        "allow-host" | "config" => Ok(()),
        "isolation" => {
            Isolation::from_str(&text, false).map(drop).map_err(|_| "that is none of them".into())
        }
        "publish" => text.parse::<Ports>().map(drop),
        "secret" => parse_protected(&text).map(drop),
        _ => Shape::of_words([format!("--{key}={text}")]).map(drop),
    }?;
    Ok(text)
}

fn script(value: &Value) -> std::result::Result<String, String> {
    match value.get_ref().as_str() {
        Some(text) if text.len() > MOST_SCRIPT_BYTES => {
            Err(format!("it is over {} KiB; have it run a file", MOST_SCRIPT_BYTES >> 10))
        }
        Some(text) if !text.trim().is_empty() && !text.contains('\0') => Ok(text.into()),
        _ => Err("give a shell command in quotes, or several between lines of '''".into()),
    }
}

fn variable(name: &str, value: &Value) -> Checked<(String, String)> {
    refuse_stray(name, "env", value)?;
    let text = word(value).or(value.get_ref().as_bool().map(|flag| flag.to_string()));
    match text.filter(|text| is_variable_name(name) && !text.contains('\0')) {
        Some(text) => Ok((name.into(), text)),
        None => Err(Mistake(
            value.span(),
            format!("{name:.60} can't be a variable"),
            "write NAME = \"text\", with only letters, digits and `_` in the name".into(),
        )),
    }
}

fn service(name: &str, value: &Value) -> Checked<Service> {
    refuse_stray(name, "services", value)?;
    let wrong = |value: &Value, problem: String| {
        let fix = "write `db = \"COMMAND\"`, or `db = { run = \"COMMAND\", port = 5432 }`";
        Mistake(value.span(), format!("the service {name:.60}: {problem}"), fix.into())
    };
    if name.len() > LONGEST_NAME || name.parse::<CommandId>().is_err() {
        let rule = format!("a name has up to {LONGEST_NAME} letters, digits, `-` and `_`");
        return Err(wrong(value, rule));
    }
    let mut run = value;
    let mut port = None;
    for (key, value) in value.get_ref().as_table().into_iter().flatten() {
        match &**key.get_ref() {
            "run" => run = value,
            "port" => {
                let number = word(value).and_then(|it| it.parse().ok()).filter(|it| *it > 0);
                port =
                    Some(number.ok_or_else(|| wrong(value, "a port is from 1 to 65535".into()))?);
            }
            other => return Err(wrong(value, format!("{other:.60} is not one of its keys"))),
        }
    }
    Ok(Service { name: name.into(), run: script(run).map_err(|it| wrong(run, it))?, port })
}

#[cfg(test)]
mod tests {
    use super::*;

    const WHOLE: &str = "memory = \"2G\"\npublish = [\n  3000,\n  \"8080:80\",\n]\nenv-file = \".env\"\nsetup = '''\nnpm ci\n'''\n[env]\nCI = 1\n[services]\nweb = \"npm start\"\ndb = { run = \"postgres\", port = 5432 }\n";

    fn parse(text: &str) -> Result<ProjectFile> {
        ProjectFile::parse(text, Path::new("/project"))
    }

    #[test]
    fn a_file_gives_the_same_with_windows_line_ends() {
        let file = parse(WHOLE).unwrap();
        assert_eq!(Vec::from_iter(file.values("publish")), ["3000", "8080:80"]);
        assert_eq!(file.value("env-file"), Some("/project/.env"));
        assert_eq!(file.setup.as_deref(), Some("npm ci\n"));
        assert_eq!(file.variables, [("CI".into(), "1".into())]);
        assert_eq!(file.services[0].port, Some(5432));
        assert_eq!(parse(&WHOLE.replace('\n', "\r\n")).unwrap(), file);
    }

    #[test]
    fn a_mistake_is_refused_by_its_line() {
        for (text, said) in [
            ("\nallow_hosts = [\"npm\"]", "line 2 of sandbox.toml: allow_hosts is not a key"),
            ("image = node", "line 1 "),
            ("cpus = 1\n\ncpus = 2", "line 3 "),
            ("publish = [\n  1,\n  70000,\n]", "line 3 of sandbox.toml: publish: give a port"),
            ("memory = 512", "memory: give a number above zero and a unit"),
            ("network = \"open\"", "network: "),
            ("allow-host = []", "name a host"),
            ("tools = \"no\"", "true or false"),
            ("[env]\nA = 1\nnetwork = \"none\"", "line 3 of sandbox.toml: network is a key"),
            ("[services]\nweb = \"x\"\nimage = \"y\"", "stands under [services]"),
            (
                "[services.db]\nrun = \"x\"\nprot = 1",
                "line 3 of sandbox.toml: the service db: prot",
            ),
            ("[services]\n\"a b\" = \"x\"", "a name has up to 32"),
        ] {
            let error = parse(text).unwrap_err().to_string();
            assert!(error.contains(said), "{text}: {error}");
        }
    }

    #[test]
    fn a_damaged_file_is_read_or_refused_by_one_of_its_lines() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut text = WHOLE.to_owned();
            for _ in 0..rng.usize(1..4) {
                let at = rng.usize(..text.len());
                let other =
                    ["", "\n", "\"", "[", "]", "=", "{", ".", "\\u0000", "-"][rng.usize(..10)];
                text.replace_range(at..=at, other);
            }
            if let Err((line, _)) = ProjectFile::read(&text, Path::new("/project")) {
                assert!((1..=text.lines().count() + 1).contains(&line), "{text}");
            }
        }
    }
}
