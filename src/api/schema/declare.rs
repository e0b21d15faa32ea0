//! Three macros that turn one declaration into a Rust type, its JSON form and its schema.

/// Declares JSON objects.
///
/// ```text
/// objects! {
///     /// What `kubectl explain` says of the object.
///     struct Endpoint where not_empty() {
///         required {
///             /// What it says of the field.
///             host: String where length(1, 253),
///         }
///         optional {
///             /// A JSON name is the field's name in camel case, unless `as` gives another.
///             server_ips as "serverIPs": Vec<String> where items(1, 8).atomic(),
///         }
///     }
/// }
/// ```
///
/// A colon after the name adds traits to derive.
///
/// After `where` come methods of [`Schema`](super::Schema). A required field is always written, and an optional one
/// only when it differs from its default. So an optional field is an `Option` if it is a scalar, if it has required
/// fields of its own, or if being empty means something.
macro_rules! objects {
    ($(
        $(#[doc = $doc:literal])+
        struct $name:ident $(<$param:ident>)? $(: $($derived:ident),+)? $(where $($rule:ident($($arg:expr),*)).+)? {
            $(required {$(
                $(#[doc = $r_doc:literal])+
                $r_field:ident $(as $r_json:literal)?: $r_type:ty $(where $($r_rule:ident($($r_arg:expr),*)).+)?,
            )+})?
            $(optional {$(
                $(#[doc = $o_doc:literal])+
                $o_field:ident $(as $o_json:literal)?: $o_type:ty $(where $($o_rule:ident($($o_arg:expr),*)).+)?,
            )+})?
        }
    )+) => {$(
        $(#[doc = $doc])+
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize $($(, $derived)+)?)]
        #[serde(default, rename_all = "camelCase")]
        pub(crate) struct $name $(<$param: Default + PartialEq>)? {
            $($(
                $(#[doc = $r_doc])+
                $(#[serde(rename = $r_json)])?
                pub(crate) $r_field: $r_type,
            )+)?
            $($(
                $(#[doc = $o_doc])+
                $(#[serde(rename = $o_json)])?
                #[serde(skip_serializing_if = "crate::api::schema::is_default")]
                pub(crate) $o_field: $o_type,
            )+)?
        }

        impl $(<$param: Default + PartialEq + $crate::api::schema::Described>)?
            $crate::api::schema::Described for $name $(<$param>)?
        {
            fn schema() -> $crate::api::schema::Schema {
                use $crate::api::schema::Schema;
                Schema::object().about(concat!($($doc),+)) $($(.$rule($($arg),*))+)?
                $($(.required(
                    objects!(@name $r_field $($r_json)?),
                    Schema::of::<$r_type>().about(concat!($($r_doc),+)) $($(.$r_rule($($r_arg),*))+)?,
                ))+)?
                $($(.optional(
                    objects!(@name $o_field $($o_json)?),
                    Schema::of::<$o_type>().about(concat!($($o_doc),+)) $($(.$o_rule($($o_arg),*))+)?,
                ))+)?
            }
        }
    )+};
    (@name $field:ident) => { &$crate::api::schema::camel_case(stringify!($field)) };
    (@name $field:ident $json:literal) => { $json };
}

/// Declares strings that take one of a few values. The first is the default.
macro_rules! choices {
    ($(
        $(#[doc = $doc:literal])+
        enum $name:ident { $first:ident $(as $first_json:literal)? $(, $other:ident $(as $json:literal)?)* $(,)? }
    )+) => {$(
        $(#[doc = $doc])+
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub(crate) enum $name {
            #[default]
            $(#[serde(rename = $first_json)])?
            $first,
            $($(#[serde(rename = $json)])? $other,)*
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self {
                    Self::$first => choices!(@name $first $($first_json)?),
                    $(Self::$other => choices!(@name $other $($json)?),)*
                })
            }
        }

        impl $crate::api::schema::Described for $name {
            fn schema() -> $crate::api::schema::Schema {
                $crate::api::schema::Schema::of::<String>()
                    .one_of(&[choices!(@name $first $($first_json)?), $(choices!(@name $other $($json)?)),*])
            }
        }
    )+};
    (@name $variant:ident) => { stringify!($variant) };
    (@name $variant:ident $json:literal) => { $json };
}

/// Declares a kind: a type with `metadata`, `spec` and perhaps `status`, and the [`Definition`](super::Definition)
/// that its CRD is made from. It is namespaced, unless its group is followed by `, Cluster`.
macro_rules! kind {
    (@scope) => { k8s_openapi::NamespaceResourceScope };
    (@scope Cluster) => { k8s_openapi::ClusterResourceScope };
    (@scope_name) => { "Namespaced" };
    (@scope_name Cluster) => { "Cluster" };
    (
        $(#[doc = $doc:literal])+
        struct $name:ident as $plural:literal in $group:ident $(, $scope:ident)? { spec: $spec:ty $(, status: $status:ty)? }
        $($setting:ident: $value:expr,)+
    ) => {
        $(#[doc = $doc])+
        #[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
        #[serde(default)]
        pub(crate) struct $name {
            pub(crate) metadata: kube::core::ObjectMeta,
            pub(crate) spec: $spec,
            $(pub(crate) status: $status,)?
        }

        const _: () = {
            use serde::ser::SerializeMap;
            use $crate::api::schema::{Definition, Kind, Schema, $group, is_default};

            impl k8s_openapi::Resource for $name {
                const API_VERSION: &str = $group.api_version;
                const GROUP: &str = $group.name;
                const KIND: &str = stringify!($name);
                const VERSION: &str = $crate::api::schema::VERSION;
                const URL_PATH_SEGMENT: &str = $plural;
                type Scope = kind!(@scope $($scope)?);
            }

            impl k8s_openapi::Metadata for $name {
                type Ty = kube::core::ObjectMeta;

                fn metadata(&self) -> &Self::Ty {
                    &self.metadata
                }

                fn metadata_mut(&mut self) -> &mut Self::Ty {
                    &mut self.metadata
                }
            }

            impl std::fmt::Display for $name {
                fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    write!(f, "{} {}", stringify!($name), self.metadata.name.as_deref().unwrap_or_default())
                }
            }

            impl Kind for $name {
                const DEFINITION: Definition = Definition { $($setting: $value,)+ ..Definition::PLAIN };
                const SCOPE: &str = kind!(@scope_name $($scope)?);

                fn body() -> Schema {
                    Schema::object().about(concat!($($doc),+)).optional("spec", Schema::of::<$spec>())
                        $(.optional("status", Schema::of::<$status>()))?
                }
            }

            impl serde::Serialize for $name {
                fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                    let mut object = serializer.serialize_map(None)?;
                    object.serialize_entry("apiVersion", $group.api_version)?;
                    object.serialize_entry("kind", stringify!($name))?;
                    object.serialize_entry("metadata", &self.metadata)?;
                    if !(Self::DEFINITION.omit_empty_spec && is_default(&self.spec)) {
                        object.serialize_entry("spec", &self.spec)?;
                    }
                    $(if !is_default::<$status>(&self.status) {
                        object.serialize_entry("status", &self.status)?;
                    })?
                    object.end()
                }
            }
        };
    };
}
