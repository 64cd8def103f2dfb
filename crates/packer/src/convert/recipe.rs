//! The shards of a conversion, and how each sample gets from its old one into its new one.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;

use shardpack_format::index::{Original, SourceFile};
use shardpack_format::{Field, LABEL_FIELD, LABELS_FIELD, content_hash, image_field, limits, names};
use shardpack_image::Format;
use shardpack_reader::Sample;
use shardpack_source::{Skip, SkipKind, Source};
use shardpack_storage::{ErrorKind, Progress, Result, Store, interrupt};

use super::choose::{Chosen, Pick};
use super::inputs;
use crate::Options;
use crate::build::{PIECE_BYTES, Recipe};
use crate::edition::Edition;
use crate::images::Treatment;
use crate::piece::{Item, Piece, Style};
use crate::plan::{PlannedShard, PlannedSplit, cut};

const NETWORK_PIECE_BYTES: u64 = 8 << 20;
/// The fields for a table's row, in the order in which they are tried.
const JSON_FIELDS: [&str; 3] = ["json", "meta.json", "meta2.json"];

pub(super) struct Conversion {
    options: Options,
    pub(super) edition: Edition,
    chosen: Chosen,
    /// The dataset's id for each of the source's classes.
    ids: Vec<u32>,
    stores: Vec<Store>,
    digest: u64,
    /// Those of all splits in stored order, each with what it takes there and as it is.
    samples: Vec<(Pick, [u32; 2])>,
    pub(super) splits: Vec<PlannedSplit>,
    pub(super) shards: Vec<PlannedShard>,
}

impl Conversion {
    pub(super) fn new(
        mut chosen: Chosen,
        found: &Source,
        mut edition: Edition,
        options: &Options,
        digest: u64,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let ids = edition.add_classes(&found.classes, found.numbered)?;
        let picks = std::mem::take(&mut chosen.splits);
        for (at, input) in (0..)
            .zip(&mut chosen.inputs)
            .filter(|(_, input)| input.dataset.catalog().shard_store().is_remote())
        {
            let order = picks
                .iter()
                .flat_map(|(_, picks)| picks)
                .filter(|pick| pick.input == at)
                .map(|pick| pick.index);
            if !order.is_sorted() {
                input.dataset = inputs::fetch(&input.dataset, progress)?;
            }
        }
        let stores =
            chosen.inputs.iter().map(|input| input.dataset.catalog().shard_store().clone()).collect();
        let mut conversion = Self {
            options: options.clone(),
            edition,
            chosen,
            ids,
            stores,
            digest,
            samples: Vec::new(),
            splits: Vec::new(),
            shards: Vec::new(),
        };
        for (name, picks) in picks {
            let (first, first_shard) = (conversion.samples.len(), conversion.shards.len());
            for pick in picks {
                conversion.samples.push((pick, conversion.measure(pick)?));
            }
            let sizes =
                conversion.samples.iter().map(|(_, [stored, _])| u64::from(*stored)).enumerate().skip(first);
            conversion.shards.extend(cut(&conversion.edition, &name, sizes, options.shard_size));
            conversion.splits.push(PlannedSplit { name, shards: first_shard..conversion.shards.len() });
        }
        Ok(conversion)
    }

    fn labels(&self, pick: Pick) -> Result<Vec<u32>> {
        let mut labels: Vec<u32> =
            self.chosen.labels(pick)?.into_iter().map(|label| self.ids[label as usize]).collect();
        labels.sort_unstable();
        labels.dedup();
        Ok(labels)
    }

    fn measure(&self, pick: Pick) -> Result<[u32; 2]> {
        let (index, within, _) = self.chosen.dataset(pick).entry(pick.index)?;
        let mut fields = index.fields(within)?;
        fields.retain(|(name, _)| ![LABEL_FIELD, LABELS_FIELD].contains(&name.as_str()));
        let (main, key_bytes) =
            (image_field(fields.iter().map(|(name, _)| name.as_str())), index.key(within)?.len());
        let stored = |(at, (name, bytes)): (usize, &(String, u32))| match is_image(name) {
            true => self.options.image_bytes(name.as_bytes(), (*bytes).into(), Some(at) == main),
            false => (*bytes).into(),
        };
        let made = self
            .chosen
            .relabelled
            .get(&pick)
            .into_iter()
            .flat_map(|(_, made)| made)
            .map(|made| made.parts.iter().map(|part| part.len() as u64).sum());
        let path_bytes = index.sources(within)?.first().map_or(key_bytes, |source| source.path.len());
        let stored = self.edition.style.extent_bytes(
            key_bytes + path_bytes,
            &self.labels(pick)?,
            fields.iter().enumerate().map(stored).chain(made),
        );
        Ok([stored, stored.max(fields.iter().map(|&(_, bytes)| u64::from(bytes)).sum())]
            .map(|bytes| bytes.try_into().unwrap_or(u32::MAX)))
    }

