//! A number from a sample's JSON, in place of its label.

use serde_json::Value;
use shardpack_reader_core::{Sample, SampleExt};
use shardpack_runtime::{Error, ErrorExt, Result};

pub(super) fn target(sample: &Sample, name: &str) -> Result<f32> {
    let number = find(sample, name)?;
    let narrowed = number as f32;
    if narrowed.is_finite() {
        return Ok(narrowed);
    }
    let cause = format!(
        "its target {name:?} is {number:e}, where a finite number that fits float32 is needed"
    );
    Err(sample
        .blame(Error::data(cause).remedy("mend it, or leave the sample out with `ds.select`")))
}

fn find(sample: &Sample, name: &str) -> Result<f64> {
    let mut members = Vec::new();
    // A numeric feature of another program's TFRecord is a list in a field of its own.
    let feature = sample
        .field(&format!("{name}.json"))
        .ok()
        .and_then(|data| serde_json::from_slice::<[f64; 1]>(&data).ok());
    if let Some([number]) = feature {
        return Ok(number);
    }
    for field in sample
        .fields()?
        .into_iter()
        .filter(|field| matches!(*field, "json" | "meta.json" | "meta2.json"))
    {
        let data = sample.field(field)?;
        let json: Value = serde_json::from_slice(
            data.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&data),
        )
        .map_err(|error| {
            sample.blame(Error::data(format!(
                "its field {field} is not JSON: {error}"
            )))
        })?;
        match json.get(name) {
            Some(value) => {
                let number = match value {
                    Value::Bool(flag) => Some(f64::from(u8::from(*flag))),
                    Value::String(text) => text.trim().parse().ok(),
                    other => other.as_f64(),
                };
                let cause = || {
                    format!(
                        "its target {name:?} is {:.60}, where a number is needed",
                        value.to_string()
                    )
                };
                return number.ok_or_else(|| sample.blame(Error::data(cause())));
            }
            None => members.extend(
                json.as_object()
                    .into_iter()
                    .flat_map(|object| object.keys().take(20).cloned()),
            ),
        }
    }
    let error = Error::data(format!(
        "it has no JSON member {name:?} for a target; its members are {members:?}"
    ));
    Err(sample.blame(error.suggest(name, members.iter().map(String::as_str))))
}
