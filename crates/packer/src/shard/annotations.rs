//! Recognises boxes, outlines and arrays that are measured in an image's pixels, which resizing would falsify.

use shardpack_codec::Info;

/// What JSON calls things that are measured in an image's pixels, without `_`, `-` and blanks.
const PIXEL_MEMBERS: [&str; 14] = [
    "box",
    "boxes",
    "xmin",
    "xmax",
    "x1",
    "x0",
    "points",
    "polygon",
    "polygons",
    "segmentation",
    "keypoints",
    "landmarks",
    "allpointsx",
    "encodedpixels",
];
/// How more such names begin, as `bbox_x1` does.
const PIXEL_MEMBER_STARTS: [&str; 3] = ["bbox", "boundingbox", "box2d"];
const PIXEL_ELEMENTS: [&str; 5] = ["<bndbox", "<robndbox", "<box ", "<polygon", "<points"];
/// A NumPy file's shape lies within so many bytes.
const NPY_HEADER_BYTES: usize = 256;

/// What a field holds that fits this image only at its present size.
pub(super) fn measured_in_pixels(name: &str, data: &[u8], image: &Info) -> Option<String> {
    // Without its zeros, UTF-16 has these words as UTF-8 does.
    let folded = |data: &[u8]| {
        let bytes: Vec<u8> = data
            .iter()
            .filter(|&&byte| byte != 0)
            .map(u8::to_ascii_lowercase)
            .collect();
        String::from_utf8_lossy(&bytes).into_owned()
    };
    let word = match name.rsplit('.').next()? {
        "json" => {
            let text = folded(data);
            let members = text
                .split(':')
                .filter_map(|before| before.trim_end().strip_suffix('"')?.rsplit('"').next());
            members.map(String::from).find(|member| {
                let member = member.replace(['_', '-', ' '], "");
                PIXEL_MEMBERS.contains(&&*member)
                    || PIXEL_MEMBER_STARTS
                        .iter()
                        .any(|start| member.starts_with(start))
            })?
        }
        "xml" => {
            let text = folded(data);
            PIXEL_ELEMENTS
                .into_iter()
                .find(|element| text.contains(element))?
                .trim_matches(['<', ' '])
                .into()
        }
        "npy" => {
            let header = folded(&data[..data.len().min(NPY_HEADER_BYTES)]);
            let sides: Vec<u32> = header
                .split(['(', ',', ')'])
                .filter_map(|side| side.trim().parse().ok())
                .collect();
            let fits = sides
                .windows(2)
                .any(|two| two == [image.height, image.width]);
            return fits.then(|| "array of its size".into());
        }
        _ => return None,
    };
    Some(format!("boxes or polygons ({word})"))
}
