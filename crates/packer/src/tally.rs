//! Counts of what was packed that the user may want to hear of.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use shardpack_format::Field;
use shardpack_image::Format;
use shardpack_storage::printable;

/// Telling that samples differ takes two kinds, and showing how takes a few.
const MOST_KINDS: usize = 8;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    /// Samples by the names of their fields.
    pub(crate) fields: BTreeMap<String, Cases>,
    /// Samples by the members and types of their JSON.
    pub(crate) json_shapes: BTreeMap<String, Cases>,
    /// Images whose extension is that of another format.
    pub(crate) misnamed: Cases,
    /// Samples with a `json` field that is not JSON, or a `txt` field that is not UTF-8.
    pub(crate) undecodable: Cases,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Cases {
    pub(crate) count: u64,
    /// The path of the first one's image.
    pub(crate) first: String,
}

impl Cases {
    fn add(&mut self, path: &[u8]) {
        if self.count == 0 {
            self.first = printable(path);
        }
        self.count += 1;
    }

    fn merge(&mut self, later: &Self) {
        if self.count == 0 {
            self.first.clone_from(&later.first);
        }
        self.count += later.count;
    }
}

impl Tally {
    pub(crate) fn add(&mut self, path: &[u8], format: Format, fields: &[Field<'_>]) {
        let names: Vec<&str> = fields.iter().map(|field| field.name).collect();
        self.fields.entry(names.join(", ")).or_default().add(path);
        let extension = path.rsplit(|&byte| byte == b'.').next().and_then(|bytes| str::from_utf8(bytes).ok());
        if extension.and_then(Format::from_extension).is_some_and(|named| named != format) {
            self.misnamed.add(path);
        }
        for field in fields {
            match field.name {
                "json" => match serde_json::from_slice(
                    field.data.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&field.data),
                ) {
                    Ok(value) => self.json_shapes.entry(shape(&value)).or_default().add(path),
                    Err(_) => self.undecodable.add(path),
                },
                "txt" if str::from_utf8(&field.data).is_err() => self.undecodable.add(path),
                _ => {}
            }
        }
    }

    pub(crate) fn merge(&mut self, later: &Self) {
        for (own, later) in [(&mut self.fields, &later.fields), (&mut self.json_shapes, &later.json_shapes)] {
            for (kind, cases) in later {
                if own.len() < MOST_KINDS || own.contains_key(kind) {
                    own.entry(kind.clone()).or_default().merge(cases);
                }
            }
        }
        self.misnamed.merge(&later.misnamed);
        self.undecodable.merge(&later.undecodable);
    }
}

/// What a typed table would make of a value: its members and their types, but not its content.
fn shape(value: &Value) -> String {
    match value {
        Value::Null => "null".into(),
        Value::Bool(_) => "bool".into(),
        Value::Number(number) => if number.is_f64() { "float" } else { "int" }.into(),
        Value::String(_) => "text".into(),
        Value::Array(items) => format!("[{}]", items.first().map(shape).unwrap_or_default()),
        Value::Object(members) => {
            let mut shapes: Vec<_> =
                members.iter().map(|(name, value)| format!("{name:?}:{}", shape(value))).collect();
            shapes.sort_unstable();
            format!("{{{}}}", shapes.join(","))
        }
    }
}
