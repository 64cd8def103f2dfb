//! What the name of a column suggests that it holds.

use shardpack_format::names;

const PATH_NAMES: [&str; 22] = [
    "filename",
    "filepath",
    "path",
    "imagepath",
    "imgpath",
    "relativepath",
    "image",
    "img",
    "file",
    "fname",
    "imagename",
    "imgname",
    "imagefile",
    "imagefilename",
    "imageid",
    "imgid",
    "imageindex",
    "idcode",
    "id",
    "name",
    "key",
    "filenames",
];
const LABEL_NAMES: [&str; 22] = [
    "label",
    "labels",
    "class",
    "classes",
    "classname",
    "classid",
    "classlabel",
    "labelname",
    "labelid",
    "category",
    "categories",
    "categoryid",
    "categoryname",
    "target",
    "tag",
    "tags",
    "breed",
    "diagnosis",
    "species",
    "findinglabels",
    "cls",
    "y",
];
const PROSE_NAMES: [&str; 8] = [
    "caption",
    "captions",
    "text",
    "description",
    "prompt",
    "comment",
    "sentence",
    "url",
];
/// What Label Studio records of each annotation.
const BOOKKEEPING_NAMES: [&str; 8] = [
    "id",
    "annotator",
    "annotationid",
    "createdat",
    "updatedat",
    "leadtime",
    "agreement",
    "state",
];
/// What a table of boxes may say of where each comes from.
const ORIGIN_NAMES: [&str; 4] = ["source", "domain", "confidence", "score"];
const SPLIT_NAMES: [&str; 4] = ["split", "set", "subset", "partition"];

/// Without what people vary: letter case, blanks and punctuation.
pub(super) fn folded(name: &str) -> String {
    name.chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

pub(super) fn is_path_name(name: &str) -> bool {
    PATH_NAMES.contains(&&*folded(name))
}

pub(crate) fn is_known_name(name: &str) -> bool {
    is_path_name(name) || (name.len() > 1 && is_label_name(name))
}

pub(super) fn is_label_name(name: &str) -> bool {
    LABEL_NAMES.contains(&&*folded(name))
}

pub(super) fn is_prose_name(name: &str) -> bool {
    PROSE_NAMES.contains(&&*folded(name))
}

pub(super) fn is_bookkeeping_name(name: &str) -> bool {
    BOOKKEEPING_NAMES.contains(&&*folded(name))
}

pub(super) fn is_origin_name(name: &str) -> bool {
    ORIGIN_NAMES.contains(&&*folded(name))
}

pub(super) fn is_split_name(name: &str) -> bool {
    SPLIT_NAMES.contains(&&*folded(name))
}

/// The field that a column of Hugging Face's metadata gives, if its cells name a file or a list of
/// them.
pub(super) fn field_of_files(name: &str) -> Option<String> {
    let prefix = match name {
        "file_name" | "_file_name" => "image",
        "file_names" | "_file_names" => "images",
        _ => name
            .strip_suffix("_file_name")
            .or(name.strip_suffix("_file_names"))?,
    };
    let plain = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
    let field: String = prefix.to_lowercase().chars().map(plain).take(32).collect();
    Some(names::field_name(&field))
}
