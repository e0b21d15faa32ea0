//! kind's commands, said in capdock's words.

use clap::Parser;

use super::Cli;
use super::commands::DEFAULT_NAME;

/// Where kind's commands find a name that no flag gives.
pub(super) const NAME_VARIABLE: &str = "KIND_CLUSTER_NAME";

/// What becomes of one of kind's flags. Any other is left to capdock's command.
enum Fate {
    Becomes(&'static str),
    /// capdock always does what it asks for.
    Needless {
        takes_value: bool,
    },
    Refused(&'static str),
}

use Fate::{Becomes, Needless, Refused};

struct Habit {
    kind: [&'static str; 2],
    capdock: &'static [&'static str],
    flags: &'static [(&'static str, Fate)],
    /// Its arguments are paths, which capdock's command tells from names by their beginning.
    takes_paths: bool,
}

const NAME: (&str, Fate) = ("-n", Becomes("--name"));
const KUBECONFIG: (&str, Fate) = ("--kubeconfig", Refused("set KUBECONFIG to choose the file"));
const NODES: (&str, Fate) = ("--nodes", Refused("an image goes to every node, and to those that join later"));
const CREATE: &[(&str, Fate)] = &[
    NAME,
    KUBECONFIG,
    ("--config", Becomes("--file")),
    ("--wait", Needless { takes_value: true }),
    ("--retain", Needless { takes_value: false }),
];