    /// Reads samples together, so that those that lie close come in one range. Damage is an error in its own place.
    fn read(&self, picks: &[(Pick, [u32; 2])]) -> Result<Vec<(usize, Result<Sample>)>> {
        let mut by_input: BTreeMap<u32, (Vec<usize>, Vec<usize>)> = BTreeMap::new();
        for (slot, (pick, _)) in picks.iter().enumerate() {
            by_input.entry(pick.input).or_default().extend([(slot, pick.index)]);
        }
        let mut samples = Vec::with_capacity(picks.len());
        for (input, (slots, indices)) in by_input {
            let reads = self.chosen.inputs[input as usize].dataset.reads(&indices)?;
            samples.extend(
                reads.into_iter().flat_map(|read| read.run()).map(|(at, sample)| (slots[at], sample)),
            );
        }
        samples.sort_unstable_by_key(|&(slot, _)| slot);
        Ok(samples)
    }

    fn add(
        &self,
        piece: &mut Piece,
        pick: Pick,
        key: &str,
        sample: &Sample,
    ) -> Result<Result<(), (SkipKind, String)>> {
        let (index, within, _) = self.chosen.dataset(pick).entry(pick.index)?;
        let (stored, mut sources, treatment) =
            (sample.all_fields()?, index.sources(within)?, Treatment::new(&self.options));
        let (main, is_labelled) =
            (image_field(stored.iter().map(|field| field.name)), index.label(within)?.is_some());
        let (mut named, mut image) =
            (Vec::<(Cow<'_, str>, Cow<'_, [u8]>)>::with_capacity(stored.len()), None);
        let field_of = |source: &SourceFile| stored.iter().position(|field| field.name == source.field);
        let source_fields: Vec<Option<usize>> = sources.iter().map(field_of).collect();
        // The image goes first, as no other field may take its name.
        for at in main.into_iter().chain((0..stored.len()).filter(|&at| Some(at) != main)) {
            let Field { name, data } = &stored[at];
            let (mut new_name, mut new_data) = (Cow::Borrowed(*name), Cow::Borrowed(&**data));
            if *name == LABELS_FIELD && self.chosen.dataset(pick).catalog().manifest().multi_label
                || *name == LABEL_FIELD && (is_labelled || **data == *b"-1")
            {
                continue;
            } else if Some(at) == main || is_image(name) && self.options.max_side.is_some() {
                let treated =
                    if Some(at) == main { treatment.image(data) } else { treatment.paired(data, None) };
                let mut treated = match treated {
                    Ok(treated) => treated,
                    Err((kind, reason)) => return Ok(Err((kind, format!("its field {name}: {reason}")))),
                };
                let extension = treated.info.format.extension();
                new_name = name
                    .rsplit_once('.')
                    .map_or(extension.into(), |(stem, _)| format!("{stem}.{extension}").into());
                new_data = std::mem::take(&mut treated.data);
                image = if Some(at) == main { Some(treated) } else { image };
            }
            new_name = match &*new_name {
                LABEL_FIELD => "cls.txt".into(),
                LABELS_FIELD => "own.labels.json".into(),
                name if !names::is_field_name(name) => names::field_name(name).into(),
                _ => new_name,
            };
            if Some(at) != main {
                let image_name = main.map(|_| &*named[0].0).filter(|image| !image.contains('.'));
                new_name = free_name(new_name, |wish| {
                    named.iter().any(|(taken, _)| taken == wish)
                        || wish != *name && stored.iter().any(|field| field.name == wish)
                        || image_name
                            .is_some_and(|image| wish < image && !wish.contains('.') && is_image(wish))
                });
            }
            for (source, _) in sources.iter_mut().zip(&source_fields).filter(|(_, field)| **field == Some(at))
            {
                source.field = new_name.to_string();
                if matches!((&new_data, &source.original), (Cow::Owned(_), Original::Same)) {
                    source.original =
                        Original::Rewritten { bytes: data.len() as u64, hash: content_hash(data) };
                }
            }
            named.push((new_name, new_data));
        }
        for made in self.chosen.relabelled.get(&pick).into_iter().flat_map(|(_, made)| made) {
            let name = JSON_FIELDS
                .into_iter()
                .find(|free| named.iter().all(|(name, _)| name != free))
                .unwrap_or(made.name);
            named.push((name.into(), made.parts.concat().into()));
        }
        let labels = self.labels(pick)?;
        // A `.cls` file is kept as it was, if it is no longer what the field says.
        for source in sources
            .iter_mut()
            .filter(|source| source.field == LABEL_FIELD && source.original == Original::Same)
        {
            let was = stored
                .iter()
                .find(|field| field.name == LABEL_FIELD)
                .filter(|was| self.edition.style.label_field(&labels).as_ref() != Some(was));
            source.original = was.map_or(Original::Same, |was| Original::Kept(was.data.to_vec()));
        }
        let fields: Vec<Field<'_>> = named.iter().map(|(name, data)| Field::new(name, data)).collect();
        image
            .iter()
            .try_for_each(|image| image.check_annotations(&fields))
            .map_err(|error| sample.blame(error))?;
        image.iter().for_each(|image| piece.contents.tally.add_image(key.as_bytes(), image));
        let item = Item {
            key,
            labels: &self.edition.style.named(&labels),
            fields,
            image: image.map(|image| image.info),
            sources: &sources,
        };
        Ok(piece.add(&self.edition.style, item).map_err(|reason| (SkipKind::TooLarge, reason)))
    }
}

