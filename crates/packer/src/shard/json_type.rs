//! The type that a table with typed columns would give a JSON value.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum JsonType {
    /// Null, or the items of an empty list.
    Unknown,
    Bool,
    Integer,
    Float,
    Text,
    List(Box<JsonType>),
    Object(BTreeMap<String, JsonType>),
    /// Values that no one type holds.
    Mixed,
}

impl JsonType {
    pub(crate) fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Unknown,
            Value::Bool(_) => Self::Bool,
            Value::Number(number) if number.is_f64() => Self::Float,
            Value::Number(_) => Self::Integer,
            Value::String(_) => Self::Text,
            Value::Array(items) => {
                let mut item_type = Self::Unknown;
                for item in items {
                    item_type = item_type.union(Self::of(item), true);
                }
                Self::List(Box::new(item_type))
            }
            Value::Object(members) => {
                let mut types = BTreeMap::new();
                for (name, value) in members {
                    types.insert(name.clone(), Self::of(value));
                }
                Self::Object(types)
            }
        }
    }

    /// The type that holds both. Integers become floats only if `widen`.
    pub(crate) fn union(self, other: Self, widen: bool) -> Self {
        match (self, other) {
            (Self::Unknown, known) | (known, Self::Unknown) => known,
            (Self::Integer, Self::Float) | (Self::Float, Self::Integer) if widen => Self::Float,
            (Self::List(a), Self::List(b)) => Self::List(Box::new(a.union(*b, widen))),
            (Self::Object(mut members), Self::Object(others)) => {
                for (name, other) in others {
                    let own = members.remove(&name).unwrap_or(Self::Unknown);
                    members.insert(name, own.union(other, widen));
                }
                Self::Object(members)
            }
            (a, b) if a == b => a,
            _ => Self::Mixed,
        }
    }

    /// Whether a column of this type takes values of another with nothing lost.
    pub(crate) fn holds(&self, other: &Self) -> bool {
        !self.is_mixed() && self.clone().union(other.clone(), true) == *self
    }

    fn is_mixed(&self) -> bool {
        match self {
            Self::List(items) => items.is_mixed(),
            Self::Object(members) => members.values().any(Self::is_mixed),
            other => *other == Self::Mixed,
        }
    }
}
