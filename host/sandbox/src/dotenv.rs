//! The grammar of a dotenv file. It takes what the common dialects agree on, and refuses a line that
//! they read differently rather than change a secret silently.

use std::collections::BTreeMap;

use bridge_wire::command::is_variable_name;

/// The most that Linux lets one variable hold, less room for its name.
const VALUE_BYTES: usize = 127 << 10;
const TOTAL_BYTES: usize = 1 << 20;

pub type Variables = BTreeMap<String, String>;

/// A line that can't be read. It quotes nothing, since any part of a line may be a secret.
#[derive(Debug, PartialEq)]
pub struct Mistake {
    pub line: usize,
    pub problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Problem {
    NoAssignment,
    BadName,
    OpenQuote,
    AfterQuote,
    CurlyQuote,
    UnknownReference,
    TooLarge,
}

impl Problem {
    /// What is wrong with the line, and the fix.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::NoAssignment => (
                "is not NAME=VALUE",
                "begin a comment with #, and put quotes round a value of several lines",
            ),
            Self::BadName => (
                "does not begin with a variable's name",
                "a name has only letters, digits and `_`, and no digit first",
            ),
            Self::OpenQuote => ("opens a quote that is never closed", "close it"),
            Self::AfterQuote => (
                "has more text after its value's closing quote",
                "put the whole value in double quotes, and write \\\" for each one inside it",
            ),
            Self::CurlyQuote => ("has curly quotes round its value", "use straight ones: \" or '"),
            Self::UnknownReference => (
                "has a $ that refers to a variable which no earlier line sets",
                "put the value in single quotes to keep the $, or pass the variable with --env",
            ),
            Self::TooLarge => (
                "makes a value of over 127 KiB, or over 1 MiB of values in all",
                "send large data as a file",
            ),
        }
    }
}

/// Adds the variables of `text` to those of earlier files. A reference is never filled in from the
/// caller's environment, whose secrets a project's file could otherwise name; `is_set_here` only
/// tells a `$HOME` that was meant as one from a password with a `$` in it.
pub fn parse(
    text: &str,
    variables: &mut Variables,
    is_set_here: impl Fn(&str) -> bool,
) -> Result<(), Mistake> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut rest = skip_comments(&text);
    let mut total = 0;
    while !rest.is_empty() {
        let mistake = |problem| Mistake {
            line: text[..text.len() - rest.len()].matches('\n').count() + 1,
            problem,
        };
        let (name, value, after) = assignment(rest, variables, &is_set_here).map_err(mistake)?;
        total += value.len();
        if value.len() > VALUE_BYTES || total > TOTAL_BYTES {
            return Err(mistake(Problem::TooLarge));
        }
        variables.insert(name.into(), value);
        rest = skip_comments(after);
    }
    Ok(())
}

fn skip_comments(mut text: &str) -> &str {
    loop {
        // Joining two files leaves the second's byte order mark at the start of a line.
        text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        match text.starts_with('#') {
            true => text = split_line(text).1,
            false => return text,
        }
    }
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

/// The name and the value that `text` begins with, and the text after them.
fn assignment<'a>(
    text: &'a str,
    earlier: &Variables,
    is_set_here: &impl Fn(&str) -> bool,
) -> Result<(&'a str, String, &'a str), Problem> {
    let (line, after_line) = split_line(text);
    let (before, written) = line.split_once('=').ok_or(Problem::NoAssignment)?;
    let name = match before.split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["export", name] if is_variable_name(name) => name,
        _ => return Err(Problem::BadName),
    };
    let from_value = &text[line.len() - written.trim_start().len()..];
    match written.trim_start().chars().next() {
        Some(quote @ ('"' | '\'' | '`')) => {
            let (inside, after) = quoted(&from_value[1..], quote).ok_or(Problem::OpenQuote)?;
            let (trailing, after) = split_line(after);
            if !skip_comments(trailing).is_empty() {
                return Err(Problem::AfterQuote);
            }
            let value = if quote == '"' {
                expand(inside, true, earlier, is_set_here)?
            } else {
                inside.into()
            };
            Ok((name, value, after))
        }
        Some('“' | '‘' | '„') => Err(Problem::CurlyQuote),
        _ => {
            let mut marks = written.match_indices('#').map(|(index, _)| &written[..index]);
            let bare =
                marks.find(|before| before.ends_with(char::is_whitespace)).unwrap_or(written);
            Ok((name, expand(bare.trim(), false, earlier, is_set_here)?, after_line))
        }
    }
}

/// Splits `text` at the closing quote.
fn quoted(text: &str, quote: char) -> Option<(&str, &str)> {
    let mut escaped = false;
    text.split_once(|c| {
        let closes = c == quote && !escaped;
        escaped = quote == '"' && c == '\\' && !escaped;
        closes
    })
}

