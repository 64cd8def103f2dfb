//! A sample's objects, also after it has been sent to another process.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use shardpack_objects::{Format, Image, Objects, Parser, Parsers};
use shardpack_runtime::{Error, ErrorExt, PerProcess, Result, lock};
use shardpack_storage::{Store, StoreExt};

use crate::catalog::Catalog;
use crate::message::{ObjectContext, ParserSource};
use crate::sample::{Origin, Sample};

/// The scans that this process has made for samples from other processes, by fingerprint.
static SCANNED: PerProcess<Mutex<BTreeMap<String, Arc<Parsers>>>> = PerProcess::new();

/// `parsers` stand in for those of the sample's dataset.
pub(crate) fn of(sample: &Sample, parsers: Option<&Parsers>) -> Result<Objects> {
    let (split, position) = match &sample.origin {
        Origin::Split(split, position) => (split, *position),
        Origin::Message(header) => return of_message(sample, &header.objects),
    };
    let parsers = match parsers {
        Some(parsers) => parsers,
        None => split.catalog.object_parsers()?,
    };
    let (index, within) = split.index(position);
    let parser = parsers.of_generation(split.generation(position));
    read(sample, parser, index.image(within)?.into())
}

/// What another process needs to read the sample's objects. Most samples are sent without anyone
/// asking for those, so this never scans the dataset, but leaves that to the receiver.
pub(crate) fn context(sample: &Sample) -> Result<ObjectContext> {
    let (split, position) = match &sample.origin {
        Origin::Split(split, position) => (split, *position),
        Origin::Message(header) => return Ok(header.objects.clone()),
    };
    let catalog = &split.catalog;
    let generation = split.generation(position);
    let fields = sample.parse()?;
    let may_have_objects = fields.iter().any(|it| Format::of_field(it.name).is_some());
    let source = match catalog.known_object_parsers() {
        Some(parsers) => {
            ParserSource::Parser(parsers.of_generation(generation).to_message().into())
        }
        None if may_have_objects => ParserSource::Dataset {
            // Unlike its location, this holds no secret.
            location: catalog.store().pinned_identity(),
            fingerprint: catalog.whole().manifest().fingerprint.clone(),
            generation,
        },
        None => ParserSource::None,
    };
    let (index, within) = split.index(position);
    let image = index.image(within)?.into();
    Ok(ObjectContext { image, source })
}

fn of_message(sample: &Sample, context: &ObjectContext) -> Result<Objects> {
    let image = context.image;
    match &context.source {
        ParserSource::None => read(sample, &Parser::default(), image),
        ParserSource::Parser(bytes) => match Parser::from_message(bytes) {
            Some(parser) => read(sample, &parser, image),
            None => Err(Error::data("these bytes are not a sample")),
        },
        ParserSource::Dataset {
            location,
            fingerprint,
            generation,
        } => {
            let remedy = "ask for the dataset's object_classes before its samples are pickled";
            let parsers = scan(location, fingerprint).map_err(|error| error.remedy(remedy))?;
            read(sample, parsers.of_generation(*generation), image)
        }
    }
}

fn scan(location: &str, fingerprint: &str) -> Result<Arc<Parsers>> {
    let scanned = SCANNED.get_or(Mutex::default);
    if let Some(parsers) = lock(scanned).get(fingerprint) {
        return Ok(Arc::clone(parsers));
    }
    let catalog = Catalog::open(Store::new(location)?)?;
    if catalog.manifest().fingerprint != fingerprint {
        let cause = "the dataset has changed since this sample was pickled";
        return Err(Error::data(cause).at(location));
    }
    let parsers = catalog.object_parsers()?;
    lock(scanned).insert(fingerprint.into(), Arc::clone(parsers));
    Ok(Arc::clone(parsers))
}

fn read(sample: &Sample, parser: &Parser, image: Image) -> Result<Objects> {
    parser.objects(&sample.parse()?, image).map_err(|problem| {
        let remedy = "`shardpack validate` lists all such annotations";
        sample.with_place(Error::data(problem)).remedy(remedy)
    })
}
