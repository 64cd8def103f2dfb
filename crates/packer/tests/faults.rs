//! Fails each storage operation of each kind of job in turn. Afterwards a reader must see the old
//! dataset whole or the new one whole, and running the job again must give the new one, with
//! nothing left over.

mod faulty;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::Arc;

use shardpack_packer::{
    Content, CopyOptions, EditOptions, ErrorKind, Label, Options, Result, Store, Writer,
    WriterOptions, copy, copy_with, edit, pack_stores,
};
use shardpack_reader_core::Catalog;

use faulty::{Fault, Faulty, Loss, Medium};

const MEDIA: [Medium; 3] = [Medium::Disk, Medium::BlobMount, Medium::ObjectStore];
const LOSSES: [Loss; 5] = [
    Loss::Nothing,
    Loss::Bytes,
    Loss::Everything,
    Loss::WorkNames,
    Loss::OtherNames,
];

type Job = Arc<dyn Fn(&Store) -> Result<()> + Send + Sync>;
/// Each sample's split and key, with its class and image. It is empty where there is no dataset.
type Samples = BTreeMap<(String, String), (String, Vec<u8>)>;

fn image(shade: u8) -> Vec<u8> {
    [&b"P5 1 1 255\n"[..], &[shade]].concat()
}

/// A pack of so many images into shards of two each.
fn pack(folder: &Path, images: u8, first_shade: u8, choose: fn(&mut Options)) -> Job {
    let tree = folder.join(format!("{images}-{first_shade}"));
    for number in 0..images {
        let class = tree.join(["cat", "dog"][usize::from(number % 2)]);
        fs::create_dir_all(&class).unwrap();
        let path = class.join(format!("{number}.pgm"));
        fs::write(path, image(first_shade + number)).unwrap();
    }
    let mut options = Options::default();
    options.shard_size = 5120;
    options.threads = Some(1);
    choose(&mut options);
    Arc::new(move |store| pack_stores(&Store::new(&tree)?, store, &options, &()).map(drop))
}

fn write(split: &'static str, first_shade: u8) -> Job {
    Arc::new(move |store| {
        let mut options = WriterOptions::default();
        options.split = split.into();
        options.shard_size = 5120;
        options.overwrite = true;
        options.classes = Some(vec!["cat".into(), "dog".into()]);
        let mut writer = Writer::in_store(store, options)?;
        for number in 0..3 {
            let fields = [("pgm".into(), Content::Bytes(image(first_shade + number)))];
            writer.write(&number.to_string(), fields, Some(Label::Id(1)))?;
        }
        writer.commit().map(drop)
    })
}

/// Reads every sample, and fails unless every file that the manifest names has its hash.
fn read(faulty: &Faulty, case: &str) -> Samples {
    let faulty = faulty.restarted(Loss::Nothing);
    let files = faulty.files();
    let mut samples = Samples::new();
    let Some(catalog) = Catalog::find(&faulty.store()).expect(case) else {
        return samples;
    };
    for file in catalog.manifest().stored_files() {
        let bytes = files.get(file.path);
        let hash = bytes.map(|bytes| blake3::hash(bytes).to_string());
        assert_eq!(hash.as_deref(), Some(file.blake3), "{case}: {}", file.path);
    }
    for split in catalog.manifest().splits.keys() {
        let dataset = catalog.dataset(Some(split)).expect(case);
        for index in 0..dataset.len() {
            let sample = dataset.get(index).expect(case);
            let key = sample.key().unwrap();
            let class = dataset.classes()[sample.label().unwrap().unwrap() as usize].clone();
            let image = sample.image().unwrap().into();
            samples.insert((split.clone(), key), (class, image));
        }
    }
    samples
}

fn assert_tidy(faulty: &Faulty, case: &str) {
    let catalog = Catalog::open(faulty.store()).expect(case);
    let mut expected: BTreeSet<&str> = catalog.manifest().files().collect();
    expected.insert("manifest.json");
    let files = faulty.files();
    let found: BTreeSet<&str> = files.keys().map(String::as_str).collect();
    assert_eq!(found, expected, "{case}");
}

fn after(medium: Medium, jobs: &[&Job]) -> Faulty {
    let faulty = Faulty::new(medium);
    for job in jobs {
        job(&faulty.store()).unwrap();
    }
    faulty.restarted(Loss::Nothing)
}

/// Each way for an operation to fail, with what the restart then loses.
fn failures(medium: Medium) -> Vec<(Fault, Loss)> {
    let transient = [Fault::Error, Fault::ShortWrite, Fault::LostReply];
    let losses = match medium {
        Medium::ObjectStore => &[Loss::Nothing][..],
        Medium::Disk | Medium::BlobMount => &LOSSES,
    };
    let mut failures = Vec::from(transient.map(|fault| (fault, Loss::Nothing)));
    failures.extend(losses.iter().map(|&loss| (Fault::Death, loss)));
    failures
}

