//! The type that a table with typed columns would give a JSON value.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Shape {
    /// Null, or the items of an empty list.
    Unknown,
    Bool,
    Integer,
    Float,
    Text,
    List(Box<Shape>),
    Object(BTreeMap<String, Shape>),
    /// Values that no one type holds.
    Mixed,
}

impl Shape {
    pub(crate) fn of(value: &Value) -> Self {
        match value {
            Value::Null => Self::Unknown,
            Value::Bool(_) => Self::Bool,
            Value::Number(number) if number.is_f64() => Self::Float,
            Value::Number(_) => Self::Integer,
            Value::String(_) => Self::Text,
            Value::Array(items) => Self::List(Box::new(
                items
                    .iter()
                    .map(Self::of)
                    .fold(Self::Unknown, |a, b| a.unite(b, true)),
            )),
            Value::Object(members) => Self::Object(
                members
                    .iter()
                    .map(|(name, value)| (name.clone(), Self::of(value)))
                    .collect(),
            ),
        }
    }

    /// The shape that holds both. Integers become floats only if `widen`.
    pub(crate) fn unite(self, other: Self, widen: bool) -> Self {
        match (self, other) {
            (Self::Unknown, shape) | (shape, Self::Unknown) => shape,
            (Self::Integer, Self::Float) | (Self::Float, Self::Integer) if widen => Self::Float,
            (Self::List(a), Self::List(b)) => Self::List(Box::new(a.unite(*b, widen))),
            (Self::Object(mut members), Self::Object(others)) => {
                for (name, other) in others {
                    let united = members
                        .remove(&name)
                        .unwrap_or(Self::Unknown)
                        .unite(other, widen);
                    members.insert(name, united);
                }
                Self::Object(members)
            }
            (a, b) if a == b => a,
            _ => Self::Mixed,
        }
    }

    /// Whether a column of this shape takes values of another with nothing lost.
    pub(crate) fn holds(&self, other: &Self) -> bool {
        !self.is_mixed() && self.clone().unite(other.clone(), true) == *self
    }

    fn is_mixed(&self) -> bool {
        match self {
            Self::List(items) => items.is_mixed(),
            Self::Object(members) => members.values().any(Self::is_mixed),
            shape => *shape == Self::Mixed,
        }
    }
}
