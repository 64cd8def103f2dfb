//! Makes the lost or damaged indexes of one of our datasets again, from its shards.
//!
//! Only the index had the source's paths. Where the likely ones give the hash that the manifest has, the
//! dataset is as it was. Otherwise it gets an index without them, and so a new fingerprint.

use shardpack_foreign::{Extent, walk};
use shardpack_format::foreign::{self, Feature};
use shardpack_format::index::{Builder, Entry, Hashes, Layout, Original, Row, SourceFile};
use shardpack_format::manifest::{Generation, Segment, Shard};
use shardpack_format::{
    Field, LABEL_FIELD, LABELS_FIELD, ShardFormat, ShardFormatExt, image_field, names, own_key,
};
use shardpack_runtime::limits::cores;
use shardpack_runtime::{Error, ErrorExt, Progress, Result, Unit, parallel_map};
use shardpack_source::new_warning;
use shardpack_storage::{Store, StoreExt};

use super::indexed::Indexed;
use crate::destination::claim::Job;
use crate::destination::output::has_content;
use crate::destination::{Destination, NewFile, Outcome};
use crate::edition::{describe_index, write_index};
use crate::shard::piece::image_row;

/// The index with source paths as the keys have them, with those below the split's folder, and with none.
type Guesses = [Builder; 3];

pub(super) fn rebuild(
    destination: &Destination,
    job: Job,
    progress: &dyn Progress,
) -> Result<Indexed> {
    let (mut manifest, store) = (destination.manifest.clone(), destination.store.clone());
    let (mut indexes, mut warnings) = (Vec::new(), Vec::new());
    let mut next_number = destination.next_generation();
    let mut generations = Vec::new();
    for (split, segment) in manifest.splits.iter_mut().flat_map(|(name, split)| {
        split
            .segments
            .iter_mut()
            .map(move |segment| (name, segment))
    }) {
        if has_content(
            &store,
            &segment.index.path,
            segment.index.bytes,
            &segment.index.blake3,
        )? {
            continue;
        }
        let [as_keys, below_split, without] =
            guess(&store, split, segment, progress)?.map(Builder::finish);
        let is_right = |layout: &Layout| {
            describe_index(&segment.index.path, layout).is_ok_and(|record| record == segment.index)
        };
        let right = [below_split, as_keys].into_iter().find(is_right);
        let is_restored = right.is_some() || is_right(&without);
        if !is_restored {
            let number = next_number;
            next_number += 1;
            segment.index = describe_index(&names::index(split, number), &without)?;
            generations.push(Generation {
                number,
                options: serde_json::json!({"index": true})
                    .as_object()
                    .cloned()
                    .unwrap_or_default(),
                ..Generation::default()
            });
            let message = format!(
                "the new index of {split} lacks the source's paths, and has very long keys only in short; `pack --repair` would have restored both"
            );
            warnings.push(new_warning("no-source-paths", message));
        }
        let file = NewFile {
            is_fixed: is_restored,
            ..NewFile::new(&segment.index.path, &segment.index.blake3)
        };
        indexes.push((file, right.unwrap_or(without)));
    }
    let written: Vec<String> = indexes.iter().map(|(file, _)| file.path.clone()).collect();
    if written.is_empty() {
        return destination
            .keep()
            .map(|()| Indexed::new(&manifest, &store, written, warnings));
    }
    let run = destination.claim(Some(job), &written)?;
    let files = indexes
        .into_iter()
        .map(|(file, layout)| write_index(&run, file, &layout));
    let files = run.end_if_failed(files.collect())?;
    let unchanged = destination.catalog().filter(|_| generations.is_empty());
    let sealed = unchanged.map(|catalog| catalog.manifest_bytes().to_vec());
    manifest.generations.extend(generations);
    let manifest = destination.commit(
        &run,
        Outcome {
            manifest,
            sealed,
            files,
        },
    )?;
    Ok(Indexed::new(&manifest, &store, written, warnings))
}

