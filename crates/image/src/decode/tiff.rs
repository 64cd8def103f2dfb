//! A format that is probed but not decoded.

pub(super) fn decode(_: &[u8], _: &crate::Info) -> super::raster::Decoded {
    Err("this format has no decoder".into())
}
