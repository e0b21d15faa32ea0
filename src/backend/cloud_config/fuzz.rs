//! The parsers against documents that are nearly right, and against bytes that are not.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::render::yaml;

const KEYS: &str = "path|content|contents|source|compression|encoding|owner|permissions|mode|append|name|groups|sudo|\
                    passwd|dropins|enabled|user|target";
const WORDS: &str = "base64|gzip|gz\\+b64|0644|0o9|default|data:,%[0-9a-fé]{0,3}|data:;base64,[A-Za-z=]{0,8}|H4sI[A-Z]{0,20}|\\PC{0,12}";

fn entries() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        WORDS.prop_map(Value::from),
    ];
    let entry = leaf.prop_recursive(3, 24, 5, |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            3 => prop::collection::vec((KEYS, inner), 0..5).prop_map(Value::from_iter),
        ]
    });
    prop::collection::vec(entry, 0..3).prop_map(Value::from)
}

fn parse_as(format: &str, value: impl Into<Vec<u8>>) -> Result<CloudConfig, Error> {
    CloudConfig::parse(&BootstrapData { format: format.into(), value: value.into() }, "node")
}

proptest! {
    #[test]
    fn a_malformed_entry_is_blamed_on_its_module(module in "write_files|runcmd|bootcmd|users", entries in entries()) {
        if let Err(error) = parse_as("cloud-config", yaml::write(&json!({&module: entries}))) {
            prop_assert!(matches!(&error, Error::Entry { module: blamed, .. } if *blamed == module), "{error}");
        }
    }

    #[test]
    fn a_malformed_ignition_entry_is_blamed_on_its_section(
        section in "storage\\.(files|links|directories)|systemd\\.units|passwd\\.users",
        entries in entries(),
    ) {
        let (outer, inner) = section.split_once('.').unwrap();
        let document = json!({"ignition": {"version": "2.3.0"}, outer: {inner: entries}});
        if let Err(error) = parse_as("ignition", document.to_string()) {
            prop_assert!(matches!(&error, Error::Entry { module, .. } if *module == section), "{error}");
        }
    }

    #[test]
    fn a_document_that_is_cut_or_spliced_is_read_or_refused_in_a_line(at in 0..200usize, noise in "[-\\[\\]{}:,&*!|>'\"#%\n\t a-c]{0,6}", cut: bool) {
        let whole = "## template: jinja\n#cloud-config\nwrite_files:\n- &a {path: /a, permissions: '0644'}\n- path: /b\n  \
                     content: |\n    {{ v1.local_hostname }}\n- *a\nruncmd:\n- [a, 1]\n- \"b\"\nusers: [{name: c}]\n";
        let (head, tail) = whole.split_at(at.min(whole.len()));
        if let Err(error) = parse_as("cloud-config", [head, &noise, if cut { "" } else { tail }].concat()) {
            prop_assert!(error.to_string().len() < 400, "{error}");
        }
    }

    #[test]
    fn a_command_and_a_files_content_arrive_as_they_were_written(text in "[\\PC\n\t]{0,40}") {
        let document = json!({"runcmd": [text], "write_files": [{"path": "/a", "content": text}]});
        let actions = parse_as("cloud-config", yaml::write(&document)).unwrap().actions;

        let [Action::Run(Command::Shell(line)), Action::Write(file)] = actions.as_slice() else { panic!("other actions") };
        prop_assert_eq!((line, file.content.as_slice()), (&text, text.as_bytes()));
    }
}

#[test]
fn nesting_and_aliases_without_end_are_refused() {
    let deep = format!("runcmd: {}", "[".repeat(100_000));
    let laughs = (1..20).fold("a0: &a0 [x]\n".to_owned(), |text, level| {
        format!("{text}a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9))
    });

    assert!(matches!(parse_as("cloud-config", deep), Err(Error::Yaml(_))));
    assert!(matches!(parse_as("cloud-config", laughs), Err(Error::Yaml(_))));
    assert!(matches!(parse_as("ignition", "[".repeat(100_000)), Err(Error::Json(_))));
}
