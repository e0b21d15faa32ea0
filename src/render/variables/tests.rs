use proptest::prelude::*;

use super::*;

fn expand(text: &str) -> Result<String, Error> {
    let known = [("NAME", "dev"), ("EMPTY", ""), ("TRICKY", "${NAME}"), ("PATH", "É/Two/v1.34.3+a")];
    substitute(text, |name| known.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))
}

#[test]
fn variables_expand_as_in_clusterctl() {
    let cases = [
        ("${NAME}-${ NAME }", "dev-dev"),
        ("${NAME:=x} ${UNSET:=x} ${UNSET:-y} ${UNSET=z}", "dev x y z"),
        ("${EMPTY}|${EMPTY:=x}|${UNSET:=}", "|x|"),
        (r#"${UNSET:=["10.0.0.0/8"]}"#, r#"["10.0.0.0/8"]"#),
        ("${UNSET:=${NAME}-md} ${NAME:=${UNSET}}", "dev-md dev"),
        ("$NAME $${NAME} $(date) {} $", "$NAME ${NAME} $(date) {} $"),
        ("${TRICKY}", "${NAME}"),
    ];
    for (text, want) in cases {
        assert_eq!(expand(text).as_deref(), Ok(want), "{text}");
    }
}

#[test]
fn values_are_reshaped_as_in_a_shell() {
    let cases = [
        ("${#NAME} ${NAME^} ${NAME^^} ${PATH,} ${PATH,,}", "3 Dev DEV é/Two/v1.34.3+a é/two/v1.34.3+a"),
        ("${NAME:1} ${NAME:0:2} ${NAME: -1} ${NAME:9:9}|${PATH:0:1}", "ev de v |É"),
        ("${PATH#*/} ${PATH##*/} ${PATH%.*} ${PATH%%.*}", "Two/v1.34.3+a v1.34.3+a É/Two/v1.34 É/Two/v1"),
        ("${NAME#[a-d]} ${NAME#[!d]} ${NAME%?} ${NAME#x} ${NAME#[} ${NAME%${NAME:1}}", "ev dev de dev dev d"),
        (r"${PATH/+/_} ${PATH//\//-} ${PATH//./}", "É/Two/v1.34.3_a É-Two-v1.34.3+a É/Two/v1343+a"),
        ("${NAME/#d/D} ${NAME/%v/V} ${NAME/#e/E} ${NAME/#/my-} ${NAME/e}", "Dev deV dev my-dev dv"),
    ];
    for (text, want) in cases {
        assert_eq!(expand(text).as_deref(), Ok(want), "{text}");
    }
    assert_eq!(expand("${UNSET%.*}"), Err(Error::Missing(vec!["UNSET".into()])));
}

#[test]
fn the_first_use_of_a_variable_says_whether_it_is_required() {
    assert_eq!(expand("${A:=x}|${A}").as_deref(), Ok("x|"));
    assert_eq!(expand("${A} ${A:=x}"), Err(Error::Missing(vec!["A".into()])));

    let listed = list("${B:=${A}-b} ${C^^} ${B} ${C:=c} $${D}").unwrap();
    assert_eq!(Vec::from_iter(listed), [("B", Some("${A}-b")), ("C", None)]);
}

#[test]
fn every_missing_variable_is_named_once() {
    assert_eq!(expand("${B} ${A} ${B}"), Err(Error::Missing(vec!["A".into(), "B".into()])));
}

#[test]
fn a_malformed_variable_is_located() {
    for text in ["a\n${NAME", "a\n${}", "a\n${UNSET:=x\n", "a\n${NAME:x}", "a\n${NAME!}", "a\n${#NAME,}"] {
        assert_eq!(expand(text), Err(Error::Syntax { line: 2 }), "{text}");
    }
    assert_eq!(expand(&"${A:=".repeat(100_000)), Err(Error::Syntax { line: 1 }));
}

/// Dense in what the scanner reacts to.
const SOUP: &str = r"(\$\{|\$|\{|\}|:=|:-|=|:1|#|%|/|\\|\*|\[|\]|,| |\n|NAME|EMPTY|UNSET|TRICKY|é|\PC){0,40}";

/// A well-formed template, and what it expands to.
fn template() -> impl Strategy<Value = (String, String)> {
    let fixed = |text: &str, expanded: &str| Just((text.to_owned(), expanded.to_owned()));
    let leaf = prop_oneof![
        "[^$}]{0,5}".prop_map(|text| (text.clone(), text)),
        fixed("$$", "$"),
        fixed("${ NAME }", "dev"),
        fixed("${TRICKY}", "${NAME}"),
    ];
    leaf.prop_recursive(8, 64, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(|parts| parts.into_iter().unzip()),
            ("UNSET|EMPTY|NAME", ":=|:-|=", inner).prop_map(|(name, operator, (text, default))| {
                (format!("${{{name}{operator}{text}}}"), if name == "NAME" { "dev".to_owned() } else { default })
            }),
        ]
    })
}

proptest! {
    #[test]
    fn a_well_formed_template_expands_part_by_part((text, expanded) in template()) {
        prop_assert_eq!(expand(&text), Ok(expanded));
    }

    #[test]
    fn doubling_every_dollar_sign_protects_any_text(text in SOUP) {
        prop_assert_eq!(expand(&text.replace('$', "$$")), Ok(text));
    }

    #[test]
    fn any_error_points_into_the_text(text in SOUP) {
        match expand(&text) {
            Ok(expanded) => prop_assert!(text.contains('$') || expanded == text),
            Err(Error::Missing(names)) => prop_assert!(names.iter().all(|name| text.contains(name))),
            Err(Error::Syntax { line }) => prop_assert!(text.split('\n').nth(line - 1).unwrap().contains('$')),
        }
    }
}
