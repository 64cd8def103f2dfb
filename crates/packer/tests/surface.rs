//! Every promised item of the crate, with its exact type. This fails to compile when one goes or changes.
//!
//! It names no other crate of ours, so it also shows that a user needs only this one.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::path::PathBuf;
use std::str::FromStr;

use serde::Serialize;
use shardpack_packer::{
    ChangedSample, Changes, Check, Content, ConvertOptions, Copied, CopyOptions, EditOptions,
    Edited, Error, ErrorKind, Example, ImageFormat, IndexOptions, Indexed, Label, Options, Packed,
    Part, Pixels, Progress, Report, Result, ShardFormat, Skipped, SourceOptions, SplitSummary,
    StorageOptions, Store, Summary, Unit, Warning, Writer, WriterOptions, convert, copy, copy_with,
    edit, index, pack, pack_stores,
};

macro_rules! fields {
    ($owner:ty { $($name:ident: $kind:ty),* $(,)? }) => {
        $(const _: fn($owner) -> $kind = |value| value.$name;)*
    };
}

macro_rules! implements {
    ([$($kind:ty),*]: $($bounds:tt)*) => {
        const _: () = {
            const fn check<T: $($bounds)*>() {}
            $(check::<$kind>();)*
        };
    };
}

type Text = &'static str;
type Fields = Vec<(String, Content)>;

const _: fn(Text, PathBuf, &Options) -> Result<Report> = pack;
const _: fn(&Store, &Store, &Options, &dyn Progress) -> Result<Report> = pack_stores;
const _: fn(&[Store], &Store, &ConvertOptions, &dyn Progress) -> Result<Report> = convert;
const _: fn(&Store, &IndexOptions, &dyn Progress) -> Result<Indexed> = index;
const _: fn(&Store, &Store, &dyn Progress) -> Result<Copied> = copy;

const _: fn(&Store, &Store, &CopyOptions, &dyn Progress) -> Result<Copied> = copy_with;
const _: fn(&Store, &EditOptions, &dyn Progress) -> Result<Edited> = edit;

const _: fn(Text, WriterOptions) -> Result<Writer> = Writer::create;
const _: fn(&Store, WriterOptions) -> Result<Writer> = Writer::in_store;
const _: fn(&mut Writer, &str, Fields, Option<Label>) -> Result<()> = Writer::write;
const _: fn(&mut Writer, std::time::Duration) -> Result<bool> = Writer::wait_for_room;
const _: fn(&Writer) -> usize = Writer::samples;
const _: fn(Writer) -> Result<Summary> = Writer::commit;
const _: fn(u32, u32, usize, Vec<u8>) -> Pixels = Pixels::from_u8;
const _: fn(u32, u32, usize, Vec<u16>) -> Pixels = Pixels::from_u16;
const _: fn(usize, usize) -> Result<Part> = Part::new;

const _: fn(Text) -> Result<Store> = Store::new;
const _: fn(Text, &StorageOptions) -> Result<Store> = Store::with_options;
const _: fn(&Error) -> ErrorKind = Error::kind;
const _: fn(Result<()>) -> std::result::Result<(), Error> = |result| result;
const _: fn(&(), &str, Unit) = Progress::begin;
const _: fn(&(), u64) = Progress::advance;
const _: fn(&(), &str) = Progress::note;

const _: fn(Vec<u8>) -> Content = Content::Bytes;
const _: fn(Pixels) -> Content = Content::Pixels;
const _: fn(String) -> Label = Label::Name;
const _: fn(u32) -> Label = Label::Id;
const _: fn(Vec<Label>) -> Label = Label::List;
const _: [Check; 2] = [Check::Header, Check::Full];
const _: [ImageFormat; 2] = [ImageFormat::Jpg, ImageFormat::Png];
const _: [ShardFormat; 2] = [ShardFormat::Tar, ShardFormat::TfRecord];
const _: [Unit; 2] = [Unit::Files, Unit::Bytes(0u64)];
const _: [ErrorKind; 7] = {
    use ErrorKind::{AlreadyExists, Data, Denied, Interrupted, NotFound, Storage, Usage};
    [
        Data,
        Usage,
        NotFound,
        AlreadyExists,
        Denied,
        Storage,
        Interrupted,
    ]
};

fields!(Options {
    source: SourceOptions, format: Option<ShardFormat>, shard_size: u64, zstd: bool, seed: u64, no_shuffle: bool,
    check: Check, skip_bad: bool, max_side: Option<u32>, image_format: Option<ImageFormat>, quality: Option<u8>,
    tile_jpeg: bool, append: bool, overwrite: bool, repair: bool, dry_run: bool, plan_only: bool,
    part: Option<Part>, threads: Option<usize>,
});
fields!(SourceOptions {
    split: Option<String>, layout: Option<String>, include: Vec<String>, exclude: Vec<String>, ext: Vec<String>,
    list: Option<OsString>, holdout: Vec<String>, labels: Option<OsString>, path_column: Option<String>,
    label_column: Option<String>, label_separator: Option<String>, label_regex: Option<String>,
    classes: Option<OsString>, class_names: Vec<String>, no_labels: bool, with: Vec<(String, OsString)>,
    split_labels: Vec<(String, OsString)>, box_format: Option<String>, encoding: Option<String>, optional: Vec<String>,
});
fields!(Options { entry_points: bool });
fields!(IndexOptions { entry_points: bool });
fields!(WriterOptions { entry_points: bool });
fields!(ConvertOptions { pack: Options, drop: Option<OsString>, number_keys: bool });
fields!(IndexOptions { out: Option<Store>, number_keys: bool, skip_bad: bool });
fields!(WriterOptions {
    split: String, classes: Option<Vec<String>>, format: Option<ShardFormat>, shard_size: u64, zstd: bool,
    quality: u8, append: bool, overwrite: bool, threads: Option<usize>,
});

