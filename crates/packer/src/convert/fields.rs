//! Carries one sample over: its images are processed, its label is made anew, and each field gets a
//! name that we can store.

use std::borrow::Cow;

use shardpack_format::index::{Original, SourceFile};
use shardpack_format::{
    Field, LABEL_FIELD, LABELS_FIELD, MAIN_IMAGE_STEM, content_hash, image_field, limits, names,
};
use shardpack_reader_core::{DatasetExt, Sample, SampleExt};
use shardpack_runtime::Result;
use shardpack_source::SkipKind;

use super::plan::ConversionPlan;
use crate::key_list::Pick;
use crate::shard::images::{ProcessedImage, Rejection, named_format};
use crate::shard::origin::keep_label_file;
use crate::shard::piece::{Item, Piece, image_row};

/// The fields for a table's row, in the order in which they are tried.
const JSON_FIELDS: [&str; 3] = ["json", "meta.json", "meta2.json"];

/// A field as it is to be stored.
struct NewField<'a> {
    name: Cow<'a, str>,
    data: Cow<'a, [u8]>,
    /// The field of the old sample that it comes from.
    old: Option<&'a Field<'a>>,
}

/// A sample's fields on their way from one shard to another.
struct Fields<'a> {
    old: &'a [Field<'a>],
    new: Vec<NewField<'a>>,
    /// The main image, whose field is the first of the new ones.
    image: Option<ProcessedImage<'a>>,
}

/// Adds a sample to the piece, or says why it is bad.
pub(super) fn add(
    plan: &ConversionPlan,
    piece: &mut Piece,
    pick: Pick,
    key: &str,
    sample: &Sample,
) -> Result<Result<(), Rejection>> {
    let dataset = plan.chosen.dataset(pick);
    let (index, position, _) = dataset.entry(pick.index)?;
    let old = sample.all_fields()?;
    let mut sources = index.sources(position)?;
    let is_labelled = index.label(position)?.is_some();
    let holds_labels = |field: &Field<'_>| match field.name {
        LABELS_FIELD => dataset.catalog().manifest().multi_label,
        LABEL_FIELD => is_labelled || *field.data == *b"-1",
        _ => false,
    };
    let mut carried = match Fields::carry_over(plan, &old, holds_labels) {
        Ok(carried) => carried,
        Err(rejection) => return Ok(Err(rejection)),
    };
    for made in plan.chosen.made_fields(pick) {
        carried.add_row(made.name, made.parts.concat());
    }
    let rescaled = carried.rescale_annotations();
    if let Err(rejection) = rescaled.map_err(|error| sample.add_context(error))? {
        return Ok(Err(rejection));
    }
    let schema = &plan.draft.schema;
    let labels = plan.labels(pick)?;
    for source in &mut sources {
        carried.update_source(source);
        keep_label_file(source, &old, schema, &labels);
    }

    let new = carried.new.iter();
    let fields: Vec<_> = new.map(|new| Field::new(&new.name, &new.data)).collect();
    if let Some(image) = &carried.image {
        piece.contents.stats.add_image(key.as_bytes(), image);
    }
    let image = carried.image.as_ref();
    // The bytes have passed the checksum of the index that has their hash.
    let old_hash = index.hashes(position)?.image();
    let item = Item {
        key,
        labels: &schema.named(&labels),
        fields,
        image: image.map(|image| image_row(image.info)),
        image_hash: (carried.has_same_image() && old_hash != 0).then_some(old_hash),
        sources: &sources,
        entry_points: image.map_or(&[], |image| &image.entry_points),
    };
    let added = piece.add(schema, item);
    Ok(added.map_err(|reason| Rejection::new(SkipKind::TooLarge, reason)))
}

impl<'a> Fields<'a> {
    /// Takes all but the field that holds the labels.
    fn carry_over(
        plan: &ConversionPlan,
        old: &'a [Field<'a>],
        holds_labels: impl Fn(&Field<'_>) -> bool,
    ) -> Result<Self, Rejection> {
        let mut fields = Self {
            old,
            new: Vec::with_capacity(old.len()),
            image: None,
        };
        // The image goes first, as no other field may take its name.
        let main = image_field(old.iter().map(|field| field.name));
        if let Some(at) = main {
            let field = &old[at];
            let mut image = in_field(field, plan.images.image(&field.data))?;
            fields.new.push(NewField::of_image(field, &mut image));
            fields.image = Some(image);
        }
        for (at, field) in old.iter().enumerate() {
            if Some(at) == main || holds_labels(field) {
                continue;
            }
            let mut new = if is_image(field.name) && plan.options.max_side.is_some() {
                let mut image = in_field(field, plan.images.paired(&field.data, None))?;
                NewField::of_image(field, &mut image)
            } else {
                NewField::of(field)
            };
            new.name = free_name(new.name, |name| fields.is_taken(name, field));
            fields.new.push(new);
        }
        Ok(fields)
    }

