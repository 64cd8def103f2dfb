//! Finds the text that describes a sample's image.

use serde_json::Value;
use shardpack_format::Field;
use shardpack_objects::Survey;

/// Members of a sample's JSON that hold a caption, or a list of them.
const MEMBERS: [&str; 4] = ["caption", "captions", "text", "annotations"];
const MAX_JSON_BYTES: usize = 1 << 20;
/// More than is ever shown.
const MAX_TEXT_BYTES: usize = 4096;

/// The first caption, on one line. A field of text comes before JSON.
pub(super) fn find(fields: &[Field<'_>]) -> Option<String> {
    let mut from_texts = fields.iter().filter_map(from_text);
    let caption = from_texts
        .next()
        .or_else(|| fields.iter().find_map(from_json))?;
    Some(Vec::from_iter(caption.split_whitespace()).join(" "))
}

fn extension<'a>(field: &'a Field<'_>) -> &'a str {
    field.name.rsplit('.').next().unwrap_or_default()
}

fn from_text(field: &Field<'_>) -> Option<String> {
    if !["txt", "text", "caption"].contains(&extension(field)) {
        return None;
    }
    let mut survey = Survey::default();
    survey.add(std::slice::from_ref(field), &[]);
    if survey.has_objects() || field.data.trim_ascii().is_empty() {
        return None;
    }
    let start = &field.data[..field.data.len().min(MAX_TEXT_BYTES)];
    Some(String::from_utf8_lossy(start).into_owned())
}

fn from_json(field: &Field<'_>) -> Option<String> {
    if extension(field) != "json" || field.data.len() > MAX_JSON_BYTES {
        return None;
    }
    let document: Value = serde_json::from_slice(&field.data).ok()?;
    let mut members = MEMBERS.iter().filter_map(|name| document.get(name));
    members.find_map(first_caption).map(String::from)
}

fn first_caption(value: &Value) -> Option<&str> {
    match value {
        Value::String(text) => Some(text),
        Value::Array(items) => items.iter().find_map(first_caption),
        // One of COCO's annotations.
        other => other.get("caption")?.as_str(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn caption(name: &str, data: &str) -> Option<String> {
        find(&[Field::new(name, data.as_bytes())])
    }

    #[test]
    fn text_and_json_give_captions_and_boxes_do_not() {
        assert_eq!(caption("txt", "a\ncat\n").unwrap(), "a cat");
        assert_eq!(caption("json", r#"{"text": "a cat"}"#).unwrap(), "a cat");
        let coco = r#"{"annotations": [{"id": 1}, {"caption": "a cat"}]}"#;
        assert_eq!(caption("json", coco).unwrap(), "a cat");
        assert_eq!(caption("txt", "0 0.5 0.5 0.2 0.2\n"), None);
        assert_eq!(caption("json", r#"{"age": 3}"#), None);
    }
}
