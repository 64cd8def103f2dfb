//! The JSON documents of labelling tools, as rows with a path and a cell of annotations.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::file_kinds::is_image;
use crate::table::annotations::polygon;

/// `None` if the document is no tool's. `classes` gets those that it lists.
pub(super) fn rows(document: &mut Value, classes: &mut Vec<String>) -> Option<Vec<Value>> {
    let names_in = |list: &Value| Vec::<String>::deserialize(list).unwrap_or_default();
    if document.get("classes").is_some() && document["labels"].is_object() {
        *classes = names_in(&document["classes"]);
        let labels = std::mem::take(document["labels"].as_object_mut()?);
        return Some(
            labels
                .into_iter()
                .map(|entry| fiftyone_labels(entry, classes))
                .collect(),
        );
    }
    if document["samples"][0].get("filepath").is_some() {
        return Some(
            take_list(&mut document["samples"])
                .map(fiftyone_sample)
                .collect(),
        );
    }
    if let Some(labels) = document["categories"]["label"]["labels"].as_array()
        && document["items"].is_array()
    {
        *classes = names_in(&labels.iter().map(|label| label["name"].clone()).collect());
        let items = take_list(&mut document["items"]);
        return Some(items.map(|item| datumaro_item(item, classes)).collect());
    }
    if document[0]["data"].is_object() && document[0]["annotations"].is_array() {
        return Some(take_list(document).map(label_studio_task).collect());
    }
    None
}

fn take_list(list: &mut Value) -> impl Iterator<Item = Value> + use<> {
    list.as_array_mut()
        .map(std::mem::take)
        .into_iter()
        .flatten()
}

fn take(object: &mut Value, name: &str) -> Value {
    object.get_mut(name).map(Value::take).unwrap_or_default()
}

/// Replaces a class's number by its name, if the list has one for it.
pub(super) fn name_class(class: Option<&mut Value>, names: &[String]) {
    if let Some(class) = class
        && let Some(number) = class.as_f64().filter(|number| *number >= 0.0)
        && let Some(name) = names.get(number as usize)
    {
        *class = name.as_str().into();
    }
}

/// An image has a class, an object with one, or a list of either.
fn fiftyone_labels((stem, labels): (String, Value), classes: &[String]) -> Value {
    let mut labels = match labels {
        Value::Array(several) => several,
        Value::Null => Vec::new(),
        one => vec![one],
    };
    for label in &mut labels {
        if !label.is_object() {
            *label = json!({"label": label.take()});
        }
        name_class(label.get_mut("label"), classes);
    }
    json!({"path": stem, "label": labels})
}

/// Each field of labels is a column. Of several, `ground_truth` is the one to train on.
fn fiftyone_sample(mut sample: Value) -> Value {
    let path = take(&mut sample, "filepath");
    let mut row = Map::from_iter([("path".into(), path)]);
    for (name, value) in sample
        .as_object_mut()
        .map(std::mem::take)
        .into_iter()
        .flatten()
    {
        if name == "ground_truth" {
            row.insert("label".into(), value);
        } else if value.get("_cls").is_some() && name != "metadata" {
            row.insert(name, value);
        }
    }
    row.into()
}

fn datumaro_item(mut item: Value, classes: &[String]) -> Value {
    let mut annotations = Vec::new();
    for mut found in take_list(&mut take(&mut item, "annotations")) {
        let mut label = take(&mut found, "label_id");
        name_class(Some(&mut label), classes);
        let points = Vec::<f64>::deserialize(&found["points"]).unwrap_or_default();
        let is_turned = found["attributes"]["rotation"]
            .as_f64()
            .is_some_and(|angle| angle != 0.0);
        let mut annotation = match found["type"].as_str() {
            Some("label") => json!({}),
            Some("bbox") if !is_turned => json!({"bbox": found["bbox"]}),
            Some("polygon") => polygon(points.as_chunks().0.iter().copied()).into(),
            _ => json!({"type": found["type"], "unread": true}),
        };
        annotation["label"] = label;
        annotations.push(annotation);
    }
    let path = item["image"]["path"]
        .as_str()
        .filter(|path| !path.is_empty());
    let path = path.map_or_else(|| item["id"].clone(), Value::from);
    json!({"path": path, "label": annotations})
}

/// Of several people's annotations, the one that is marked as the truth counts, or else the last.
fn label_studio_task(mut task: Value) -> Value {
    let data = task["data"].as_object().into_iter().flatten();
    let texts = Vec::from_iter(data.filter_map(|(_, value)| value.as_str()));
    let image = texts
        .iter()
        .find(|text| is_image(text.as_bytes()))
        .or(texts.first());
    let path = task["data"]["image"]
        .as_str()
        .or(image.copied())
        .map(String::from);

    let mut done = Vec::from_iter(take_list(&mut take(&mut task, "annotations")));
    done.retain(|annotation| annotation["was_cancelled"] != true);
    done.sort_by_key(|annotation| annotation["ground_truth"] == true);
    let mut chosen = done.pop().unwrap_or_default();
    let mut results = Vec::from_iter(take_list(&mut take(&mut chosen, "result")));
    if chosen["ground_truth"] != true {
        let passed_over = json!({"type": "an earlier annotation of the same image"});
        results.extend(std::iter::repeat_n(passed_over, done.len()));
    }
    json!({"path": path, "label": results})
}
