//! No file imports, directly or through others, a file that imports it. Declaring a module is not
//! importing from it, and unit tests don't count.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use end_to_end::root;

/// The files that each file imports.
type Graph = BTreeMap<PathBuf, BTreeSet<PathBuf>>;
/// A module's path from its crate's root.
type Module = Vec<String>;

/// Words and punctuation, without comments, strings or unit tests.
fn tokens(file: &Path) -> Vec<String> {
    let source = std::fs::read_to_string(file).unwrap();
    let mut rest = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let through = |from: usize, end: &str| from + rest[from..].find(end).unwrap() + end.len();
        let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        let length = match first {
            _ if rest.starts_with("//") => through(0, "\n"),
            _ if rest.starts_with("r#\"") || rest.starts_with("br#\"") => through(4, "\"#"),
            _ if rest.starts_with("r\"") => through(2, "\""),
            '\'' if rest.starts_with("'\"'") || rest.starts_with("'\\\"") => 3,
            '"' => {
                let mut escaped = false;
                let is_end = |c| {
                    let was_escaped = escaped;
                    escaped = c == '\\' && !was_escaped;
                    c == '"' && !was_escaped
                };
                2 + rest[1..].find(is_end).unwrap()
            }
            _ if first.is_whitespace() => first.len_utf8(),
            _ => {
                let length = if rest.starts_with("::") { 2 } else { word.max(first.len_utf8()) };
                tokens.push(rest[..length].to_owned());
                length
            }
        };
        rest = &rest[length..];
    }
    tokens
}

/// Reads `a::b::{c, d::e}` from the front of `tokens`, and gives each path in it.
fn paths(tokens: &mut &[String]) -> Vec<Vec<String>> {
    let first = tokens.split_off_first().unwrap();
    if first == "{" {
        let mut all = Vec::new();
        while tokens[0] != "}" {
            all.extend(paths(tokens));
        }
        tokens.split_off_first();
        return all;
    }
    if tokens.first().is_none_or(|next| next != "::") {
        return vec![vec![first.clone()]];
    }
    tokens.split_off_first();
    paths(tokens).into_iter().map(|rest| [vec![first.clone()], rest].concat()).collect()
}

fn find_modules(module: Module, file: PathBuf, folder: &Path, all: &mut BTreeMap<Module, PathBuf>) {
    for declaration in tokens(&file).windows(3).filter(|it| it[0] == "mod" && it[2] == ";") {
        let folder = folder.join(&declaration[1]);
        let files = [folder.with_extension("rs"), folder.join("mod.rs")];
        if let Some(file) = files.into_iter().find(|file| file.exists()) {
            find_modules([&module, &declaration[1..2]].concat(), file, &folder, all);
        }
    }
    all.insert(module, file);
}

fn rust_imports(crate_root: &Path) -> Graph {
    let mut modules = BTreeMap::new();
    find_modules(Vec::new(), crate_root.into(), crate_root.parent().unwrap(), &mut modules);
    let mut graph = Graph::new();
    for (own, file) in &modules {
        let children = modules.keys().filter(|it| it.split_last().is_some_and(|it| it.1 == own));
        let mut in_scope: BTreeMap<_, _> =
            children.map(|child| (child[own.len()].clone(), child.clone())).collect();
        in_scope.insert("crate".into(), Vec::new());
        in_scope.insert("self".into(), own.clone());
        in_scope.insert("super".into(), own[..own.len().saturating_sub(1)].into());
        let tokens = tokens(file);
        let mut rest = &tokens[..];
        while rest.len() > 1 {
            let Some(start) = in_scope.get(&rest[0]).filter(|_| rest[1] == "::").cloned() else {
                // The later parts of another crate's path are not ours either.
                if rest[1] == "::" {
                    drop(paths(&mut rest))
                } else {
                    rest = &rest[1..]
                }
                continue;
            };
            for path in paths(&mut rest) {
                let mut module = start.clone();
                for part in &path[1..] {
                    match part.as_str() {
                        "super" => drop(module.pop()),
                        "self" => {}
                        // A comma in a list reads as a path of its own.
                        _ => module.push(part.clone()),
                    }
                }
                if module.last().is_some_and(|last| last == ",") {
                    continue;
                }
                if let Some(name) = module.last().filter(|_| modules.contains_key(&module)) {
                    in_scope.insert(name.clone(), module.clone());
                }
                let imported = (0..=module.len()).rev().find_map(|end| modules.get(&module[..end]));
                graph.entry(file.clone()).or_default().extend(imported.cloned());
            }
        }
    }
    graph
}

