use serde_json::json;

use super::*;

fn values(pairs: Value) -> Vec<ClusterVariable> {
    let pairs = pairs.as_object().unwrap().iter();
    pairs.map(|(name, value)| ClusterVariable { name: name.clone(), value: value.clone() }).collect()
}

fn fields(refusals: Vec<FieldError>, prefix: &str) -> Vec<String> {
    refusals.into_iter().map(|refusal| refusal.field.strip_prefix(prefix).unwrap().to_owned()).collect()
}

fn refusals(schema: &Value, value: Value, old: Option<Value>) -> Vec<FieldError> {
    assert_eq!(check_definition("v", schema, ""), [], "{schema}");
    let old = old.map(|old| values(json!({"v": old}))).unwrap_or_default();
    validate(
        &values(json!({"v": value})),
        &old,
        &[Definition { name: "v", required: false, schema }],
        Scope::Cluster,
        "",
    )
}

fn ruled(mut schema: Value, rule: &str) -> Value {
    schema["x-kubernetes-validations"] = json!([{"rule": rule}]);
    schema
}

#[test]
fn a_faulty_schema_is_refused_at_its_fault() {
    let text = json!({"type": "string"});
    let list = json!({"type": "array", "items": text});
    let rule = ".x-kubernetes-validations[0].rule";
    let cases = [
        (json!({"type": "object", "properties": {"a": {"minimum": 1}}}), ".properties[a].type"),
        (json!({"type": "array"}), ".items"),
        (json!({"type": "object", "additionalProperties": true}), ""),
        (json!({"type": "string", "pattern": "a(?=b)"}), ".pattern"),
        (json!({"type": "string", "anyOf": [{"default": "a"}]}), ".anyOf[0].default"),
        (json!({"type": "array", "items": {"type": "integer", "default": "1"}}), ".items.default"),
        (json!({"type": "string", "maxLength": 1, "enum": ["a", "bc"]}), ".enum[1]"),
        (ruled(json!({"type": "integer", "example": 1}), "self > 1"), ".example"),
        (ruled(text.clone(), "self.size( > 1"), rule),
        (ruled(text.clone(), "self == 1"), rule),
        (ruled(text.clone(), "self + 'a'"), rule),
        (ruled(text.clone(), "other == ''"), rule),
        (ruled(text.clone(), &("1+".repeat(2040) + "1")), rule),
        (ruled(text.clone(), &"(".repeat(4000)), rule),
        (ruled(text.clone(), "lists.range(2000000000).size() > 0"), rule),
        (ruled(list.clone(), "self.all(a, self.exists(b, a != b))"), rule),
        (
            json!({"type": "array", "items": ruled(text, "self == oldSelf"), "maxItems": 1}),
            ".items.x-kubernetes-validations[0].rule",
        ),
    ];
    for (schema, field) in cases {
        assert_eq!(fields(check_definition("v", &schema, ""), ".schema.openAPIV3Schema"), [field], "{schema:.200}");
    }
    assert_eq!(check_definition("v", &ruled(list, "self.all(a, a.startsWith('x'))"), ""), []);
}

#[test]
fn a_schema_may_nest_32_levels_and_its_defaults_may_not_multiply_without_end() {
    let nested = |levels, around: fn(Value) -> Value| {
        (1..levels).fold(json!({"type": "string", "default": "a"}), |it, _| around(it))
    };
    let message = |schema: Value| check_definition("v", &schema, "").pop().map(|refusal| refusal.message);
    let list = |items| json!({"type": "array", "items": items});
    assert_eq!(message(nested(32, list)), None);
    assert_eq!(message(nested(33, list)).unwrap(), "is nested more than 32 levels deep");

    let tenfold = |inner| json!({"type": "array", "default": vec![json!({}); 10], "items": {"type": "object", "properties": {"a": inner}}});
    assert_eq!(message(nested(12, tenfold)).unwrap(), defaults::TOO_LARGE);
}

#[test]
fn defaults_fill_what_exists_and_create_variables_only_for_the_cluster() {
    let disk = json!({"type": "object", "properties": {"size": {"type": "integer", "default": 10}}});
    let (disks, zone) = (json!({"type": "array", "items": disk}), json!({"type": "string", "default": "a"}));
    let definitions = [("zone", &zone), ("root", &disk), ("disks", &disks)].map(|(name, schema)| Definition {
        name,
        required: false,
        schema,
    });
    let filled = json!([{"size": 10}, {"size": 10}, {"size": 0}]);
    for (scope, want) in
        [(Scope::Cluster, json!({"disks": filled, "zone": "a"})), (Scope::Override, json!({"disks": filled}))]
    {
        let mut given = values(json!({"disks": [{}, {"size": null}, {"size": 0}]}));
        apply_defaults(&mut given, &definitions, scope);
        assert_eq!(given, values(want));
    }
}