/// `same_bytes` is for jobs whose files' names do not depend on what a dead run left.
fn survives_every_fault(before: &[&Job], job: &Job, same_bytes: bool) {
    for medium in MEDIA {
        let start = after(medium, before);
        let unbroken = start.restarted(Loss::Nothing);
        job(&unbroken.store()).unwrap();
        let operations = unbroken.operations();
        let old = read(&start, "before");
        let new = read(&unbroken, "unbroken");
        assert!(operations > 20 && old != new);
        let durable = read(&unbroken.restarted(Loss::Everything), "a finished job");
        assert_eq!(durable, new, "{medium:?}: it was not durable");

        for (fault, loss) in failures(medium) {
            for operation in 0..operations {
                let case = format!("{medium:?}, {fault:?} at {operation}, losing {loss:?}");
                let faulty = start.restarted(Loss::Nothing);
                faulty.fail_at(operation, fault);
                let result = job(&faulty.store());
                if let Err(error) = &result {
                    assert_eq!(error.kind(), ErrorKind::Storage, "{case}: {error}");
                }
                let faulty = faulty.restarted(loss);
                let seen = read(&faulty, &case);
                let is_whole = seen == new || (seen == old && result.is_err());
                assert!(is_whole, "{case}: {seen:?}");

                job(&faulty.store()).expect(&case);
                assert_eq!(read(&faulty, &case), new, "{case}");
                assert_tidy(&faulty, &case);
                if same_bytes {
                    assert!(faulty.files() == unbroken.files(), "{case}: other bytes");
                }
            }
        }
    }
}

#[test]
fn a_pack_survives_every_fault() {
    let folder = tempfile::tempdir().unwrap();
    survives_every_fault(&[], &pack(folder.path(), 4, 0, |_| {}), true);
}

#[test]
fn an_append_survives_every_fault() {
    let folder = tempfile::tempdir().unwrap();
    let first = pack(folder.path(), 2, 0, |_| {});
    let append = pack(folder.path(), 5, 0, |options| options.append = true);
    survives_every_fault(&[&first], &append, true);
}

#[test]
fn an_overwrite_survives_every_fault() {
    let folder = tempfile::tempdir().unwrap();
    let first = pack(folder.path(), 4, 0, |_| {});
    let overwrite = pack(folder.path(), 4, 50, |options| options.overwrite = true);
    survives_every_fault(&[&first], &overwrite, true);
}

#[test]
fn a_copy_survives_every_fault() {
    let folder = tempfile::tempdir().unwrap();
    let original = after(Medium::Disk, &[&pack(folder.path(), 4, 0, |_| {})]).store();
    let job: Job = Arc::new(move |store| copy(&original, store, &()).map(drop));
    survives_every_fault(&[], &job, true);
}

/// Of four images it removes one, changes one and adds one, and it keeps a list of classes.
fn sync(folder: &Path) -> Job {
    let job = pack(folder, 5, 0, |options| {
        options.sync = true;
        options.source.classes = Some("classes.txt".into());
    });
    let tree = folder.join("5-0");
    fs::remove_file(tree.join("cat/0.pgm")).unwrap();
    fs::write(tree.join("dog/1.pgm"), image(99)).unwrap();
    fs::write(tree.join("classes.txt"), "cat\ndog").unwrap();
    job
}

#[test]
fn a_sync_survives_every_fault() {
    let folder = tempfile::tempdir().unwrap();
    let first = pack(folder.path(), 4, 0, |_| {});
    survives_every_fault(&[&first], &sync(folder.path()), true);
}

#[test]
fn an_edit_survives_every_fault() {
    let folder = tempfile::tempdir().unwrap();
    let mut options = EditOptions::default();
    for (option, name, text) in [
        (&mut options.drop, "drop", "cat/0"),
        (&mut options.labels, "labels", "dog/1,cat"),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
        *option = Some(folder.path().join(name).into());
    }
    let job: Job = Arc::new(move |store| edit(store, &options, &()).map(drop));
    survives_every_fault(&[&pack(folder.path(), 4, 0, |_| {})], &job, true);
}

#[test]
fn a_copy_that_syncs_survives_every_fault() {
    let folder = tempfile::tempdir().unwrap();
    let first = pack(folder.path(), 4, 0, |_| {});
    let later = after(Medium::Disk, &[&first, &sync(folder.path())]).store();
    let mut options = CopyOptions::default();
    options.sync = true;
    let job: Job = Arc::new(move |store| copy_with(&later, store, &options, &()).map(drop));
    survives_every_fault(&[&first], &job, true);
}

#[test]
fn a_writer_survives_every_fault() {
    let folder = tempfile::tempdir().unwrap();
    survives_every_fault(&[], &write("test", 0), false);
    let first = pack(folder.path(), 2, 0, |_| {});
    survives_every_fault(&[&first, &write("test", 0)], &write("test", 50), false);
}