fn typescript_imports(folder: &Path) -> Graph {
    let mut graph = Graph::new();
    for path in entries(folder) {
        if path.is_dir() {
            graph.extend(typescript_imports(&path));
        } else if path.extension().is_some_and(|extension| extension == "ts") {
            let source = std::fs::read_to_string(&path).unwrap();
            let named = source.split("from \"").skip(1).filter_map(|rest| rest.split('"').next());
            let files = named.filter(|name| name.starts_with('.')).map(|name| folder.join(name));
            let files = files.filter_map(|file| file.with_extension("ts").canonicalize().ok());
            graph.insert(path.canonicalize().unwrap(), files.collect());
        }
    }
    graph
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path())
}

/// Each group of files that can all reach each other.
fn circles(graph: &Graph) -> BTreeSet<Vec<PathBuf>> {
    let reached_from = |file: &PathBuf| {
        let mut reached = BTreeSet::new();
        let mut next = vec![file.clone()];
        while let Some(file) = next.pop() {
            let imported = graph.get(&file).into_iter().flatten();
            next.extend(imported.filter(|it| reached.insert(*it)).cloned());
        }
        reached
    };
    let groups = graph.keys().map(|file| {
        let group = reached_from(file).into_iter().filter(|it| reached_from(it).contains(file));
        group.cloned().collect::<Vec<_>>()
    });
    groups.filter(|group| group.len() > 1).collect()
}

#[test]
fn imports_point_one_way() {
    let crates = ["plugin", "host-harness", "xtask"].map(|name| root().join(name));
    let roots = crates
        .into_iter()
        .chain(["bridge", "host"].iter().flat_map(|it| entries(&root().join(it))))
        .flat_map(|folder| {
            ["src/lib.rs", "src/main.rs", "build/main.rs"].map(|file| folder.join(file))
        });
    let mut graph = typescript_imports(&root().join("bridge/cloudflare/src"));
    assert!(graph.values().any(|imports| !imports.is_empty()));
    roots.filter(|file| file.exists()).for_each(|file| graph.extend(rust_imports(&file)));
    assert!(graph[&root().join("plugin/src/leases.rs")].len() > 3);
    let circles = circles(&graph);
    assert!(circles.is_empty(), "move what these files share into a file below them: {circles:#?}");
}

#[test]
fn a_circle_is_found_through_a_parent_a_list_or_a_path_in_code() {
    let folder = tempfile::tempdir().unwrap();
    let sources = [
        ("lib.rs", "mod a; mod b; mod c; mod d;\n"),
        ("a/mod.rs", "mod inner; use inner::Inner;\n"),
        ("a/inner.rs", "use super::Outer;\n"),
        ("b.rs", "use crate::{a, c::{self, C}, d};\n"),
        ("c.rs", "fn c() { ('\"', crate::b::b()); }\n"),
        ("d.rs", "// crate::b::B\nconst D: &str = \"\\\" crate::b::B\"; use other::b::B;\n"),
    ];
    std::fs::create_dir(folder.path().join("a")).unwrap();
    for (name, source) in sources {
        std::fs::write(folder.path().join(name), source).unwrap();
    }
    let expected = [["a/inner.rs", "a/mod.rs"], ["b.rs", "c.rs"]];
    assert_eq!(
        circles(&rust_imports(&folder.path().join("lib.rs"))),
        expected.map(|names| names.map(|name| folder.path().join(name)).into()).into()
    );
}
