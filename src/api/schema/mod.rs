//! OpenAPI schemas of our types, and the CRDs that carry them.

#[macro_use]
mod declare;
mod crd;
mod foreign;
mod reshape;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSON, JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool, ValidationRule,
};
use serde_json::Value;

pub(crate) use self::crd::VERSION;
pub(super) use self::crd::{
    ADDONS, BOOTSTRAP, CONTROL_PLANE, CORE, Column, Definition, INFRASTRUCTURE, IPAM, Kind, RUNTIME, add_older_version,
};
pub(super) use self::reshape::Extracted;

const CONDITION_TYPE: &str =
    r"^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$";

/// A type that knows the schema of its JSON form.
pub(crate) trait Described {
    fn schema() -> Schema;
}

/// A schema under construction. Each method adds a constraint.
#[derive(Default)]
pub(crate) struct Schema(Box<JSONSchemaProps>);

impl Schema {
    pub(super) fn of<T: Described>() -> Self {
        T::schema()
    }

    pub(super) fn object() -> Self {
        Self::typed("object")
    }

    fn typed(type_: &str) -> Self {
        Self::default().with(|it| it.type_ = Some(type_.to_owned()))
    }

    pub(super) fn list_of(item: Self) -> Self {
        Self::typed("array").with(|it| it.items = Some(JSONSchemaPropsOrArray::Schema(item.0)))
    }

    fn map_of(value: Self) -> Self {
        Self::object().with(|it| it.additional_properties = Some(JSONSchemaPropsOrBool::Schema(value.0)))
    }

    fn with(mut self, change: impl FnOnce(&mut JSONSchemaProps)) -> Self {
        change(&mut self.0);
        self
    }

    pub(super) fn about(self, description: &str) -> Self {
        self.with(|it| it.description = Some(description.trim().to_owned()))
    }

    pub(super) fn optional(self, name: &str, field: Self) -> Self {
        self.with(|it| it.properties.get_or_insert_default().extend([(name.to_owned(), *field.0)]))
    }

    pub(super) fn required(self, name: &str, field: Self) -> Self {
        self.optional(name, field).requiring(&[name])
    }

    fn requiring(self, names: &[&str]) -> Self {
        names.iter().fold(self, |schema, &name| schema.with(|it| it.required.get_or_insert_default().push(name.into())))
    }

    /// An object with at least one field.
    pub(super) fn not_empty(self) -> Self {
        self.with(|it| it.min_properties = Some(1))
    }

    pub(super) fn defaulting_to(self, value: impl Into<Value>) -> Self {
        self.with(|it| it.default = Some(JSON(value.into())))
    }

    /// A CEL expression over an object. If it is false, `field` of that object is blamed.
    pub(super) fn rule(self, field: &str, rule: &str, message: &str) -> Self {
        let rule = ValidationRule {
            rule: rule.to_owned(),
            message: Some(message.to_owned()),
            field_path: Some(field.to_owned()),
            ..Default::default()
        };
        self.with(|it| it.x_kubernetes_validations.get_or_insert_default().push(rule))
    }

    pub(super) fn format(self, format: &str) -> Self {
        self.with(|it| it.format = Some(format.to_owned()))
    }

    pub(super) fn one_of(self, values: &[&str]) -> Self {
        self.with(|it| it.enum_ = Some(values.iter().map(|&value| JSON(value.into())).collect()))
    }

    pub(super) fn at_least(self, minimum: i32) -> Self {
        self.with(|it| it.minimum = Some(minimum.into()))
    }

    pub(super) fn range(self, minimum: i32, maximum: i32) -> Self {
        self.at_least(minimum).with(|it| it.maximum = Some(maximum.into()))
    }

    pub(super) fn min_length(self, minimum: i64) -> Self {
        self.with(|it| it.min_length = Some(minimum))
    }

    pub(super) fn max_length(self, maximum: i64) -> Self {
        self.with(|it| it.max_length = Some(maximum))
    }

    pub(super) fn length(self, minimum: i64, maximum: i64) -> Self {
        self.min_length(minimum).max_length(maximum)
    }

    pub(super) fn pattern(self, pattern: &str) -> Self {
        self.with(|it| it.pattern = Some(pattern.to_owned()))
    }

    /// The name of an object or of an API group.
    pub(super) fn subdomain(self) -> Self {
        self.length(1, 253).pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$")
    }

    pub(super) fn kind_name(self) -> Self {
        self.length(1, 63).pattern("^[a-zA-Z]([-a-zA-Z0-9]*[a-zA-Z0-9])?$")
    }

    /// An API group with its version.
    pub(super) fn api_version(self) -> Self {
        self.length(1, 317)
            .pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*\/[a-z]([-a-z0-9]*[a-z0-9])?$")
    }

    pub(super) fn condition_type(self) -> Self {
        self.length(1, 316).pattern(CONDITION_TYPE)
    }

    pub(super) fn max_items(self, maximum: i64) -> Self {
        self.with(|it| it.max_items = Some(maximum))
    }

    pub(super) fn items(self, minimum: i64, maximum: i64) -> Self {
        self.max_items(maximum).with(|it| it.min_items = Some(minimum))
    }

    /// Constrains every item of a list.
    pub(super) fn each(self, constrain: impl FnOnce(Self) -> Self) -> Self {
        self.with(|it| {
            if let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut it.items {
                *item = constrain(Self(std::mem::take(item))).0;
            }
        })
    }

    /// Constrains every string of a list.
    pub(super) fn each_length(self, minimum: i64, maximum: i64) -> Self {
        self.each(|item| item.length(minimum, maximum))
    }

    /// Server-side apply replaces the list or object as a whole.
    pub(super) fn atomic(self) -> Self {
        self.with(|it| match it.items {
            Some(_) => it.x_kubernetes_list_type = Some("atomic".to_owned()),
            None => it.x_kubernetes_map_type = Some("atomic".to_owned()),
        })
    }

    /// Server-side apply merges the list item by item, and no two items have the same keys.
    pub(super) fn keyed_by(self, keys: &[&str]) -> Self {
        self.with(|it| {
            it.x_kubernetes_list_type = Some("map".to_owned());
            it.x_kubernetes_list_map_keys = Some(keys.iter().map(|&key| key.to_owned()).collect());
        })
    }
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The name that serde gives a field.
pub(super) fn camel_case(field: &str) -> String {
    let mut words = field.split('_');
    let mut name = words.next().unwrap_or_default().to_owned();
    for word in words {
        let mut letters = word.chars();
        name.extend(letters.next().map(|first| first.to_ascii_uppercase()));
        name.extend(letters);
    }
    name
}
