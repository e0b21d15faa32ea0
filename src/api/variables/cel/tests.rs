use serde_json::{Value as Json, json};

use super::super::{Definition, Scope, check_definition, validate};
use crate::api::core::ClusterVariable;

fn ruled(mut schema: Json, rule: Json) -> Json {
    schema["x-kubernetes-validations"] = json!([rule]);
    schema
}

fn messages(schema: &Json, value: Json) -> Vec<String> {
    let (values, definitions) =
        ([ClusterVariable { name: "v".into(), value }], [Definition { name: "v", required: false, schema }]);
    validate(&values, &[], &definitions, Scope::Cluster, "").into_iter().map(|refusal| refusal.message).collect()
}

/// `self` is true.
fn verdict(rule: &str) -> String {
    messages(&ruled(json!({"type": "boolean"}), json!({"rule": rule})), json!(true)).concat()
}

/// One rule on each line. Its opposite must fail, and for being false.
fn assert_hold(rules: &str) {
    let is_right = |rule: &&str| verdict(rule).is_empty() && verdict(&format!("!({rule})")).starts_with("must keep");
    let wrong: Vec<_> =
        rules.trim().lines().map(str::trim).filter(|rule| !is_right(rule)).map(|it| (it, verdict(it))).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn signs_and_literals_are_read_as_the_grammar_has_them() {
    assert_hold(
        r#"
        !!self && !!!!self && !!!false
        --5 == 5 && ---5 == -5 && --1.5 == 1.5 && 1 - -1 == 2 && 3-1 == 2
        -9223372036854775808 < 0 && -0x10 == -16 && 0xFFu == 255U && .5e1 == 5.0
        1 + 2 * 3 % 4 == 3 && (false ? 1 : true ? 2 : 3) == 2 && (true || false && false)
        '\x41\101\u0041\U00000041\X41' == "AAAAA" && size('\a\b\f\n\r\t\v\\\?\"\'\`') == 12
        r'\n' == '\\n' && R"\" == '\\' && """a"b""" == 'a"b' && "\'" == "'"
        size(b'\xff\377ÿ') == 4 && br'\x' == b'\\x' && b"""a""" == b'a'
        [1, 2,] == [1, 2] && {'a-b': 1,}.`a-b` == 1 && {'if': 1}.if == 1
        "#,
    );
    assert_eq!(verdict("self // a remark"), "");
}

#[test]
fn values_compare_by_what_they_are_worth() {
    assert_hold(
        "
        dyn(1) == 1u && dyn(1) == 1.0 && dyn(-1) != 18446744073709551615u && dyn(1) != '1' && dyn(null) != 0
        1 < 1.5 && -1 < 0u && 2u > 1 && b'a' < b'b' && false < true && 'é' > 'z'
        dyn([1, {'a': 2u}]) == [1.0, {'a': 2}] && {1: 2, 3: 4} == {3: 4, 1: 2} && [1] != [1, 1]
        0.0 / 0.0 != 0.0 / 0.0
        dyn(1.0) in {1: 2} && dyn(1u) in [1] && {1u: 'a'}[dyn(1)] == 'a' && [7][dyn(0u)] == 7
        type(1) == int && type(int) == type && dyn(type('a')) != 'string' && type(duration('1s')) != type(timestamp(0))
        ",
    );
}

#[test]
fn a_decisive_term_outweighs_an_error_wherever_it_stands() {
    assert_hold(
        "
        (1 / 0 == 1 || true) && !(1 / 0 == 1 && false)
        [0, 1].exists(n, 1 / n == 1) && ![0, 2].all(n, 2 / n == 2)
        optional.of(1).orValue(1 / 0) == 1 && (true ? 1 : 1 / 0) == 1
        ",
    );
}

#[test]
fn loops_and_optionals_give_what_their_names_say() {
    assert_hold(
        "
        [1, 2, 3].map(n, n > 1, n * 2) == [4, 6] && [1, 2].filter(n, n > 1) == [2] && {'a': 1}.filter(k, true) == ['a']
        [1, 2].exists_one(n, n > 1) && ![2, 2].exists_one(n, n > 1) && [[1]].all(n, n.all(n, n == 1))
        [5].transformMap(i, n, n + 1) == {0: 6} && {'a': 1}.transformMapEntry(k, v, {v: k}) == {1: 'a'}
        ['bb', 'a', 'cc'].sortBy(s, -size(s)) == ['bb', 'cc', 'a']
        [?optional.none(), ?optional.of(1)] == [1] && {?'a': optional.none()} == {} && [optional.of(1)][0].value() == 1
        has({'a': {'b': 1}}.?a.b) && !{'a': [1]}.?b[0].hasValue() && !optional.ofNonZeroValue('').hasValue()
        ",
    );
}

#[test]
fn conversions_and_times_follow_go() {
    assert_hold(
        "
        int(-1.9) == -1 && uint('7') == 7u && double('1e3') == 1000.0 && string(1e21) == '1e+21' && string(b'a') == 'a'
        string(duration('1m1.5s')) == '61.5s' && duration('-90m').getHours() == -1 && int(timestamp(12)) == 12
        string(timestamp('9999-12-31T23:59:59.5Z')) == '9999-12-31T23:59:59.5Z'
        timestamp('2030-01-01T01:00:00+01:00') - duration('1s') == timestamp('2029-12-31T23:59:59Z')
        timestamp('2030-03-01T23:30:00Z').getDate('+00:30') == 2 && timestamp(0).getDayOfWeek('UTC') == 4
        ",
    );
}

#[test]
fn the_libraries_give_what_those_of_kubernetes_give() {
    assert_hold(
        r#"
        'äöü'.charAt(1) == 'ö' && 'äöü'.substring(1, 2) == 'ö' && 'äöäö'.indexOf('ö', 2) == 3 && 'äöäö'.lastIndexOf('äö', 1) == 0
        'a,b,c'.split(',', 2) == ['a', 'b,c'] && 'äb'.split('') == ['ä', 'b'] && 'a'.split(',', 0) == [] && ''.split(',') == ['']
        'aaa'.replace('a', 'b', 2) == 'bba' && 'ab'.replace('', '-') == '-a-b-' && 'Äb'.upperAscii() == 'ÄB'
        'a1b22'.findAll('[0-9]+') == ['1', '22'] && 'a'.find('b') == '' && strings.quote('a\n"') == '"a\\n\\""'
        '%s %d%% %.1f %x'.format([['a', 1], -2, 1234.25, 255]) == '["a", 1] -2% 1,234.2 ff'
        [2, 1].sort() == [1, 2] && [1, 1, 2].distinct().sum() == 3 && [1, 3, 2].max() == 3 && ![2, 1].isSorted()
        [[1], [2]].flatten() == [1, 2] && lists.range(4).slice(1, 3).reverse() == [2, 1] && [1, 2, 1].lastIndexOf(1) == 2
        sets.contains([1, 2], [2]) && !sets.equivalent([1, 2], [2]) && sets.intersects([1], [1, 3]) && ['a', 'b'].join('-') == 'a-b'
        url('https://a:443/b%2Fc/..').getPort() == '443' && url('https://a/b%2Fc/..').getEscapedPath() == '/b%2Fc/..'
        url('/a b?k=1&k=a+b').getQuery() == {'k': ['1', 'a b']} && url('/a b').getEscapedPath() == '/a%20b' && !isURL('a/b')
        !isIP('::ffff:1.2.3.4') && !isCIDR('10.0.0.0/08') && !ip.isCanonical('2001:DB8::1') && ip('ff02::1').isLinkLocalMulticast()
        cidr('10.0.0.1/8').containsCIDR('10.1.0.0/16') && string(cidr('10.0.0.1/8').masked()) == '10.0.0.0/8'
        quantity('1Ki') == quantity('1024') && quantity('1.5k').add(1).asInteger() == 1501 && quantity('0.1n') == quantity('1n')
        quantity('500m').isLessThan(quantity('1e0')) && !quantity('500m').isInteger() && !isQuantity('1K') && sign(quantity('-1')) == -1
        semver('v01.2', true) == semver('1.2.0+b') && semver('1.0.0-a').compareTo(semver('1.0.0')) == -1 && !isSemver('v1.0.0')
        !format.dns1123LabelPrefix().validate('a-').hasValue() && format.named('uuid').value().validate('a').hasValue()
        "#,
    );
}

#[test]
fn what_has_no_right_answer_is_refused_with_the_reason() {
    let cases = [
        ("9223372036854775807 + 1 > 0", "does not fit"),
        ("9223372036854775808 > 0", "at 1:1: the number does not fit"),
        ("0u - 1u > 0u", "does not fit"),
        ("int(1e19) > 0", "does not fit"),
        ("uint(-1.0) > 0u", "does not fit"),
        ("1 % 0 == 0", "divides by zero"),
        ("[1, 0].exists_one(n, 1 / n == 1)", "divides by zero"),
        ("[1][1] == 1", "nothing stands"),
        ("{'a': 1}.b == 1", "no field b"),
        ("{1: 1, 1: 2}.size() > 0", "same key twice"),
        (r"string(b'\xff') == ''", "not UTF-8"),
        (r"'\d' == ''", "starts no escape"),
        ("'abc'.substring(2, 1) == ''", "out of range"),
        ("dyn(1) + 1u == 2u", "+ does not take int and uint"),
        ("timestamp('9999-12-31T23:59:59Z') + duration('1s') > timestamp(0)", "outside the years"),
        ("timestamp(0).getHours('Europe/Paris') == 1", "UTC or an offset"),
        ("self && (", "at 1:10: a value is expected"),
        (&format!("{}1{} == 1", "[".repeat(240), "][0]".repeat(240)), "250 levels"),
    ];
    for (rule, reason) in cases {
        assert!(verdict(rule).contains(reason), "{rule}: {}", verdict(rule));
    }
    assert_eq!(verdict(&format!("{}self{}", "(".repeat(240), ")".repeat(240))), "");
    assert_eq!(verdict(&vec!["self"; 600].join("&&")), "");
}

fn numbers(most: usize) -> Json {
    json!({"type": "array", "maxItems": most, "items": {"type": "integer"}})
}

#[test]
fn a_rule_that_was_refused_never_runs() {
    let schema = ruled(numbers(1000), json!({"rule": "self.all(a, self.all(b, self.all(c, 1 / 0 == 1)))"}));
    let [message] = &messages(&schema, json!([1]))[..] else { panic!() };
    assert!(message.contains("may cost too much"), "{message}");
}

#[test]
fn map_and_filter_fit_the_budget_on_a_long_list() {
    let schema = ruled(numbers(50_000), json!({"rule": "self.map(a, a + 1).filter(a, a > 0).size() == 50000"}));
    assert_eq!(messages(&schema, (0..50_000).collect()), [""; 0]);
}

#[test]
fn a_rule_that_outgrows_its_estimate_is_stopped_by_its_budget() {
    let doubled = |start: &str, step: &str| format!("[{start}]{}", format!(".map(x, {step})").repeat(60));
    let shared = doubled("[1]", "[x, x]");
    let rules = [
        format!("{shared} == {shared}"),
        format!("{shared}.flatten(99).size() > 0"),
        format!("'%s'.format({shared}) == '' || true"),
        format!("{}.size() > 0", doubled("'a'", "[x, x].join()")),
        "lists.range(1 + 4000000000).size() > 0".to_owned(),
    ];
    for rule in rules {
        let message = verdict(&rule);
        assert!(message.contains("exceeds its budget") || message.contains("may cost too much"), "{message}");
    }
}

#[test]
fn values_defaults_and_messages_all_have_a_budget() {
    let costly = "lists.range(0 + 2000000).size()";
    let mut schema = ruled(json!({"type": "integer"}), json!({"rule": format!("{costly} > 0")}));
    assert!(messages(&schema, json!(1))[0].contains("exceeds its budget"));
    schema["default"] = json!(1);
    assert!(check_definition("v", &schema, "")[0].message.contains("exceeds its budget"));

    let rule = json!({"rule": "false", "message": "no", "messageExpression": format!("string({costly})")});
    assert_eq!(messages(&ruled(json!({"type": "integer"}), rule), json!(1)), ["no"]);

    let mut many = numbers(100);
    many["items"] = ruled(json!({"type": "integer"}), json!({"rule": "lists.range(self).size() > 0"}));
    let [message] = &messages(&many, json!(vec![900_000; 100]))[..] else { panic!() };
    assert!(message.contains("exceeds its budget"), "{message}");
}
