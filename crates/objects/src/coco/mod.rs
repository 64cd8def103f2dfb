//! JSON with boxes as left, top, width and height: COCO's annotations of one image, or a table of
//! boxes as Hugging Face has them.

mod document;
mod read;
mod rescale;
mod values;

pub(crate) use self::read::read;
pub(crate) use self::rescale::rescale;

/// Whether this JSON has any object, well formed or not. It is quicker than parsing.
pub(crate) fn looks_annotated(json: &[u8]) -> bool {
    let has = |quoted_name: &str| {
        let mut starts = memchr::memmem::find_iter(json, quoted_name.as_bytes());
        starts.any(|start| {
            json[start + quoted_name.len()..]
                .trim_ascii_start()
                .starts_with(b":")
        })
    };
    if has("\"bbox\"") {
        // A box may lie anywhere, but is read only in the places that are known.
        return match read(json, [0, 0]) {
            Ok(found) => found.is_some_and(|found| !found.objects.is_empty()),
            Err(_) => true,
        };
    }
    let has_shape = has("\"segmentation\"") || has("\"keypoints\"");
    let has_corners = || has("\"xmin\"") || has("\"corner_shares\"");
    has("\"category_id\"") && (has_shape || (has("\"annotations\"") && has_corners()))
}
