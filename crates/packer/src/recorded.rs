//! The options as a manifest records them, and back.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use shardpack_format::Compression;
use shardpack_source::OptionsExt;

use crate::shard::piece::Style;
use crate::{Check, Options};

impl Options {
    /// The options that shape the output, as the manifest records them. Those that were not given
    /// are left out, so that a new option does not change what an old command writes.
    pub(crate) fn recorded(&self, style: &Style) -> Map<String, Value> {
        let output = json!({
            "format": style.format,
            "shard_size": self.shard_size,
            "zstd": style.compression == Compression::Zstd,
            "seed": self.seed,
            "no_shuffle": self.no_shuffle,
            "max_side": self.max_side,
            "image_format": self.image_format,
            "quality": self.quality,
            "tile_jpeg": self.tile_jpeg,
        });
        let members = [output, self.source.recorded()]
            .into_iter()
            .filter_map(|value| value.as_object().cloned());
        let is_given = |value: &Value| {
            !value.is_null()
                && value != false
                && value.as_array().is_none_or(|items| !items.is_empty())
        };
        let mut recorded: Map<_, _> = members
            .flatten()
            .filter(|(_, value)| is_given(value))
            .collect();
        recorded.sort_keys();
        recorded
    }

    /// These options, with the seed and the treatment of images that a manifest has recorded.
    pub(crate) fn as_recorded(&self, recorded: &Map<String, Value>) -> Self {
        fn get<T: for<'a> Deserialize<'a>>(recorded: &Map<String, Value>, name: &str) -> Option<T> {
            T::deserialize(recorded.get(name)?).ok()
        }
        Self {
            seed: get(recorded, "seed").unwrap_or(0),
            max_side: get(recorded, "max_side"),
            image_format: get(recorded, "image_format"),
            quality: get(recorded, "quality"),
            tile_jpeg: get(recorded, "tile_jpeg").unwrap_or(false),
            check: Check::Header,
            skip_bad: true,
            ..self.clone()
        }
    }
}