/// Fills in references and, between double quotes, escapes.
fn expand(
    mut rest: &str,
    has_escapes: bool,
    earlier: &Variables,
    is_set_here: &impl Fn(&str) -> bool,
) -> Result<String, Problem> {
    let mut value = String::new();
    while let Some(index) = rest.find(['\\', '$']).filter(|_| value.len() <= VALUE_BYTES) {
        let (mark, after) = rest[index..].split_at(1);
        let (meaning, length) = match (mark, after.bytes().next()) {
            ("\\", Some(b'$')) => ("$", 1),
            ("\\", Some(b'"' | b'\\')) if has_escapes => (&after[..1], 1),
            ("\\", Some(b'n')) if has_escapes => ("\n", 1),
            ("\\", Some(b'r')) if has_escapes => ("\r", 1),
            ("\\", Some(b't')) if has_escapes => ("\t", 1),
            ("$", _) => reference(after, earlier, is_set_here)?,
            _ => (mark, 0),
        };
        value.extend([&rest[..index], meaning]);
        rest = &after[length..];
    }
    Ok(value + rest)
}

/// What a `$` before `text` stands for, and how much of `text` belongs to it.
fn reference<'a>(
    text: &'a str,
    earlier: &'a Variables,
    is_set_here: &impl Fn(&str) -> bool,
) -> Result<(&'a str, usize), Problem> {
    if let Some(braced) = text.strip_prefix('{') {
        let (inside, _) = braced.split_once('}').ok_or(Problem::UnknownReference)?;
        let value = match inside.split_once(":-") {
            Some((name, default)) if !default.contains('$') => {
                Some(earlier.get(name).filter(|it| !it.is_empty()).map_or(default, String::as_str))
            }
            _ => earlier.get(inside).map(String::as_str),
        };
        return Ok((value.ok_or(Problem::UnknownReference)?, inside.len() + 2));
    }
    let name = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or("");
    match earlier.get(name) {
        Some(value) => Ok((value, name.len())),
        None if !name.is_empty() && is_set_here(name) => Err(Problem::UnknownReference),
        None => Ok(("$", 0)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Variables, Mistake> {
        let mut variables = Variables::from([("DB_HOST".into(), "db".into())]);
        parse(text, &mut variables, |name| name == "HOME").map(|()| variables)
    }

    #[test]
    fn a_value_is_what_its_writer_meant() {
        for (text, value) in [
            ("A=plain", "plain"),
            ("# note\r\n\r\n  export\tA = two words  # note\r\n", "two words"),
            ("B=1\rA=2\r", "2"),
            ("A=first\n\u{feff}A=last", "last"),
            ("A=", ""),
            ("A= # note\nB=1", ""),
            ("A=#fff", "#fff"),
            ("A=http://h/p?q=1#part", "http://h/p?q=1#part"),
            (r#"A={"it's": [1, 2]}"#, r#"{"it's": [1, 2]}"#),
            (r"A=C:\new\table", r"C:\new\table"),
            ("A=pa$word$2b$10$", "pa$word$2b$10$"),
            ("A=$DB_HOST:${DB_HOST}/${PORT:-80}", "db:db/80"),
            (r"A=\$HOME", "$HOME"),
            ("A=`one`", "one"),
            ("A=`it's \"$HOME\" #1\\n\r\ntwo` # note", "it's \"$HOME\" #1\\n\ntwo"),
            ("A=a`b`", "a`b`"),
            (r"A='$HOME \n # kept\' # note", r"$HOME \n # kept\"),
            (r#"A="a\n\t\"\\\$HOME\d $DB_HOST""#, "a\n\t\"\\$HOME\\d db"),
            ("A=\"-----\r\nkey==\r\n-----\"\r\n", "-----\nkey==\n-----"),
        ] {
            assert_eq!(read(text).unwrap()["A"], value, "{text}");
        }
    }

    #[test]
    fn a_line_that_is_wrong_or_ambiguous_is_named() {
        let doubling = format!("A=x\n{}", "A=$A$A\n".repeat(60));
        for (text, line, problem) in [
            ("A=1\n\nB: 2", 3, Problem::NoAssignment),
            ("A='1\n2'\nmy-name=3", 3, Problem::BadName),
            ("=1", 1, Problem::BadName),
            ("A=\"open\nB=2", 1, Problem::OpenQuote),
            ("A=`open", 1, Problem::OpenQuote),
            ("A=`pwd`/bin", 1, Problem::AfterQuote),
            ("A='it's'", 1, Problem::AfterQuote),
            ("A=“x”", 1, Problem::CurlyQuote),
            ("A=$HOME/x", 1, Problem::UnknownReference),
            ("A=${UNSET}", 1, Problem::UnknownReference),
            (&doubling, 18, Problem::TooLarge),
        ] {
            assert_eq!(read(text), Err(Mistake { line, problem }), "{text}");
        }
    }

    #[test]
    fn any_value_survives_double_quotes_and_no_text_panics() {
        let mut rng = fastrand::Rng::with_seed(1);
        let pieces = ["A", "=", "\"", "'", "\\", "$", "{", "}", "#", " ", "\n", "\u{a0}", "é", "n"];
        for _ in 0..5000 {
            let value: String =
                (0..rng.usize(..12)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            _ = (read(&value), read(&format!("A={value}")));
            let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$");
            assert_eq!(read(&format!("A=\"{escaped}\"")).unwrap()["A"], value);
        }
    }
}
