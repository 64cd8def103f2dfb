//! A number from a sample's JSON, in place of its label.

use serde_json::Value;
use shardpack_reader_core::{Sample, SampleExt};
use shardpack_runtime::{Error, ErrorExt, Result, to_text};

const JSON_FIELDS: [&str; 3] = ["json", "meta.json", "meta2.json"];
const MAX_MEMBERS_NAMED: usize = 20;

pub(super) fn target(sample: &Sample, name: &str) -> Result<f32> {
    let number = find(sample, name)?;
    let narrowed = number as f32;
    if narrowed.is_finite() {
        return Ok(narrowed);
    }
    let cause = format!(
        "its target {name:?} is {number:e}, where a finite number that fits float32 is needed"
    );
    let error = Error::data(cause).remedy("mend it, or leave the sample out with `ds.select`");
    Err(sample.add_context(error))
}

fn find(sample: &Sample, name: &str) -> Result<f64> {
    // A numeric feature of another program's TFRecord is a list in a field of its own.
    if let Ok(feature) = sample.field(&format!("{name}.json"))
        && let Ok([number]) = serde_json::from_slice::<[f64; 1]>(&feature)
    {
        return Ok(number);
    }
    let fail = |cause: String| sample.add_context(Error::data(cause));
    let mut members = Vec::new();
    for field in sample.fields()? {
        if !JSON_FIELDS.contains(&field) {
            continue;
        }
        let data = sample.field(field)?;
        let json: Value = serde_json::from_str(&to_text(&data))
            .map_err(|error| fail(format!("its field {field} is not JSON: {error}")))?;
        if let Some(value) = json.get(name) {
            return as_number(value).ok_or_else(|| {
                let shown = value.to_string();
                fail(format!(
                    "its target {name:?} is {shown:.60}, where a number is needed"
                ))
            });
        }
        if let Some(object) = json.as_object() {
            members.extend(object.keys().take(MAX_MEMBERS_NAMED).cloned());
        }
    }
    let cause = format!("it has no JSON member {name:?} for a target; its members are {members:?}");
    Err(fail(cause).suggest(name, members.iter().map(String::as_str)))
}

fn as_number(value: &Value) -> Option<f64> {
    match value {
        Value::Bool(flag) => Some(f64::from(*flag)),
        Value::String(text) => text.trim().parse().ok(),
        other => other.as_f64(),
    }
}
