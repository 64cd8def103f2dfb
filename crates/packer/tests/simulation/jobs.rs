//! The kinds of run, each through the function that users call, and the datasets that they find.

use std::collections::BTreeMap;

use shardpack_packer::{
    Content, ConvertOptions, CopyOptions, EditOptions, IndexOptions, Options, Part, Result, Store,
    Writer, WriterOptions, convert, copy, copy_with, edit, index, pack_stores,
};
use shardpack_storage::StoreExt;
use tempfile::NamedTempFile;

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
    /// It adds, removes and replaces samples, and keeps a list.
    Sync,
    Edit,
    /// Of the dataset as `Sync` leaves it.
    CopySync,
}

pub const JOBS: [Job; 19] = [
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
    Job::Sync,
    Job::Edit,
    Job::CopySync,
];

impl Job {
    /// Whether it may take a split's samples out of the dataset.
    pub fn may_replace(self, split: &str) -> bool {
        match self {
            Self::Overwrite | Self::OverwriteTwin | Self::OverwriteBad | Self::Convert => true,
            Self::Sync | Self::CopySync => true,
            Self::OverwriteVal | Self::WriteVal => split == "val",
            Self::Edit => split == "train",
            _ => false,
        }
    }

    /// Those of its pack or its conversion.
    fn options(self) -> Options {
        let mut options = Options::default();
        options.shard_size = SHARD_BYTES;
        options.threads = Some(1);
        options.append = matches!(self, Self::Append | Self::Plan | Self::PlanAndPart);
        options.overwrite = matches!(
            self,
            Self::Overwrite
                | Self::OverwriteTwin
                | Self::OverwriteVal
                | Self::OverwriteBad
                | Self::Convert
        );
        if self == Self::Sync {
            options.sync = true;
            options.force = true;
            options.source.classes = Some("classes.txt".into());
        }
        options.repair = self == Self::Repair;
        options.plan_only = self == Self::Plan;
        if self == Self::PlanAndPart {
            options.part = Part::new(0, 1).ok();
        }
        if matches!(self, Self::PackVal | Self::OverwriteVal) {
            options.source.split = Some("val".into());
        }
        options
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
    /// And then synced.
    later_dataset: Faulty,
    /// It has a key to drop.
    drop_list: NamedTempFile,
}

impl Inputs {
    pub fn new() -> Self {
        let first = [("train", 3), ("val", 1)];
        let bad = tree("bad", &[("train", 3)], [60, 0]);
        bad.write("train/cat/bad.pgm", b"?").unwrap();
        let changed = tree("changed", &[("train", 2), ("val", 2)], [0, 0]);
        changed.remove("train/cat/train1.pgm").unwrap();
        changed
            .write("train/cat/train1.pgm", &image([1, 9]))
            .unwrap();
        changed.write("classes.txt", b"cat").unwrap();
        let last = [("train", 1), ("val", 1), ("test", 1)];
        let trees = BTreeMap::from([
            ("first", tree("first", &first, [0, 0])),
            ("more", tree("more", &[("train", 6), ("val", 1)], [0, 0])),
            ("other", tree("other", &[("train", 3)], [20, 0])),
            ("twin", tree("other", &[("train", 3)], [20, 1])),
            ("val", tree("val", &[("val", 2)], [40, 0])),
            ("bad", bad),
            ("changed", changed),
            ("last", tree("last", &last, [80, 0])),
        ]);
        let inputs = Self {
            trees,
            dataset: Faulty::new(Medium::Disk),
            later_dataset: Faulty::new(Medium::Disk),
            drop_list: NamedTempFile::new().unwrap(),
        };
        std::fs::write(&inputs.drop_list, "cat/train1").unwrap();
        inputs.run(Job::Pack, 0, &inputs.dataset.store()).unwrap();
        for job in [Job::Pack, Job::Sync] {
            inputs.run(job, 0, &inputs.later_dataset.store()).unwrap();
        }
        inputs
    }

    /// A store that holds what `Job::Pack` makes.
    pub fn packed(&self, medium: Medium) -> Faulty {
        self.dataset.restarted(Loss::Nothing).on(medium)
    }

    pub fn run(&self, job: Job, number: usize, store: &Store) -> Result<Fingerprint> {
        let options = job.options();
        let dataset = || self.dataset.store_named("input");
        match job {
            Job::Pack | Job::Repair => self.pack("first", store, &options),
            Job::PackVal | Job::OverwriteVal => self.pack("val", store, &options),
            Job::Append => self.pack("more", store, &options),
            Job::Overwrite => self.pack("other", store, &options),
            Job::OverwriteTwin => self.pack("twin", store, &options),
            Job::OverwriteBad => self.pack("bad", store, &options),
            Job::Plan => {
                self.pack("more", store, &options)?;
                Ok(None)
            }
            Job::PlanAndPart => {
                self.pack("more", store, &Job::Plan.options())?;
                self.pack("more", store, &options)?;
                Ok(None)
            }
            Job::Convert => {
                let mut convert_options = ConvertOptions::default();
                convert_options.pack = options;
                let report = convert(&[dataset()], store, &convert_options, &())?;
                Ok(report.summary.fingerprint)
            }
            Job::Copy => Ok(copy(&dataset(), store, &())?.summary.fingerprint),
            Job::Sync => self.pack("changed", store, &options),
            Job::Edit => {
                let mut options = EditOptions::default();
                options.drop = Some(self.drop_list.path().into());
                Ok(edit(store, &options, &())?.summary.fingerprint)
            }
            Job::CopySync => {
                let mut options = CopyOptions::default();
                options.sync = true;
                let later = self.later_dataset.store_named("later");
                Ok(copy_with(&later, store, &options, &())?.summary.fingerprint)
            }
            Job::Index => {
                // Without a manifest it would take the shards of a dead run for another program's.
                if store.size("manifest.json")?.is_none() {
                    return Ok(None);
                }
                let indexed = index(store, &IndexOptions::default(), &())?;
                Ok(indexed.summary.fingerprint)
            }
            Job::WriteVal => write(store, "val", number),
            Job::AppendTest => write(store, "test", number),
            Job::AppendTrain => write(store, "train", number),
        }
    }

    /// Replaces every split that any job writes.
    pub fn overwrite_all(&self, store: &Store) -> Result<Fingerprint> {
        self.pack("last", store, &Job::Overwrite.options())
    }

    fn pack(&self, tree: &str, store: &Store, options: &Options) -> Result<Fingerprint> {
        let report = pack_stores(&self.trees[tree], store, options, &())?;
        Ok(report.summary.fingerprint)
    }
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
            let bytes = image([first_shade + number, second_shade]);
            store.write(path, &bytes).unwrap();
        }
    }
    store
}

fn write(store: &Store, split: &str, run: usize) -> Result<Fingerprint> {
    let mut options = WriterOptions::default();
    options.split = split.into();
    options.shard_size = 3072;
    options.threads = Some(1);
    options.overwrite = split == "val";
    options.append = split != "val";
    let mut writer = Writer::in_store(store, options)?;
    for number in 0..3 {
        let content = Content::Bytes(image([number, run as u8]));
        writer.write(&format!("{run}-{number}"), [("pgm".into(), content)], None)?;
    }
    Ok(writer.commit()?.fingerprint)
}
