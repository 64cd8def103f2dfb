//! The image formats, and their names and extensions.

use std::fmt;

/// A format that [`probe`](crate::probe) reads. It displays as its usual name, such as `JPEG`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Format {
    /// JPEG, whether JFIF, EXIF or bare.
    Jpeg,
    /// PNG, animated or not.
    Png,
    /// WebP: lossy, lossless or animated.
    Webp,
    /// Windows or OS/2 bitmap.
    Bmp,
    /// TIFF or BigTIFF.
    Tiff,
    /// GIF.
    Gif,
    /// Netpbm bitmap, binary or plain.
    Pbm,
    /// Netpbm greymap, binary or plain.
    Pgm,
    /// Netpbm pixmap, binary or plain.
    Ppm,
    /// AVIF. Only the fallback decodes this and the formats that follow.
    Avif,
    /// HEIC, or another kind of HEIF.
    Heic,
    /// JPEG 2000, in boxes or as a bare codestream.
    Jpeg2000,
    /// JPEG XL, likewise.
    JpegXl,
}

const EXTENSIONS: [(&str, Format); 22] = [
    ("jpg", Format::Jpeg),
    ("jpeg", Format::Jpeg),
    ("png", Format::Png),
    ("webp", Format::Webp),
    ("bmp", Format::Bmp),
    ("tiff", Format::Tiff),
    ("tif", Format::Tiff),
    ("gif", Format::Gif),
    ("pbm", Format::Pbm),
    ("pgm", Format::Pgm),
    ("ppm", Format::Ppm),
    ("jpe", Format::Jpeg),
    ("jfif", Format::Jpeg),
    ("avif", Format::Avif),
    ("heic", Format::Heic),
    ("heif", Format::Heic),
    ("jp2", Format::Jpeg2000),
    ("j2k", Format::Jpeg2000),
    ("j2c", Format::Jpeg2000),
    ("jpf", Format::Jpeg2000),
    ("jpx", Format::Jpeg2000),
    ("jxl", Format::JpegXl),
];

impl Format {
    /// The usual extension, in lower case and without a dot.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Jpeg => "jpg",
            Self::Png => "png",
            Self::Webp => "webp",
            Self::Bmp => "bmp",
            Self::Tiff => "tiff",
            Self::Gif => "gif",
            Self::Pbm => "pbm",
            Self::Pgm => "pgm",
            Self::Ppm => "ppm",
            Self::Avif => "avif",
            Self::Heic => "heic",
            Self::Jpeg2000 => "jp2",
            Self::JpegXl => "jxl",
        }
    }

    /// Whether this crate has a decoder for it.
    pub fn is_native(self) -> bool {
        !matches!(
            self,
            Self::Avif | Self::Heic | Self::Jpeg2000 | Self::JpegXl
        )
    }

    /// The format that an extension (in any case, without a dot) stands for.
    ///
    /// `pnm` gives `None`, since it stands for any of three formats.
    pub fn from_extension(extension: &str) -> Option<Self> {
        EXTENSIONS
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(extension))
            .map(|&(_, format)| format)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::Jpeg => "JPEG",
            Self::Png => "PNG",
            Self::Webp => "WebP",
            Self::Bmp => "BMP",
            Self::Tiff => "TIFF",
            Self::Gif => "GIF",
            Self::Pbm => "PBM",
            Self::Pgm => "PGM",
            Self::Ppm => "PPM",
            Self::Avif => "AVIF",
            Self::Heic => "HEIC",
            Self::Jpeg2000 => "JPEG 2000",
            Self::JpegXl => "JPEG XL",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_format_is_found_from_its_own_extension() {
        for (_, format) in EXTENSIONS {
            assert_eq!(Format::from_extension(format.extension()), Some(format));
        }
    }

    #[test]
    fn other_spellings_are_found_in_any_case() {
        for spelling in ["JPEG", "Jpe", "jfif"] {
            assert_eq!(Format::from_extension(spelling), Some(Format::Jpeg));
        }
        assert_eq!(Format::from_extension("TIF"), Some(Format::Tiff));
    }

    #[test]
    fn ambiguous_and_foreign_extensions_name_no_format() {
        for extension in ["pnm", "txt", ".jpg", ""] {
            assert_eq!(Format::from_extension(extension), None);
        }
    }
}
