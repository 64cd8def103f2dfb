//! Every item that this crate promises, with its exact type. A line may be added here, but never changed or removed.

use std::borrow::Cow;
use std::fmt::Debug;
use std::path::{Path, PathBuf};

use shardpack_reader::{
    Bytes, CachePlace, Dataset, Error, ErrorKind, Options, Result, Sample, Samples, StorageOptions,
};

fn is_shared<T: Clone + Debug + Send + Sync + 'static>() {}
fn is_error<T: std::error::Error + From<std::io::Error>>() {}
fn yields_samples<T: Iterator<Item = Result<Sample, Error>> + Send>() {}

#[test]
fn the_promised_functions_keep_their_types() {
    let _: fn(PathBuf) -> Result<Dataset> = Dataset::open;
    let _: fn(String, &str) -> Result<Dataset> = Dataset::open_split;
    let _: fn(&'static Path, &Options) -> Result<Dataset> = Dataset::open_with;
    let _: [fn(&Dataset) -> &str; 2] = [Dataset::split, Dataset::fingerprint];
    let _: fn(&Dataset) -> &[String] = Dataset::classes;
    let _: [fn(&Dataset) -> bool; 2] = [Dataset::multi_label, Dataset::is_empty];
    let _: fn(&Dataset) -> usize = Dataset::len;
    let _: fn(&Dataset, usize) -> Result<Sample> = Dataset::get;
    let _: fn(&Dataset, &str) -> Result<Sample> = Dataset::get_by_key;
    let _: fn(&Dataset, &str) -> Result<Option<usize>> = Dataset::find;
    let _: fn(&Dataset, &[usize]) -> Result<Vec<Sample>> = Dataset::take;
    let _: fn(&Dataset, &[usize]) -> Result<Dataset> = Dataset::select;
    let _: [fn(&Dataset) -> Samples; 2] = [Dataset::iter, |dataset| dataset.into_iter()];
    let _: fn(&Dataset, usize) -> Result<String> = Dataset::key;
    let _: fn(&Dataset) -> Result<Vec<i32>> = Dataset::labels;

    let _: fn(&Sample) -> usize = Sample::index;
    let _: fn(&Sample) -> Result<String> = Sample::key;
    let _: fn(&Sample) -> Result<Option<u32>> = Sample::label;
    let _: fn(&Sample) -> Result<Vec<u32>> = Sample::labels;
    let _: fn(&Sample) -> Result<Vec<&str>> = Sample::fields;
    let _: fn(&Sample) -> Result<Cow<[u8]>> = Sample::image;
    let _: for<'a> fn(&'a Sample, &str) -> Result<Cow<'a, [u8]>> = Sample::field;
    let _: fn(&Sample, Option<&str>) -> Result<Bytes> = Sample::view;

    let _: fn(&Error) -> ErrorKind = Error::kind;
    use ErrorKind::*;
    let _ = [
        Data,
        Usage,
        NotFound,
        AlreadyExists,
        Denied,
        Storage,
        Interrupted,
    ];

    is_shared::<(
        Dataset,
        Sample,
        Options,
        Error,
        ErrorKind,
        CachePlace,
        StorageOptions,
    )>();
    is_error::<Error>();
    yields_samples::<Samples>();
}

#[test]
fn the_options_keep_their_types_and_take_effect() {
    let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../format-spec/golden/tar");
    let mut options = Options::default();
    options.storage_options = StorageOptions::from_iter([("region", "eu-west-1")]);
    options.cache_size = Some(1u64 << 20);
    assert_eq!(
        Dataset::open_with(&golden, &options).unwrap_err().kind(),
        ErrorKind::Usage
    );

    let _ = CachePlace::Folder(PathBuf::new());
    options.cache = Some(CachePlace::Memory);
    options.split = Some(String::from("train"));
    let dataset = Dataset::open_with(&golden, &options).unwrap();
    assert_eq!(
        (dataset.split(), dataset.iter().map(Result::unwrap).count()),
        ("train", 7)
    );
}