    /// Whether the image has its old bytes, under a name that no other field can outrank.
    fn has_same_image(&self) -> bool {
        let (Some(image), Some(field)) = (&self.image, self.new.first()) else {
            return false;
        };
        let is_sure_main = image.info.format.is_native() && !field.name.contains('.');
        is_sure_main && matches!(field.data, Cow::Borrowed(_))
    }

    fn has(&self, name: &str) -> bool {
        self.new.iter().any(|field| field.name == name)
    }

    /// Whether an old field cannot have this name.
    fn is_taken(&self, name: &str, field: &Field<'_>) -> bool {
        let is_anothers = name != field.name && self.old.iter().any(|other| other.name == name);
        self.has(name) || is_anothers || self.would_pass_for_image(name)
    }

    /// Whether readers would take a field of this name for the main image, as it sorts before that.
    fn would_pass_for_image(&self, name: &str) -> bool {
        if self.image.is_none() {
            return false;
        }
        let image_name = &*self.new[0].name;
        let are_bare = !name.contains('.') && !image_name.contains('.');
        are_bare && name < image_name && is_image(name)
    }

    fn add_row(&mut self, fallback_name: &'static str, json: Vec<u8>) {
        let free = JSON_FIELDS.into_iter().find(|name| !self.has(name));
        self.new.push(NewField {
            name: free.unwrap_or(fallback_name).into(),
            data: json.into(),
            old: None,
        });
    }

    /// Fails as [`ProcessedImage::rescale`] does.
    fn rescale_annotations(&mut self) -> Result<Result<(), Rejection>> {
        let Some(image) = &self.image else {
            return Ok(Ok(()));
        };
        for new in &mut self.new {
            match image.rescale(&Field::new(&new.name, &new.data))? {
                Ok(Some(rescaled)) => new.data = rescaled.into(),
                Ok(None) => {}
                Err(rejection) => return Ok(Err(rejection)),
            }
        }
        Ok(Ok(()))
    }

    /// Makes the record of a source file follow what has become of its field.
    fn update_source(&self, source: &mut SourceFile) {
        for new in &self.new {
            if let Some(old) = new.old
                && old.name == source.field
            {
                source.field = new.name.to_string();
                if matches!(new.data, Cow::Owned(_)) && source.original == Original::Same {
                    source.original = Original::Rewritten {
                        bytes: old.data.len() as u64,
                        hash: content_hash(&old.data),
                    };
                }
                return;
            }
        }
    }
}

impl<'a> NewField<'a> {
    fn of(old: &'a Field<'a>) -> Self {
        Self {
            name: storable_name(old.name.into()),
            data: Cow::Borrowed(&old.data),
            old: Some(old),
        }
    }

    /// Takes the bytes out of the image. The name ends as their format does.
    fn of_image(old: &'a Field<'a>, image: &mut ProcessedImage<'a>) -> Self {
        let extension = image.info.format.extension();
        let name = match old.name.rsplit_once('.') {
            Some((MAIN_IMAGE_STEM, _)) if image.info.format.is_native() => extension.into(),
            Some((stem, _)) => format!("{stem}.{extension}").into(),
            None => extension.into(),
        };
        Self {
            name: storable_name(name),
            data: std::mem::take(&mut image.data),
            old: Some(old),
        }
    }
}

/// Says in which field a bad image is.
fn in_field<T>(field: &Field<'_>, result: Result<T, Rejection>) -> Result<T, Rejection> {
    result.map_err(|Rejection { kind, reason }| {
        Rejection::new(kind, format!("its field {}: {reason}", field.name))
    })
}

fn storable_name(name: Cow<'_, str>) -> Cow<'_, str> {
    match &*name {
        LABEL_FIELD => "cls.txt".into(),
        LABELS_FIELD => "own.labels.json".into(),
        other if !names::is_field_name(other) => names::field_name(other).into(),
        _ => name,
    }
}

/// The name, or if that is taken `x2.`, `x3.` and so on before it, since a name's end says what it
/// holds.
fn free_name<'a>(name: Cow<'a, str>, is_taken: impl Fn(&str) -> bool) -> Cow<'a, str> {
    if !is_taken(&name) {
        return name;
    }
    let excess_bytes = name.len().saturating_sub(limits::FIELD_NAME_BYTES - 8);
    let end = name[excess_bytes..].trim_start_matches('.');
    for number in 2..1000 {
        let numbered = format!("x{number}.{end}");
        if !is_taken(&numbered) {
            return numbered.into();
        }
    }
    name
}

/// A plain `avif` beside the image is another copy of it, which is carried over as it is.
fn is_image(field: &str) -> bool {
    named_format(field).is_some_and(|format| format.is_native() || field.contains('.'))
}