#[test]
fn variables_must_be_defined_and_required_ones_set_for_the_cluster() {
    let schema = json!({"type": "string"});
    let definitions = [Definition { name: "zone", required: true, schema: &schema }];
    let refused = |scope| fields(validate(&values(json!({"zoen": "a"})), &[], &definitions, scope, "list"), "list");
    assert_eq!(refused(Scope::Cluster), ["[zoen]", ""]);
    assert_eq!(refused(Scope::Override), ["[zoen]"]);
}

#[test]
fn a_value_is_refused_at_each_field_that_breaks_its_schema() {
    let schema = json!({"type": "object", "required": ["id"], "properties": {
        "id": {"type": "integer", "minimum": 0, "exclusiveMinimum": true},
        "peers": {"type": "array", "uniqueItems": true, "items": {"type": "string", "format": "ipv4"}},
        "free": {"x-kubernetes-preserve-unknown-fields": true},
        "surge": {"x-kubernetes-int-or-string": true, "not": {"enum": [0]}},
    }});
    let cases: [(Value, &[&str]); 5] = [
        (json!({"id": 2.0, "peers": ["10.0.0.1"], "free": {"a": [null]}, "surge": "1%"}), &[]),
        (json!({"di": 1}), &[".id", ".di"]),
        (json!({"id": 0, "surge": 0}), &[".id", ".surge"]),
        (json!({"id": 1.5, "surge": true}), &[".id", ".surge"]),
        (json!({"id": 1, "peers": ["a", "a"]}), &[".peers", ".peers[0]", ".peers[1]"]),
    ];
    for (value, want) in cases {
        assert_eq!(fields(refusals(&schema, value.clone(), None), "[v].value"), want, "{value}");
    }
}

#[test]
fn rules_see_values_as_their_schemas_type_them() {
    let text = |format: &str| json!({"type": "string", "maxLength": 40, "format": format});
    let object = json!({"type": "object", "properties": {"a_b": text(""), "c-d": text(""), "namespace": text("")}});
    let numbers = json!({"type": "array", "items": {"type": "integer"}, "maxItems": 9});
    let groups = json!({"type": "object", "additionalProperties": numbers, "maxProperties": 9});
    let cases = [
        (numbers.clone(), "self.all(i, n, n > i)", json!([1, 2]), json!([1, 1])),
        (numbers, "self.transformList(i, n, i > 0, n * i) == [4]", json!([9, 4]), json!([4])),
        (groups.clone(), "self.existsOne(k, v, size(k) == size(v))", json!({"a": [1], "b": []}), json!({"b": []})),
        (groups.clone(), "self.?a.optFlatMap(a, a[?0]).hasValue()", json!({"a": [1]}), json!({"a": []})),
        (groups, "self.?a[0].optMap(n, n + 1).orValue(1) == 1", json!({"a": []}), json!({"a": [1]})),
        (text(""), "format.named(self).hasValue()", json!("uuid"), json!("other")),
        (json!({"type": "number"}), "self / 2.0 == 1.5", json!(3), json!(4)),
        (text(""), "size(self) == 2", json!("äö"), json!("ä")),
        (text(""), r"self.matches('^\\w$')", json!("a"), json!("ä")),
        (json!({"type": "boolean"}), "string(self) + string(1) == 'true1'", json!(true), json!(false)),
        (text("date"), "self.getFullYear() == 2030", json!("2030-01-01"), json!("2031-01-01")),
        (text("duration"), "self > duration('24h')", json!("2d"), json!("90m")),
        (json!({"x-kubernetes-int-or-string": true}), "type(self) == string", json!("1"), json!(1)),
        (object.clone(), "self.?a_b.orValue('') == self.c__dash__d", json!({"c-d": ""}), json!({"c-d": "x"})),
        (object, "self.namespace + self.__namespace__ == 'nn'", json!({"namespace": "n"}), json!({"namespace": ""})),
    ];
    for (schema, rule, good, bad) in cases {
        let schema = ruled(schema, rule);
        assert_eq!(refusals(&schema, good, None), [], "{rule}");
        assert_eq!(refusals(&schema, bad, None)[0].message, format!("must keep the rule {rule}"));
    }
}

#[test]
fn a_rule_about_the_old_value_runs_only_where_there_is_one() {
    let rule = json!({"rule": "self >= oldSelf", "messageExpression": "'it was ' + string(oldSelf)"});
    let schema = json!({"type": "object", "additionalProperties": {"type": "integer", "x-kubernetes-validations": [rule]}, "maxProperties": 9});
    assert_eq!(refusals(&schema, json!({"a": 1}), None), []);
    let refused = refusals(&schema, json!({"a": 1, "b": 1}), Some(json!({"b": 2})));
    assert_eq!(refused, [FieldError { field: "[v].value.b".into(), message: "it was 2".into() }]);
}
