//! The options as a manifest records them, and back.

use serde::Deserialize;
use serde_json::{Map, Value, json};
use shardpack_format::Compression;
use shardpack_source::OptionsExt;

use crate::options::{Check, Options};
use crate::shard::piece::Schema;

impl Options {
    /// The options that shape the output, as the manifest records them. Those that were not given
    /// are left out, so that a new option does not change what an old command writes.
    pub(crate) fn recorded(&self, schema: &Schema) -> Map<String, Value> {
        let output = json!({
            "format": schema.format,
            "shard_size": self.shard_size,
            "zstd": schema.compression == Compression::Zstd,
            "seed": self.seed,
            "no_shuffle": self.no_shuffle,
            "max_side": self.max_side,
            "image_format": self.image_format,
            "quality": self.quality,
            "tile_jpeg": self.tile_jpeg,
            "entry_points": schema.entry_points,
        });
        let mut recorded = Map::new();
        for options in [output, self.source.recorded()] {
            if let Value::Object(members) = options {
                recorded.extend(members.into_iter().filter(|(_, value)| is_given(value)));
            }
        }
        recorded.sort_keys();
        recorded
    }

    /// These options, with the seed and the options for images that a manifest has recorded.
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

fn is_given(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty(),
        _ => true,
    }
}
