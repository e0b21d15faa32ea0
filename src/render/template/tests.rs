use proptest::prelude::*;
use serde_json::json;

use super::*;

fn patch(text: &str) -> Result<String, String> {
    let variables = json!({
        "size": 40_000_000, "zones": ["b", "a"], "tags": {"y": "2", "x": "1"}, "none": null,
        "builtin": {"cluster": {"name": "demo"}},
    });
    render_patch(text, &variables, "").map_err(|error| error.to_string())
}

#[track_caller]
fn assert_gives(cases: &[(&str, &str)]) {
    for (text, want) in cases {
        assert_eq!(patch(text).as_deref(), Ok(*want), "{text}");
    }
}

/// Each is the inside of one action.
#[track_caller]
fn assert_actions_give(cases: &[(&str, &str)]) {
    for (action, want) in cases {
        assert_gives(&[(&format!("{{{{ {action} }}}}"), want)]);
    }
}

#[track_caller]
fn assert_fails(cases: &[(&str, &str)]) {
    for (text, cause) in cases {
        assert!(patch(text).is_err_and(|message| message.contains(cause)), "{text:.80}: {:.200?}", patch(text));
    }
}

#[test]
fn outside_patches_a_whole_number_is_an_integer_and_functions_are_the_callers() {
    let twice: Function = |call| Ok(call.string()?.repeat(2).into());
    let data = json!({"weight": 2_000_000});
    assert_eq!(render_with(r#"{{ .weight }} {{ Twice "a" }}"#, &data, &[("Twice", twice)]).unwrap(), "2000000 aa");
    assert_eq!(render(r#"{{ slice "abc" 1 }}{{ .absent }}"#, &data).unwrap(), "bc<no value>");
    assert!(matches!(render(r#"{{ upper "a" }}"#, &data), Err(Error::Parse { .. })));
    assert!(matches!(render_strict("{{ if .absent }}{{ end }}", &data), Err(Error::Execute { .. })));
}

#[test]
fn control_structures_behave_as_in_go() {
    assert_gives(&[
        ("{{ if .none }}1{{ else if .absent.deeper }}2{{ else if .zones }}3{{ else }}4{{ end }}", "3"),
        ("{{ with .none }}1{{ else with .tags }}{{ .x }}{{ $.tags.y }}{{ end }}", "12"),
        ("{{ range $k, $v := .tags }}{{ $k }}{{ $v }}{{ end }}{{ range .none }}{{ else }}-{{ end }}", "x1y2-"),
        ("{{ range 9 }}{{ if eq . 1 }}{{ continue }}{{ else if eq . 3 }}{{ break }}{{ end }}{{ . }}{{ end }}", "02"),
        ("{{ $z := 0 }}{{ range $z = .zones }}{{ end }}{{ if 1 }}{{ $z := 1 }}{{ end }}{{ $z }}", "a"),
        (
            r#"{{ define "down" }}{{ if . }}{{ template "down" sub . 1 }}{{ else }}0{{ end }}{{ end }}{{ template "down" 100 }}"#,
            "0",
        ),
        ("a \n{{- /* note */ -}}\n b {{-1}} {{ 'A' }} {{ 0b11 }} {{ 1e2 }} {{ `\\n` }}", "ab -1 65 3 100 \\n"),
        (r#"{{ or .none (and .zones "last") (fail "unreached") }}"#, "last"),
    ]);
}

#[test]
fn values_print_as_in_go() {
    assert_actions_give(&[
        (".size", "4e+07"),
        ("list .zones .tags .none 0.00001", "[[b a] map[x:1 y:2] <nil> 1e-05]"),
        (r#"printf "%d %d" .size (int .size)"#, "%!d(float64=4e+07) 40000000"),
        (r#"printf "%#x %#o %08b %U %-4d|%+.2d" 255 8 5 233 7 1"#, "0xff 010 00000101 U+00E9 7   |+01"),
        (
            r#"printf "%e %.3g %G %08.2f %x" 1234.5 1234.5 1e-7 -3.14159 1.5"#,
            "1.234500e+03 1.23e+03 1E-07 -0003.14 0x1.8p+00",
        ),
        (r#"printf "%[2]s %[1]s %[3]*[1]s %[9]s" "a" "b" 3"#, "b a   a %!s(BADINDEX)"),
        (r#"printf "%q %+q" "é\n" "é""#, r#""é\n" "\u00e9""#),
    ]);
}

#[test]
fn sprig_works_on_strings() {
    assert_actions_give(&[
        (
            r#"list (trunc -2 "abc") (substr -1 2 "abc") (trimSuffix "c" "abcc") (abbrev 5 "abcdef")"#,
            "[bc ab abc ab...]",
        ),
        (
            r#"list (snakecase "HTTP5xxRate") (kebabcase "etcdV3API") (camelcase "dns_IP-v4")"#,
            "[http_5xx_rate etcd-v3-api DnsIpV4]",
        ),
        (r#"splitn "=" 2 "a=b=c""#, "map[_0:a _1:b=c]"),
        (r#"wrap 5 "to be or not" | nindent 1"#, "\n to be\n or\n not"),
        (r#"list (clean "/../a//b/..") (clean "a/../../b") (dir "a") (ext "a.b/c")"#, "[/a ../b . ]"),
        (r#"regexReplaceAll `(\d+)\.(\d+)` "v1.34" "${2}_$1""#, "v34_1"),
        (r#"list ("ok?" | b32enc | b32dec) (b64dec "b2s")"#, "[ok? illegal base64 data at input byte 0]"),
    ]);
}

#[test]
fn sprig_works_on_numbers_lists_and_maps() {
    assert_actions_give(&[
        (
            "list (addf 0.7 0.1) (divf 2 3) (divf -1 8) (round 1.25 1) (int \"2.9\")",
            "[0.8 0.6666666666666667 -0.125 1.3 2]",
        ),
        (
            "list (seq 3) (seq 6 -3 0) (until -2) (untilStep 0 5 2) (untilStep 0 5 -1)",
            "[1 2 3 6 3 0 [0 -1] [0 2 4] []]",
        ),
        (
            "list (rest list) (reverse .zones) (values .tags) (pluck \"x\" .tags dict) | toJson",
            r#"[null,["a","b"],["1","2"],["1"]]"#,
        ),
        (r#"merge (dict "a" "" "b" (dict "c" 1)) (dict "a" 1 "b" (dict "c" 2 "d" 2))"#, "map[a:1 b:map[c:1 d:2]]"),
        (r#"fromJson `{"a":[],"b":["<"]}` | toPrettyJson"#, "{\n  \"a\": [],\n  \"b\": [\n    \"\\u003c\"\n  ]\n}"),
    ]);
    assert_gives(&[(r#"{{ $alias := .tags }}{{ $_ := set $alias "x" 9 }}{{ .tags.x }}"#, "9")]);
}

#[test]
fn sprig_works_on_versions_and_times() {
    let constraints = [
        (">1.32", "v1.33.0", "v1.32.9"),
        ("1.x", "1.99.0", "2.0.0"),
        ("^0.2", "0.2.9", "0.3.0"),
        ("1.1 - 1.3 || 3", "1.3.9", "2.0.0"),
        (">= 1.33-0, != 1.34.1", "1.33.0-rc.1", "1.34.1"),
    ];
    for (constraint, inside, outside) in constraints {
        let action =
            format!("list (semverCompare {constraint:?} {inside:?}) (semverCompare {constraint:?} {outside:?})");
        assert_actions_give(&[(&action, "[true false]")]);
    }
    assert_actions_give(&[
        (r#"(semver "v1.2-rc.1").IncMinor.Original"#, "v1.3.0"),
        (r#"toDate "Jan _2 06 3:04:05PM -07:00" "Feb  3 40 1:02:03.5PM -01:30""#, "2040-02-03 13:02:03.5 -0130 -0130"),
        (
            r#"((toDate "2006-01-02" "2041-01-31").AddDate 0 1 0).Format "Monday 2 January, .000Z07""#,
            "Sunday 3 March, .000Z",
        ),
    ]);
}

#[test]
fn a_patch_gives_the_same_each_time_or_is_refused() {
    let text = r#"{{ randInt 0 1000000 }} {{ shuffle "abcdefgh" }} {{ encryptAES "key" "text" }}"#;
    assert_eq!(patch(text).unwrap(), patch(text).unwrap());
    assert_ne!(patch(text).unwrap(), render_patch(text, &json!({}), "").unwrap());
    assert_actions_give(&[
        (r#"encryptAES "key" "text" | decryptAES "key""#, "text"),
        (r#"derivePassword 1 "long" "password" "user" "example.com""#, "ZedaFaxcZaso9*"),
    ]);
    assert_fails(&[(r#"{{ genCA "ca" 1 }}"#, "differ each time"), ("{{ now }}", "not defined")]);
}

#[test]
fn an_error_has_its_line_and_its_cause() {
    assert_fails(&[
        ("a\n{{ if 1 }}\n{{ uper 1 }}", "does not parse: line 3: the function uper is not defined"),
        ("{{ list\n (upper .size) }}\n", "fails: line 2: upper: expected string, got float64"),
        ("{{ eq .size 1 }}", "cannot compare float64 with int"),
        ("{{ .none.deeper }}", "has no field deeper"),
        ("{{ trim \"a\" \"b\" }}", "too many arguments"),
        ("{{ .tags.my-key }}", "unexpected '-'"),
        ("{{ with 1 }}", "an end is missing"),
        ("{{ break }}", "outside any range"),
        ("{{ 'ab' }}", "one character"),
    ]);
}

#[test]
fn a_template_that_loops_or_grows_without_end_meets_a_limit() {
    assert_fails(&[
        ("{{ range 9223372036854775807 }}{{ end }}", "250000 steps"),
        ("{{ range until 60000 }}{{ range until 60000 }}{{ end }}{{ end }}", "250000 steps"),
        ("{{ uniq (until 60000) }}", "250000 steps"),
        (r#"{{ define "a" }}{{ range 1 }}{{ template "a" }}{{ end }}{{ end }}{{ template "a" }}"#, "256 levels"),
        (
            &format!(
                r#"{{{{ define "a" }}}}{{{{ {}1{} }}}}{{{{ template "a" }}}}{{{{ end }}}}{{{{ template "a" }}}}"#,
                "(not ".repeat(60),
                ")".repeat(60)
            ),
            "256 levels",
        ),
        (&format!("{{{{ {}", "(".repeat(9000)), "64 levels"),
        (&"{{ if 1 }}".repeat(900), "64 levels"),
        (r#"{{ repeat 9223372036854775807 "ab" }}"#, "1 MiB"),
        ("{{ until 9223372036854775807 }}", "1 MiB"),
        (r#"{{ printf "%999999d" (until 9999) }}"#, "1 MiB"),
        (r#"{{ $s := "a" }}{{ range 99 }}{{ $s = print $s $s }}{{ end }}"#, "1 MiB"),
        ("{{ $l := list }}{{ range 99 }}{{ $l = list $l $l }}{{ end }}", "1 MiB"),
        ("{{ $l := list }}{{ range 9999 }}{{ $l = list $l }}{{ end }}", "100 levels"),
        (r#"{{ set . "self" . }}"#, "contains itself"),
        (
            r#"{{ $d := dict }}{{ $e := $d }}{{ range 15000 }}{{ $e = (set $e "k" dict).k }}{{ end }}{{ $d }}"#,
            "100 levels",
        ),
    ]);
}

fn argument() -> impl Strategy<Value = String> {
    let fixed = ["nil", ".", ".zones", ".tags", "list", "-9223372036854775808", "9223372036854775807", "1e308", "-0.0"];
    prop_oneof![
        proptest::sample::select(fixed.to_vec()).prop_map(str::to_owned),
        (-9..9).prop_map(|number: i32| number.to_string()),
        "[ -~é]{0,6}|[%*.0-9xv\\[\\]-]{0,6}".prop_map(|text| format!("{text:?}")),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    #[test]
    fn no_function_panics(arguments in proptest::collection::vec(argument(), 3)) {
        let functions = sprig::FAMILIES.iter().copied().chain([builtins::FUNCTIONS]).flatten();
        for name in functions.filter_map(|(names, _)| names.split(' ').next()) {
            for count in 1..=3 {
                let outcome = patch(&format!("{{{{ {name} {} }}}}", arguments[..count].join(" ")));
                prop_assert!(!outcome.is_err_and(|message| message.contains("does not parse")));
            }
        }
    }
}
