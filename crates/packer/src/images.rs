//! Checks a sample's images, and rewrites them together so that they stay aligned.

use std::borrow::Cow;

use shardpack_format::Field;
use shardpack_image::{Format, Info, Rewrite, Tiling, probe, tile_jpeg};
use shardpack_source::SkipKind;
use shardpack_storage::{Error, Result, on_a_core};

use crate::{Check, Options};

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

#[derive(Clone, Copy)]
pub(crate) struct Treatment {
    check: Check,
    pub(crate) rewrite: Rewrite,
    tiles: bool,
}

/// An image as it is to be stored.
pub(crate) struct Treated<'a> {
    pub(crate) data: Cow<'a, [u8]>,
    pub(crate) info: Info,
    pub(crate) before: Info,
    /// Whether it decodes, but not cleanly.
    pub(crate) is_irregular: bool,
    /// Whether it is a JPEG that should have been tiled, and could not be.
    pub(crate) is_untiled: bool,
}

/// Why a file is bad.
pub(crate) type Fault = (SkipKind, String);

impl Treatment {
    pub(crate) fn new(options: &Options) -> Self {
        let rewrite = Rewrite {
            max_side: options.max_side,
            format: options.image_format.map(Into::into),
            quality: options.quality,
        };
        Self { check: options.check, rewrite, tiles: options.tile_jpeg }
    }

    /// A sample's main image.
    pub(crate) fn image<'a>(&self, data: &'a [u8]) -> Result<Treated<'a>, Fault> {
        let mut treated = self.treat(data, |info| self.rewrite.image(data, info))?;
        if self.tiles && treated.info.format == Format::Jpeg {
            match on_a_core(|| tile_jpeg(&treated.data, &treated.info)) {
                Tiling::Done(tiled) => treated.data = tiled.into(),
                Tiling::Needless => {}
                Tiling::Impossible => treated.is_untiled = true,
            }
        }
        Ok(treated)
    }

    /// A further image, which must be as large as the one that it lies `upon`, as stored or upright.
    pub(crate) fn paired<'a>(&self, data: &'a [u8], upon: Option<&Info>) -> Result<Treated<'a>, Fault> {
        let treated = self.treat(data, |info| self.rewrite.paired(data, info))?;
        let size = [treated.before.width, treated.before.height];
        match upon.filter(|image| {
            size != [image.width, image.height]
                && (image.orientation < 5 || size != [image.height, image.width])
        }) {
            Some(image) => Err((
                SkipKind::BadPair,
                format!("it is {}x{}, but its image is {}x{}", size[0], size[1], image.width, image.height),
            )),
            None => Ok(treated),
        }
    }

    fn treat<'a>(
        &self,
        data: &'a [u8],
        rewrite: impl FnOnce(&Info) -> Result<Option<Vec<u8>>, shardpack_image::Error>,
    ) -> Result<Treated<'a>, Fault> {
        let treat = || {
            let before = probe(data)?;
            let is_irregular = self.check == Check::Full && shardpack_image::check(data)?.is_some();
            let (info, data) = match rewrite(&before)? {
                Some(rewritten) => (probe(&rewritten)?, rewritten.into()),
                None => (before, data.into()),
            };
            Ok(Treated { data, info, before, is_irregular, is_untiled: false })
        };
        let may_decode = self.check == Check::Full || self.rewrite != Rewrite::default();
        let treated = if may_decode { on_a_core(treat) } else { treat() };
        treated.map_err(|error: shardpack_image::Error| (SkipKind::BadImage, error.to_string()))
    }
}

impl Treated<'_> {
    /// Fails if the image has shrunk from under boxes or outlines in these fields.
    pub(crate) fn check_annotations(&self, fields: &[Field<'_>]) -> Result<()> {
        if (self.info.width, self.info.height) == (self.before.width, self.before.height) {
            return Ok(());
        }
        for Field { name, data } in fields {
            if let Some(what) = measured_in_pixels(name, data, &self.before) {
                let cause = format!("--max-side would shrink it, but not the {what} in its field {name}");
                return Err(Error::usage(cause).remedy(
                    "leave out --max-side and resize while loading, where batch.crops says how to move them",
                ));
            }
        }
        Ok(())
    }
}

/// What a field holds that fits this image only at its present size.
fn measured_in_pixels(name: &str, data: &[u8], image: &Info) -> Option<String> {
    // Without its zeros, UTF-16 has these words as UTF-8 does.
    let folded = |data: &[u8]| {
        let bytes: Vec<u8> = data.iter().filter(|&&byte| byte != 0).map(u8::to_ascii_lowercase).collect();
        String::from_utf8_lossy(&bytes).into_owned()
    };
    let word = match name.rsplit('.').next()? {
        "json" => {
            let text = folded(data);
            let members =
                text.split(':').filter_map(|before| before.trim_end().strip_suffix('"')?.rsplit('"').next());
            members.map(String::from).find(|member| {
                let member = member.replace(['_', '-', ' '], "");
                PIXEL_MEMBERS.contains(&&*member)
                    || PIXEL_MEMBER_STARTS.iter().any(|start| member.starts_with(start))
            })?
        }
        "xml" => {
            let text = folded(data);
            PIXEL_ELEMENTS.into_iter().find(|element| text.contains(element))?.trim_matches(['<', ' ']).into()
        }
        "npy" => {
            let header = folded(&data[..data.len().min(NPY_HEADER_BYTES)]);
            let sides: Vec<u32> =
                header.split(['(', ',', ')']).filter_map(|side| side.trim().parse().ok()).collect();
            let fits = sides.windows(2).any(|two| two == [image.height, image.width]);
            return fits.then(|| "array of its size".into());
        }
        _ => return None,
    };
    Some(format!("boxes or polygons ({word})"))
}
