//! Carries one sample over: its images are treated, its label is made anew, and each field gets a name that we can store.

use std::borrow::Cow;

use shardpack_format::index::{Original, SourceFile};
use shardpack_format::{
    Field, LABEL_FIELD, LABELS_FIELD, content_hash, image_field, limits, names,
};
use shardpack_reader_core::{DatasetExt, Sample, SampleExt};
use shardpack_runtime::Result;
use shardpack_source::SkipKind;

use super::choose::Pick;
use super::plan::Conversion;
use crate::shard::images::{Fault, named_format};
use crate::shard::piece::{Item, Piece};

/// The fields for a table's row, in the order in which they are tried.
const JSON_FIELDS: [&str; 3] = ["json", "meta.json", "meta2.json"];

impl Conversion {
    /// Adds a sample to the piece, or says why it is bad.
    pub(super) fn add(
        &self,
        piece: &mut Piece,
        pick: Pick,
        key: &str,
        sample: &Sample,
    ) -> Result<Result<(), Fault>> {
        let (index, within, _) = self.chosen.dataset(pick).entry(pick.index)?;
        let (stored, mut sources, treatment) = (
            sample.all_fields()?,
            index.sources(within)?,
            &self.treatment,
        );
        let (main, is_labelled) = (
            image_field(stored.iter().map(|field| field.name)),
            index.label(within)?.is_some(),
        );
        let (mut named, mut image) = (
            Vec::<(Cow<'_, str>, Cow<'_, [u8]>)>::with_capacity(stored.len()),
            None,
        );
        let field_of =
            |source: &SourceFile| stored.iter().position(|field| field.name == source.field);
        let source_fields: Vec<Option<usize>> = sources.iter().map(field_of).collect();
        // The image goes first, as no other field may take its name.
        for at in main
            .into_iter()
            .chain((0..stored.len()).filter(|&at| Some(at) != main))
        {
            let Field { name, data } = &stored[at];
            let (mut new_name, mut new_data) = (Cow::Borrowed(*name), Cow::Borrowed(&**data));
            if *name == LABELS_FIELD && self.chosen.dataset(pick).catalog().manifest().multi_label
                || *name == LABEL_FIELD && (is_labelled || **data == *b"-1")
            {
                continue;
            } else if Some(at) == main || is_image(name) && self.options.max_side.is_some() {
                let treated = if Some(at) == main {
                    treatment.image(data)
                } else {
                    treatment.paired(data, None)
                };
                let mut treated = match treated {
                    Ok(treated) => treated,
                    Err((kind, reason)) => {
                        return Ok(Err((kind, format!("its field {name}: {reason}"))));
                    }
                };
                let extension = treated.info.format.extension();
                new_name = name.rsplit_once('.').map_or(extension.into(), |(stem, _)| {
                    format!("{stem}.{extension}").into()
                });
                new_data = std::mem::take(&mut treated.data);
                image = if Some(at) == main {
                    Some(treated)
                } else {
                    image
                };
            }
            new_name = match &*new_name {
                LABEL_FIELD => "cls.txt".into(),
                LABELS_FIELD => "own.labels.json".into(),
                name if !names::is_field_name(name) => names::field_name(name).into(),
                _ => new_name,
            };
            if Some(at) != main {
                let image_name = main
                    .map(|_| &*named[0].0)
                    .filter(|image| !image.contains('.'));
                new_name = free_name(new_name, |wish| {
                    named.iter().any(|(taken, _)| taken == wish)
                        || wish != *name && stored.iter().any(|field| field.name == wish)
                        || image_name.is_some_and(|image| {
                            wish < image && !wish.contains('.') && is_image(wish)
                        })
                });
            }
            for (source, _) in sources
                .iter_mut()
                .zip(&source_fields)
                .filter(|(_, field)| **field == Some(at))
            {
                source.field = new_name.to_string();
                if matches!(
                    (&new_data, &source.original),
                    (Cow::Owned(_), Original::Same)
                ) {
                    source.original = Original::Rewritten {
                        bytes: data.len() as u64,
                        hash: content_hash(data),
                    };
                }
            }
            named.push((new_name, new_data));
        }
        for made in self
            .chosen
            .relabelled
            .get(&pick)
            .into_iter()
            .flat_map(|(_, made)| made)
        {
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
        let fields: Vec<Field<'_>> = named
            .iter()
            .map(|(name, data)| Field::new(name, data))
            .collect();
        image
            .iter()
            .try_for_each(|image| image.check_annotations(&fields))
            .map_err(|error| sample.blame(error))?;
        image
            .iter()
            .for_each(|image| piece.contents.tally.add_image(key.as_bytes(), image));
        let item = Item {
            key,
            labels: &self.edition.style.named(&labels),
            fields,
            image: image.map(|image| image.info),
            sources: &sources,
        };
        Ok(piece
            .add(&self.edition.style, item)
            .map_err(|reason| (SkipKind::TooLarge, reason)))
    }
}

/// The wish, or if that is taken `x2.`, `x3.` and so on before it, since a name's end says what it holds.
fn free_name<'a>(wish: Cow<'a, str>, is_taken: impl Fn(&str) -> bool) -> Cow<'a, str> {
    if !is_taken(&wish) {
        return wish;
    }
    let end =
        wish[wish.len().saturating_sub(limits::FIELD_NAME_BYTES - 8)..].trim_start_matches('.');
    (2..1000)
        .map(|number| format!("x{number}.{end}"))
        .find(|name| !is_taken(name))
        .map_or(wish.clone(), Cow::Owned)
}

fn is_image(field: &str) -> bool {
    named_format(field).is_some()
}