/// The wish, or if that is taken `x2.`, `x3.` and so on before it, since a name's end says what it holds.
fn free_name<'a>(wish: Cow<'a, str>, is_taken: impl Fn(&str) -> bool) -> Cow<'a, str> {
    if !is_taken(&wish) {
        return wish;
    }
    let end = wish[wish.len().saturating_sub(limits::FIELD_NAME_BYTES - 8)..].trim_start_matches('.');
    (2..1000)
        .map(|number| format!("x{number}.{end}"))
        .find(|name| !is_taken(name))
        .map_or(wish.clone(), Cow::Owned)
}

fn is_image(field: &str) -> bool {
    field.rsplit('.').next().and_then(Format::from_extension).is_some()
}

impl Recipe for Conversion {
    fn options(&self) -> &Options {
        &self.options
    }

    fn style(&self) -> &Style {
        &self.edition.style
    }

    fn stores(&self) -> &[Store] {
        &self.stores
    }

    fn piece_bytes(&self) -> u64 {
        if self.stores.iter().any(Store::is_remote) { NETWORK_PIECE_BYTES } else { PIECE_BYTES }
    }

    fn sizes(&self, sample: usize) -> [u64; 2] {
        self.samples[sample].1.map(u64::from)
    }

    fn encode(&self, samples: Range<usize>, expected_bytes: u64) -> Result<Piece> {
        let (mut piece, picks) = (
            Piece { bytes: Vec::with_capacity(expected_bytes as usize), ..Piece::default() },
            &self.samples[samples],
        );
        for ((_, sample), &(pick, _)) in self.read(picks)?.into_iter().zip(picks) {
            interrupt::check()?;
            let key = self.chosen.dataset(pick).key(pick.index)?;
            let added = match sample {
                Err(error) if error.kind() == ErrorKind::Data => {
                    Err((SkipKind::Unreadable, error.to_string()))
                }
                sample => self.add(&mut piece, pick, &key, &sample?)?,
            };
            piece
                .contents
                .bad
                .extend(added.err().map(|(kind, reason)| Skip::new(key.as_bytes(), kind, reason)));
        }
        Ok(piece)
    }

    fn digest(&self, shard: &PlannedShard) -> String {
        format!("{:016x} {:?}", self.digest, shard.samples)
    }
}
