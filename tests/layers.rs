//! The order of the layers in `src/lib.rs`, and the independence of the commands.

// Helpers fail a test by panicking, just as the test itself does.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn files_below(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_below(&entry.unwrap().path())).collect(),
        Err(_) if path.is_file() && path.extension().is_some_and(|it| it == "rs") => vec![path.to_owned()],
        Err(_) => Vec::new(),
    }
}

/// The modules that a file declares, in its order.
fn declared_in(file: &str) -> Vec<String> {
    let text = fs::read_to_string(source().join(file)).unwrap();
    Regex::new(r"mod (\w+);").unwrap().captures_iter(&text).map(|found| found[1].to_owned()).collect()
}

/// The children of `parent` that a file names, by `crate::` or by climbing out with `super::`.
fn named_by(file: &Path, parent: &[&str]) -> Vec<String> {
    let depth = file.strip_prefix(source()).unwrap().iter().count() - usize::from(file.ends_with("mod.rs"));
    let from_root: String = parent.iter().map(|module| format!("{module}::")).collect();
    let climb = "super::".repeat(depth - parent.len());
    let path = Regex::new(&format!(r"[^[:word:]:](?:crate::{from_root}|{climb})([[:word:]]+|\{{[^;]*;)")).unwrap();
    let first_segment = Regex::new(r"(?:^\{?|,)[ \n]*([[:word:]]+)").unwrap();
    let nested = Regex::new(r"::\{[^{}]*\}").unwrap();

    let text = fs::read_to_string(file).unwrap();
    let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let code = code.join("\n");
    let lists: Vec<_> = path.captures_iter(&code).map(|found| nested.replace_all(&found[1], "").into_owned()).collect();
    lists.iter().flat_map(|list| first_segment.captures_iter(list).map(|found| found[1].to_owned())).collect()
}

/// Each use of a module in `forbidden` by the module `user`, both of which are children of `parent`.
fn breaches(parent: &[&str], user: &str, forbidden: &[String]) -> Vec<String> {
    let place = source().join(parent.join("/")).join(user);
    let files = [files_below(&place), files_below(&place.with_extension("rs"))].concat();
    let of_file = |file: &PathBuf| {
        let named = named_by(file, parent).into_iter().filter(|name| name != user && forbidden.contains(name));
        named.map(|name| format!("{} uses {name}", file.display())).collect::<Vec<_>>()
    };
    files.iter().flat_map(of_file).collect()
}

#[test]
fn a_module_uses_only_those_declared_before_it() {
    let layers = declared_in("lib.rs");
    let found: Vec<_> = (0..layers.len()).flat_map(|at| breaches(&[], &layers[at], &layers[at..])).collect();
    assert_eq!(found, [""; 0]);
    assert!(!breaches(&[], "cli", &layers).is_empty(), "no import is recognised");
}

#[test]
fn no_command_uses_another() {
    let commands = declared_in("commands/mod.rs");
    let found: Vec<_> = commands.iter().flat_map(|command| breaches(&["commands"], command, &commands)).collect();
    assert_eq!(found, [""; 0]);
    assert!(commands.len() > 1);
}