fields!(Report {
    summary: Summary, dry_run: bool, plan_only: bool, part: Option<String>, unchanged: bool, layout: String,
    description: String, examples: Vec<Example>, packed: Packed, present_samples: u64, resumed_shards: usize,
    repaired: Vec<String>, skipped_counts: BTreeMap<String, u64>, skipped: Vec<Skipped>, warnings: Vec<Warning>,
});
fields!(Example { split: String, key: String, classes: Vec<String>, files: Vec<String>, made_fields: Vec<String> });
fields!(Packed { splits: Vec<String>, samples: u64, shards: usize, bytes: u64, untiled_samples: u64 });
fields!(Indexed { summary: Summary, location: String, written: Vec<String>, warnings: Vec<Warning> });
fields!(Copied {
    summary: Summary,
    copied_files: usize,
    copied_bytes: u64,
    kept_files: usize
});
fields!(Summary {
    format: ShardFormat, fingerprint: Option<String>, classes: Vec<String>, splits: BTreeMap<String, SplitSummary>,
});
fields!(SplitSummary {
    samples: u64,
    bytes: u64,
    shards: usize,
    pattern: String
});
fields!(Options {
    sync: bool,
    trust_sizes: bool,
    force: bool,
});
fields!(CopyOptions {
    sync: bool,
    dry_run: bool
});
fields!(EditOptions {
    drop: Option<OsString>, labels: Option<OsString>, split: Option<String>, encoding: Option<String>, clear: bool,
    dry_run: bool,
});
fields!(Report { changes: Option<Changes> });
fields!(Copied {
    removed_files: usize,
    dry_run: bool
});
fields!(Edited {
    summary: Summary, dry_run: bool, unchanged: bool, changes: Changes, recorded_edits: usize, warnings: Vec<Warning>,
});
fields!(Changes {
    added: u64, removed: u64, replaced: u64, moved: u64, relabelled: u64, rewritten_shards: usize,
    samples: Vec<ChangedSample>,
});
fields!(ChangedSample {
    change: Text,
    split: String,
    key: String
});
fields!(Skipped {
    path: String,
    code: String,
    reason: String
});
fields!(Warning {
    code: Text,
    message: String
});

implements!([Options, SourceOptions, ConvertOptions, IndexOptions, WriterOptions, StorageOptions]:
    Default + Clone + Debug + Send + Sync);
implements!([Report, Example, Packed, Indexed, Copied, Summary, SplitSummary, Skipped, Warning]:
    Serialize + Clone + Debug + Send + Sync);
implements!([Check, ImageFormat, ShardFormat, Part]: FromStr + Copy + Eq + Hash + Debug + Send + Sync);
implements!([Content, Pixels, Label, Store]: Clone + Debug + Send + Sync);
implements!([Part, ShardFormat, Store]: Display);
implements!([Writer]: Debug + Send);
implements!([Error]: std::error::Error + Send + Sync + 'static);
implements!([StorageOptions]: FromIterator<(Text, Text)>);

#[test]
fn the_defaults_stay() {
    let (pack, write) = (Options::default(), WriterOptions::default());
    assert_eq!(
        (pack.format, pack.shard_size, pack.seed, pack.check),
        (None, 256 << 20, 0, Check::Header)
    );
    assert_eq!(
        (write.split.as_str(), write.shard_size, write.quality),
        ("train", 256 << 20, 90)
    );
}

#[test]
fn a_part_is_below_its_count() {
    assert_eq!(Part::new(1, 4).unwrap(), "1/4".parse().unwrap());
    assert_eq!(Part::new(4, 4).unwrap_err().kind(), ErrorKind::Usage);
}

#[test]
fn pixels_that_do_not_fill_their_size_are_refused_and_the_writer_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = Writer::create(folder.path(), WriterOptions::default()).unwrap();
    let fields = |values| {
        [(
            "png".into(),
            Content::Pixels(Pixels::from_u8(2, 3, 1, vec![0; values])),
        )]
    };
    assert_eq!(
        writer.write("a", fields(5), None).unwrap_err().kind(),
        ErrorKind::Usage
    );
    writer.write("a", fields(6), None).unwrap();
    assert_eq!(writer.commit().unwrap().splits["train"].samples, 1);
}

#[test]
fn convert_refuses_an_option_that_it_would_not_follow() {
    let folder = tempfile::tempdir().unwrap();
    let (store, mut options) = (
        Store::new(folder.path()).unwrap(),
        ConvertOptions::default(),
    );
    options.pack.source.holdout = vec!["val=0.1".into()];
    let error = convert(std::slice::from_ref(&store), &store, &options, &()).unwrap_err();
    assert_eq!(
        error.to_string(),
        "holdout is an option of pack, not of convert"
    );
}
