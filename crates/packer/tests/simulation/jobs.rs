//! The kinds of run, each through the function that users call, and the datasets that they find.

use std::collections::BTreeMap;

use shardpack_packer::{
    Content, ConvertOptions, IndexOptions, Options, Part, Result, Store, Writer, WriterOptions,
    convert, copy, index, pack_stores,
};
use shardpack_storage::StoreExt;

use crate::faulty::{Faulty, Loss, Medium};

/// Two of these images fill a shard.
const SHARD_BYTES: u64 = 5120;

/// That of the dataset which a run says it has left, if it says so.
pub type Fingerprint = Option<String>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Job {
    Pack,
    PackVal,
    Append,
    Overwrite,
    /// As `Overwrite`, but the files have other bytes with the same sizes and times.
    OverwriteTwin,
    OverwriteVal,
    /// It fails on a bad file, after writing its shards.
    OverwriteBad,
    Plan,
    PlanAndPart,
    Convert,
    Copy,
    Repair,
    Index,
    WriteVal,
    AppendTest,
    AppendTrain,
}

pub const JOBS: [Job; 16] = [
    Job::Pack,
    Job::PackVal,
    Job::Append,
    Job::Overwrite,
    Job::OverwriteTwin,
    Job::OverwriteVal,
    Job::OverwriteBad,
    Job::Plan,
    Job::PlanAndPart,
    Job::Convert,
    Job::Copy,
    Job::Repair,
    Job::Index,
    Job::WriteVal,
    Job::AppendTest,
    Job::AppendTrain,
];

impl Job {
    /// Whether it may take a split's samples out of the dataset.
    pub fn may_replace(self, split: &str) -> bool {
        match self {
            Self::Overwrite | Self::OverwriteTwin | Self::OverwriteBad | Self::Convert => true,
            Self::OverwriteVal | Self::WriteVal => split == "val",
            _ => false,
        }
    }

    pub fn is_writer(self) -> bool {
        matches!(self, Self::WriteVal | Self::AppendTest | Self::AppendTrain)
    }
}

/// What the jobs read.
pub struct Inputs {
    trees: BTreeMap<&'static str, Store>,
    /// The tree `first`, packed.
    dataset: Faulty,
}

impl Inputs {
    pub fn new() -> Self {
        let first = [("train", 3), ("val", 1)];
        let bad = tree("bad", &[("train", 3)], [60, 0]);
        bad.write("train/cat/bad.pgm", b"?").unwrap();
        let trees = BTreeMap::from([
            ("first", tree("first", &first, [0, 0])),
            ("more", tree("more", &[("train", 6), ("val", 1)], [0, 0])),
            ("other", tree("other", &[("train", 3)], [20, 0])),
            ("twin", tree("other", &[("train", 3)], [20, 1])),
            ("val", tree("val", &[("val", 2)], [40, 0])),
            ("bad", bad),
            (
                "last",
                tree("last", &[("train", 1), ("val", 1), ("test", 1)], [80, 0]),
            ),
        ]);
        let inputs = Self {
            trees,
            dataset: Faulty::new(Medium::Disk),
        };
        inputs.run(Job::Pack, 0, &inputs.dataset.store()).unwrap();
        inputs
    }

    /// A store that holds what `Job::Pack` makes.
    pub fn packed(&self, medium: Medium) -> Faulty {
        self.dataset.restarted(Loss::Nothing).on(medium)
    }

    pub fn run(&self, job: Job, number: usize, store: &Store) -> Result<Fingerprint> {
        let overwrite = |options: &mut Options| options.overwrite = true;
        let plan = |options: &mut Options| (options.append, options.plan_only) = (true, true);
        let fingerprint = match job {
            Job::Pack => self.pack("first", store, |_| {})?,
            Job::PackVal => self.pack("val", store, |options| {
                options.source.split = Some("val".into())
            })?,
            Job::Append => self.pack("more", store, |options| options.append = true)?,
            Job::Overwrite => self.pack("other", store, overwrite)?,
            Job::OverwriteTwin => self.pack("twin", store, overwrite)?,
            Job::OverwriteBad => self.pack("bad", store, overwrite)?,
            Job::OverwriteVal => self.pack("val", store, |options| {
                (options.overwrite, options.source.split) = (true, Some("val".into()));
            })?,
            Job::Plan => return self.pack("more", store, plan).map(|_| None),
            Job::PlanAndPart => {
                self.pack("more", store, plan)?;
                let part = |options: &mut Options| {
                    (options.append, options.part) = (true, Part::new(0, 1).ok())
                };
                return self.pack("more", store, part).map(|_| None);
            }
            Job::Convert => {
                let mut options = ConvertOptions::default();
                options.pack = pack_options(overwrite);
                convert(&[self.dataset.store_named("input")], store, &options, &())?
                    .summary
                    .fingerprint
            }
            Job::Copy => {
                copy(&self.dataset.store_named("input"), store, &())?
                    .summary
                    .fingerprint
            }
            Job::Repair => self.pack("first", store, |options| options.repair = true)?,
            Job::Index => {
                // Without a manifest it would take the shards of a dead run for another program's.
                if store.size("manifest.json")?.is_none() {
                    return Ok(None);
                }
                index(store, &IndexOptions::default(), &())?
                    .summary
                    .fingerprint
            }
            Job::WriteVal => write(store, "val", number)?,
            Job::AppendTest => write(store, "test", number)?,
            Job::AppendTrain => write(store, "train", number)?,
        };
        Ok(fingerprint)
    }

    /// Replaces every split that any job writes.
    pub fn overwrite_all(&self, store: &Store) -> Result<Fingerprint> {
        self.pack("last", store, |options| options.overwrite = true)
    }

    fn pack(
        &self,
        tree: &str,
        store: &Store,
        choose: impl Fn(&mut Options),
    ) -> Result<Fingerprint> {
        Ok(
            pack_stores(&self.trees[tree], store, &pack_options(choose), &())?
                .summary
                .fingerprint,
        )
    }
}

fn pack_options(choose: impl Fn(&mut Options)) -> Options {
    let mut options = Options::default();
    (options.shard_size, options.threads) = (SHARD_BYTES, Some(1));
    choose(&mut options);
    options
}

/// An image of two pixels. The fake store takes the first for the file's time.
fn image(pixels: [u8; 2]) -> Vec<u8> {
    [&b"P5 2 1 255\n"[..], &pixels].concat()
}

fn tree(name: &str, splits: &[(&str, u8)], [first_shade, second_shade]: [u8; 2]) -> Store {
    let store = Faulty::new(Medium::Disk).store_named(name);
    for &(split, images) in splits {
        for number in 0..images {
            let path = format!("{split}/cat/{split}{number}.pgm");
            store
                .write(path, &image([first_shade + number, second_shade]))
                .unwrap();
        }
    }
    store
}

fn write(store: &Store, split: &str, run: usize) -> Result<Fingerprint> {
    let mut options = WriterOptions::default();
    (options.split, options.shard_size, options.threads) = (split.into(), 3072, Some(1));
    (options.overwrite, options.append) = (split == "val", split != "val");
    let mut writer = Writer::in_store(store, options)?;
    for number in 0..3 {
        let content = Content::Bytes(image([number, run as u8]));
        writer.write(&format!("{run}-{number}"), [("pgm".into(), content)], None)?;
    }
    Ok(writer.commit()?.fingerprint)
}