const fn habit(kind: [&'static str; 2], capdock: &'static [&str], flags: &'static [(&str, Fate)]) -> Habit {
    Habit { kind, capdock, flags, takes_paths: false }
}

const HABITS: [Habit; 8] = [
    habit(["create", "cluster"], &["up"], CREATE),
    habit(["delete", "cluster"], &["down", "--ignore-not-found"], &[NAME, KUBECONFIG]),
    habit(["delete", "clusters"], &["down", "--ignore-not-found"], &[("-A", Becomes("--all")), KUBECONFIG]),
    habit(["load", "docker-image"], &["image", "load"], &[NAME, NODES]),
    Habit { takes_paths: true, ..habit(["load", "image-archive"], &["image", "load"], &[NAME, NODES]) },
    Habit { takes_paths: true, ..habit(["export", "logs"], &["logs"], &[NAME]) },
    habit(["export", "kubeconfig"], &["get", "kubeconfig", "--merge"], &[NAME, KUBECONFIG]),
    habit(["get", "nodes"], &["get", "machines", "--output=node"], &[NAME, ("--all-clusters", Becomes("-A"))]),
];

/// capdock's arguments for these, if they are kind's. `name` is the value of [`NAME_VARIABLE`].
pub(super) fn translate(arguments: &[&str], name: Option<&str>) -> Result<Option<Vec<String>>, String> {
    let (leading, rest) = arguments.split_at(arguments.iter().take_while(|it| is_quiet(it)).count());
    let Some(habit) = HABITS.iter().find(|habit| rest.starts_with(&habit.kind)) else {
        return rest.first().and_then(|verb| choices(verb)).map_or(Ok(None), Err);
    };
    let mut words: Vec<_> = habit.capdock.iter().chain(leading).map(ToString::to_string).collect();
    let (mut rest, mut is_value) = (rest.iter().skip(habit.kind.len()), false);
    while let Some(&word) = rest.next() {
        let (flag, value) = split(word);
        match habit.flags.iter().find(|(known, _)| *known == flag).map(|(_, fate)| fate) {
            Some(Becomes(ours)) => words.push(value.map_or(ours.to_string(), |value| format!("{ours}={value}"))),
            Some(Needless { takes_value }) => {
                rest.by_ref().take(usize::from(*takes_value && value.is_none())).for_each(drop);
            }
            Some(Refused(why)) => return Err(format!("capdock has no {flag} here: {why}")),
            None if habit.takes_paths && !is_value && !word.starts_with(['-', '.', '/']) => {
                words.push(format!("./{word}"));
            }
            None => words.push(word.to_owned()),
        }
        is_value = word.starts_with('-') && value.is_none() && !is_quiet(word);
    }
    // `up` would take the only cluster, where `create` is to make one.
    let has_file = words.iter().any(|word| matches!(split(word).0, "--file" | "-f"));
    let name = name.or((habit.capdock == ["up"] && !has_file).then_some(DEFAULT_NAME));
    // It does not parse if the line names a cluster already.
    let named = name.map(|name| [words.clone(), vec![format!("--name={name}")]].concat());
    let parses = |words: &Vec<String>| Cli::try_parse_from([&["capdock".to_owned()], &words[..]].concat()).is_ok();
    Ok(Some(named.filter(parses).unwrap_or(words)))
}

fn is_quiet(word: &str) -> bool {
    matches!(word, "-q" | "--quiet")
}

/// A flag, and the value that is joined to it.
fn split(word: &str) -> (&str, Option<&str>) {
    match (word.split_once('='), word.split_at_checked(2)) {
        (_, Some((short, value))) if short.starts_with('-') && short != "--" && !value.is_empty() => {
            (short, Some(value.trim_start_matches('=')))
        }
        (Some((long, value)), _) => (long, Some(value)),
        (None, _) => (word, None),
    }
}

/// For a verb that only kind has, with no noun that it goes with.
fn choices(verb: &str) -> Option<String> {
    let habits = HABITS.iter().filter(|habit| habit.kind[0] == verb && verb != "get");
    let lines: String = habits.map(|it| format!("\n  capdock {}", it.kind.join(" "))).collect();
    (!lines.is_empty()).then(|| format!("`{verb}` is understood only as in kind:{lines}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translated(line: &str, name: Option<&str>) -> String {
        match translate(&line.split(' ').collect::<Vec<_>>(), name) {
            Ok(Some(words)) => {
                let line = words.join(" ");
                assert!(Cli::try_parse_from(format!("capdock {line}").split(' ')).is_ok(), "{line}");
                line
            }
            Ok(None) => "capdock's own".to_owned(),
            Err(why) => why,
        }
    }

    #[test]
    fn each_of_kinds_commands_leads_to_one_of_ours() {
        let cases = [
            ("create cluster", "up --name=capdock"),
            ("create cluster --name a --wait 5m --retain --workers 2", "up --name a --workers 2"),
            ("-q create cluster --wait=1m -na", "up -q --name=a"),
            ("create cluster a", "up a"),
            ("create cluster --config=kind.yaml", "up --file=kind.yaml"),
            ("create cluster --config - -n a", "up --file - --name a"),
            ("create cluster --kubeconfig a", "capdock has no --kubeconfig here: set KUBECONFIG to choose the file"),
            ("delete cluster", "down --ignore-not-found"),
            ("delete cluster -n a", "down --ignore-not-found --name a"),
            ("delete clusters -A", "down --ignore-not-found --all"),
            ("load docker-image app:dev b --name a", "image load app:dev b --name a"),
            ("load image-archive --name a -q app /b", "image load --name a -q ./app /b"),
            ("export logs out", "logs ./out"),
            ("export kubeconfig -n a", "get kubeconfig --merge --name a"),
            ("get nodes --name a", "get machines --output=node --name a"),
            ("create", "`create` is understood only as in kind:\n  capdock create cluster"),
            ("get clusters -n team", "capdock's own"),
        ];
        for (line, expected) in cases {
            assert_eq!(translated(line, None), expected, "{line}");
        }
    }

    #[test]
    fn kinds_variable_names_the_cluster_unless_the_line_does() {
        assert_eq!(translated("delete cluster", Some("a")), "down --ignore-not-found --name=a");
        assert_eq!(translated("delete cluster --name b", Some("a")), "down --ignore-not-found --name b");
        assert_eq!(translated("export logs out", Some("a")), "logs ./out --name=a");
    }
}
