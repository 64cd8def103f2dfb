//! What a file's name says that it is: an image, a field of one, or none of the user's.

use crate::Role;
use crate::paths::{as_text, extension, is_one_of};

pub(crate) const IMAGE_EXTENSIONS: [&str; 23] = [
    "jpg", "jpeg", "jpe", "jfif", "png", "webp", "bmp", "tif", "tiff", "gif", "pbm", "pgm", "ppm",
    "pnm", "avif", "heic", "heif", "jp2", "j2k", "j2c", "jpf", "jpx", "jxl",
];
/// How many of those come first because shardpack decodes them itself.
const OWN_FORMATS: usize = 14;
/// What operating systems and archivers leave behind, besides names that start with a dot.
const SYSTEM_NAMES: [&str; 8] = [
    "__MACOSX",
    "__pycache__",
    "@eaDir",
    "$RECYCLE.BIN",
    "System Volume Information",
    "lost+found",
    "Thumbs.db",
    "desktop.ini",
];

pub(crate) fn is_hidden(name: &[u8]) -> bool {
    name.starts_with(b".") || is_one_of(&SYSTEM_NAMES, name)
}

pub(crate) fn is_image(path: &[u8]) -> bool {
    is_one_of(&IMAGE_EXTENSIONS, extension(path))
}

/// Whether it is named as one of the formats that only Pillow decodes.
pub(crate) fn needs_pillow(path: &[u8]) -> bool {
    is_one_of(&IMAGE_EXTENSIONS[OWN_FORMATS..], extension(path))
}

/// What a file with this extension is to the image beside it.
pub(crate) fn sidecar_role(extension: &[u8], labelled_otherwise: bool) -> Option<Role> {
    match extension.to_ascii_lowercase().as_slice() {
        b"json" => Some(Role::Field("json".into())),
        b"txt" => Some(Role::Field("txt".into())),
        b"caption" => Some(Role::Field("caption".into())),
        b"xml" => Some(Role::Field("xml".into())),
        // Readers take a `cls` field for the label, so where it is not, it goes by another name.
        b"cls" if labelled_otherwise => Some(Role::Field("cls.txt".into())),
        b"cls" => Some(Role::Label),
        _ => None,
    }
}

/// What the file at `path` is to its sample, when it is given as the field `field`.
pub(crate) fn field_role(field: &str, path: &[u8]) -> Role {
    if is_image(path) {
        return Role::Paired(field.to_owned().into());
    }
    let extension: String = as_text(extension(path))
        .to_lowercase()
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .take(16)
        .collect();
    match extension.as_str() {
        // Readers take a field `labels.json` for the sample's labels.
        "json" if field == "labels" => Role::Field("labels.file.json".into()),
        "" => Role::Field(format!("{field}.bin").into()),
        _ => Role::Field(format!("{field}.{extension}").into()),
    }
}