fn guess(
    store: &Store,
    split: &str,
    segment: &Segment,
    progress: &dyn Progress,
) -> Result<Guesses> {
    progress.begin(
        "indexing",
        Unit::Bytes(segment.shards.iter().map(|shard| shard.bytes).sum()),
    );
    let parts = parallel_map(&segment.shards, cores(), |shard| {
        let damaged = |cause: &str| {
            Error::data(cause)
                .at(store.describe(&shard.path))
                .remedy("restore it from a good copy, or run `pack --repair`")
        };
        if !shard.owned {
            return Err(Error::usage("the dataset has both our shards and others'")
                .at(store.to_string())
                .remedy("remove its manifest and indexes, and run this again"));
        } else if store.size(&shard.path)? != Some(shard.bytes) {
            return Err(damaged("it is missing or cut"));
        }
        let mut guesses = Guesses::default();
        let visit = |extent: Extent<'_>| {
            add(&mut guesses, split, shard, &extent).ok_or_else(|| {
                damaged(&format!(
                    "at offset {}: a sample is malformed",
                    extent.offset
                ))
            })
        };
        let walked = walk(
            store,
            (&shard.path, shard.bytes),
            (shard.format, shard.compression),
            progress,
            visit,
        )?;
        if walked.blake3 == shard.blake3 {
            Ok(guesses)
        } else {
            Err(damaged("it does not have the hash that the manifest has"))
        }
    })?;
    let mut whole = Guesses::default();
    parts.into_iter().for_each(|part| {
        whole
            .iter_mut()
            .zip(part)
            .for_each(|(whole, part)| whole.append(part, 0))
    });
    Ok(whole)
}

fn add(guesses: &mut Guesses, split: &str, shard: &Shard, extent: &Extent<'_>) -> Option<()> {
    let plain = shard.compression.decompress(extent.bytes).ok()?;
    let plain = plain.as_deref().unwrap_or(extent.bytes);
    let fields = shard.format.fields(plain).ok()?;
    let key = if shard.format == ShardFormat::Tar {
        let stem = str::from_utf8(plain.split(|&byte| byte == b'.').next()?).ok()?;
        own_key(stem, plain).unwrap_or_else(|| stem.into())
    } else {
        let Feature::Bytes(key) = foreign::features(plain).ok()?.remove("key")? else {
            return None;
        };
        str::from_utf8(key.first()?).ok()?.into()
    };
    let (label_fields, mut others): (Vec<&Field<'_>>, Vec<_>) = fields
        .iter()
        .partition(|field| [LABEL_FIELD, LABELS_FIELD].contains(&field.name));
    let labels = match label_fields.first() {
        Some(Field {
            name: LABEL_FIELD,
            data,
        }) => vec![serde_json::from_slice(data).ok()?],
        Some(list) => serde_json::from_slice(&list.data).ok()?,
        None => Vec::new(),
    };
    let image = image_field(others.iter().map(|field| field.name)).and_then(|at| {
        others[..=at].rotate_right(1);
        shardpack_codec::probe(&others[0].data).ok()
    });
    let (row, hashes, image) = (
        Row::new(extent.offset, extent.bytes),
        Hashes::of(&fields),
        image.map(image_row).unwrap_or_default(),
    );
    for (guess, folder) in
        guesses
            .iter_mut()
            .zip([Some(String::new()), Some(format!("{split}/")), None])
    {
        let source = |field: &&Field<'_>| {
            Some(SourceFile {
                field: field.name.into(),
                path: format!("{}{key}.{}", folder.as_ref()?, field.name).into(),
                original: Original::Same,
            })
        };
        let sources: Vec<SourceFile> = others.iter().filter_map(source).collect();
        guess.push(&Entry {
            row,
            key: &key,
            labels: &labels,
            fields: &fields,
            image,
            hashes,
            sources: &sources,
        });
    }
    Some(())
}
