//! Fails each storage operation of each kind of job in turn. Afterwards a reader must see the old dataset
//! whole or the new one whole, and running the job again must give the new one, with nothing left over.

mod faulty;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::Arc;

use shardpack_packer::{
    Content, ErrorKind, Label, Options, Result, Store, Writer, WriterOptions, copy, pack_stores,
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
        fs::write(
            class.join(format!("{number}.pgm")),
            image(first_shade + number),
        )
        .unwrap();
    }
    let mut options = Options::default();
    (options.shard_size, options.threads) = (5120, Some(1));
    choose(&mut options);
    Arc::new(move |store| pack_stores(&Store::new(&tree)?, store, &options, &()).map(drop))
}

fn write(split: &'static str, first_shade: u8) -> Job {
    Arc::new(move |store| {
        let mut options = WriterOptions::default();
        (options.split, options.shard_size, options.overwrite) = (split.into(), 5120, true);
        options.classes = Some(vec!["cat".into(), "dog".into()]);
        let mut writer = Writer::in_store(store, options)?;
        for number in 0..3 {
            writer.write(
                &number.to_string(),
                [("pgm".into(), Content::Bytes(image(first_shade + number)))],
                Some(Label::Id(1)),
            )?;
        }
        writer.commit().map(drop)
    })
}

/// Reads every sample, and fails unless every file that the manifest names has its hash.
fn read(faulty: &Faulty, case: &str) -> Samples {
    let faulty = faulty.restarted(Loss::Nothing);
    let (files, mut samples) = (faulty.files(), Samples::new());
    let Some(catalog) = Catalog::find(&faulty.store()).expect(case) else {
        return samples;
    };
    for file in catalog.manifest().stored_files() {
        assert_eq!(
            files
                .get(file.path)
                .map(|bytes| blake3::hash(bytes).to_string())
                .as_deref(),
            Some(file.blake3),
            "{case}: {}",
            file.path
        );
    }
    for split in catalog.manifest().splits.keys() {
        let dataset = catalog.dataset(Some(split)).expect(case);
        for sample in (0..dataset.len()).map(|index| dataset.get(index).expect(case)) {
            let class = dataset.classes()[sample.label().unwrap().unwrap() as usize].clone();
            samples.insert(
                (split.clone(), sample.key().unwrap()),
                (class, sample.image().unwrap().into()),
            );
        }
    }
    samples
}

fn assert_tidy(faulty: &Faulty, case: &str) {
    let catalog = Catalog::open(faulty.store()).expect(case);
    let expected: BTreeSet<&str> = catalog
        .manifest()
        .files()
        .chain(["manifest.json"])
        .collect();
    assert_eq!(
        faulty
            .files()
            .keys()
            .map(String::as_str)
            .collect::<BTreeSet<_>>(),
        expected,
        "{case}"
    );
}

fn after(medium: Medium, jobs: &[&Job]) -> Faulty {
    let faulty = Faulty::new(medium);
    jobs.iter().for_each(|job| job(&faulty.store()).unwrap());
    faulty.restarted(Loss::Nothing)
}

/// `same_bytes` is for jobs whose files' names do not depend on what a dead run left.
fn survives_every_fault(before: &[&Job], job: &Job, same_bytes: bool) {
    for medium in MEDIA {
        let start = after(medium, before);
        let unbroken = start.restarted(Loss::Nothing);
        job(&unbroken.store()).unwrap();
        let (operations, old, new) = (
            unbroken.operations(),
            read(&start, "before"),
            read(&unbroken, "unbroken"),
        );
        assert!(operations > 20 && old != new);
        assert_eq!(
            read(&unbroken.restarted(Loss::Everything), "a finished job"),
            new,
            "{medium:?}: it was not durable"
        );

        let passing =
            [Fault::Error, Fault::ShortWrite, Fault::LostReply].map(|fault| (fault, Loss::Nothing));
        let losses = if medium == Medium::ObjectStore {
            &LOSSES[..1]
        } else {
            &LOSSES
        };
        for (fault, loss) in passing
            .into_iter()
            .chain(losses.iter().map(|&loss| (Fault::Death, loss)))
        {
            for operation in 0..operations {
                let (case, faulty) = (
                    format!("{medium:?}, {fault:?} at {operation}, losing {loss:?}"),
                    start.restarted(Loss::Nothing),
                );
                faulty.fail_at(operation, fault);
                let result = job(&faulty.store());
                assert!(
                    result
                        .as_ref()
                        .err()
                        .is_none_or(|error| error.kind() == ErrorKind::Storage),
                    "{case}: {result:?}"
                );
                let faulty = faulty.restarted(loss);
                let seen = read(&faulty, &case);
                assert!(
                    seen == new || seen == old && result.is_err(),
                    "{case}: {seen:?}"
                );

                job(&faulty.store()).expect(&case);
                assert_eq!(read(&faulty, &case), new, "{case}");
                assert_tidy(&faulty, &case);
                assert!(
                    !same_bytes || faulty.files() == unbroken.files(),
                    "{case}: the bytes differ"
                );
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
    survives_every_fault(
        &[&pack(folder.path(), 2, 0, |_| {})],
        &pack(folder.path(), 5, 0, |options| options.append = true),
        true,
    );
}

#[test]
fn an_overwrite_survives_every_fault() {
    let folder = tempfile::tempdir().unwrap();
    survives_every_fault(
        &[&pack(folder.path(), 4, 0, |_| {})],
        &pack(folder.path(), 4, 50, |options| options.overwrite = true),
        true,
    );
}

#[test]
fn a_copy_survives_every_fault() {
    let folder = tempfile::tempdir().unwrap();
    let original = after(Medium::Disk, &[&pack(folder.path(), 4, 0, |_| {})]).store();
    survives_every_fault(
        &[],
        &(Arc::new(move |store: &Store| copy(&original, store, &()).map(drop)) as Job),
        true,
    );
}

#[test]
fn a_writer_survives_every_fault() {
    let folder = tempfile::tempdir().unwrap();
    survives_every_fault(&[], &write("test", 0), false);
    survives_every_fault(
        &[&pack(folder.path(), 2, 0, |_| {}), &write("test", 0)],
        &write("test", 50),
        false,
    );
}
