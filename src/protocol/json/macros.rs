//! The shapes of protocol data: objects, open string enums, unions tagged by `type`, and pages.

/// Defines a JSON object. `new` takes the fields of the first block, and those of the `optional`
/// block are wrapped in `Option`.
macro_rules! object {
    (
        $(#[$attribute:meta])*
        $name:ident { $($(#[$field_attribute:meta])* $field:ident: $type:ty,)* }
        $(optional { $($(#[$option_attribute:meta])* $option:ident: $option_type:ty,)* })?
    ) => {
        $(#[$attribute])*
        #[derive(Debug, Clone, PartialEq, serde::Serialize)]
        #[serde(rename_all = "camelCase")]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$field_attribute])* pub $field: $type,)*
            $($(
                $(#[$option_attribute])*
                #[serde(skip_serializing_if = "Option::is_none")]
                pub $option: Option<$option_type>,
            )*)?
            /// The members that have no field above.
            #[serde(flatten)]
            pub extra: $crate::protocol::ExactObject,
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                #[derive(serde::Deserialize)]
                #[serde(rename_all = "camelCase")]
                struct Fields {
                    $($(#[$field_attribute])* $field: $type,)*
                    $($($(#[$option_attribute])* #[serde(default)] $option: Option<$option_type>,)*)?
                }
                let (Fields { $($field,)* $($($option,)*)? }, extra) =
                    $crate::protocol::json::objects::fields_and_extra(deserializer)?;
                Ok(Self { $($field,)* $($($option,)*)? extra })
            }
        }

        impl $name {
            /// Makes one with no optional field set.
            pub fn new($($field: impl Into<$type>),*) -> Self {
                Self {
                    $($field: $field.into(),)*
                    $($($option: None,)*)?
                    extra: Default::default(),
                }
            }
        }

        impl $crate::protocol::json::lenient::Lenient for $name {
            #[inline]
            fn mend(json: &str) -> Option<$crate::protocol::json::lenient::Mended> {
                use $crate::protocol::json::lenient::{Field, mend_object};
                let fields = [
                    $(Field::required::<$type>(stringify!($field)),)*
                    $($(Field::optional::<$option_type>(stringify!($option)),)*)?
                ];
                mend_object(json, stringify!($name), &fields)
            }
        }
    };
}

/// Defines a set of strings to which later revisions may add.
macro_rules! open_enum {
    (
        $(#[$attribute:meta])*
        $name:ident { $($(#[$variant_attribute:meta])* $variant:ident = $text:literal,)* }
    ) => {
        $(#[$attribute])*
        #[derive(Debug, Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(from = "String", into = "String")]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_attribute])* $variant,)*
            /// A value that this crate does not know. Make one with `into`, and read it with `as_str`.
            #[non_exhaustive]
            Other(String),
        }

        impl $name {
            /// The value as it is written on the wire.
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $text,)*
                    Self::Other(text) => text,
                }
            }
        }

        impl $crate::protocol::json::lenient::Lenient for $name {}

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                match text {
                    $($text => Self::$variant,)*
                    _ => Self::Other(text.to_owned()),
                }
            }
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                text.as_str().into()
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.as_str().to_owned()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

/// Defines a union of objects that are told apart by their `type` member.
macro_rules! tagged {
    (
        $(#[$attribute:meta])*
        $name:ident { $($(#[$variant_attribute:meta])* $variant:ident($type:ty) = $tag:literal,)* }
    ) => {
        $(#[$attribute])*
        #[derive(Debug, Clone, PartialEq, serde::Serialize)]
        #[serde(tag = "type")]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_attribute])* #[serde(rename = $tag)] $variant($type),)*
            /// An object of a type that this crate does not know, with its `type` member.
            #[serde(untagged)]
            Other($crate::protocol::ExactObject),
            /// What the server sent in this place, if it lacks something that its type requires or
            /// has no type. It is encoded again as it came.
            #[serde(untagged)]
            Unreadable($crate::protocol::RawJson),
        }

        impl $crate::protocol::json::lenient::Lenient for $name {
            #[inline]
            fn mend(json: &str) -> Option<$crate::protocol::json::lenient::Mended> {
                use $crate::protocol::json::lenient::{Lenient, mend_tagged};
                Some(mend_tagged::<Self>(json, &[$(($tag, <$type as Lenient>::mend),)*]))
            }
        }

        impl $crate::protocol::json::objects::Tagged for $name {
            fn variant<'de, D: serde::Deserializer<'de>>(tag: &str, members: D) -> Result<Self, D::Error> {
                use serde::Deserialize;
                use $crate::protocol::json::{ExactObject, lenient};
                match tag {
                    $($tag => Deserialize::deserialize(members).map(Self::$variant),)*
                    lenient::UNREADABLE => lenient::unwrap_unreadable(members).map(Self::Unreadable),
                    _ => {
                        let mut object = ExactObject::deserialize(members)?;
                        object.insert("type".into(), tag.into());
                        Ok(Self::Other(object))
                    }
                }
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_map($crate::protocol::json::objects::TaggedVisitor(Default::default()))
            }
        }

        impl TryFrom<$crate::protocol::JsonObject> for $name {
            type Error = serde_json::Error;

            fn try_from(object: $crate::protocol::JsonObject) -> Result<Self, Self::Error> {
                serde::Deserialize::deserialize(object)
            }
        }
    };
}

/// Defines one page of a listing.
macro_rules! page {
    ($(#[$attribute:meta])* $name:ident { $items:ident: $item:ty }) => {
        object! {
            $(#[$attribute])*
            $name {
                /// What this page holds.
                #[serde(deserialize_with = "crate::protocol::json::or_default")]
                $items: Vec<$item>,
            } optional {
                /// Where the next page starts, if there is one.
                next_cursor: String,
                /// For how many milliseconds this stays fresh.
                #[serde(deserialize_with = "crate::protocol::json::count")]
                ttl_ms: u64,
                /// Who may share a cached copy.
                cache_scope: $crate::protocol::CacheScope,
                /// Metadata.
                #[serde(rename = "_meta")]
                meta: $crate::protocol::ExactObject,
            }
        }
    };
}
