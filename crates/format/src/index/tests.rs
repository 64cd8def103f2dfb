use std::borrow::Cow;
use std::ops::Range;

use super::*;
use crate::{Error, Field, crc32};

struct InMemory(Vec<u8>);

impl Body for InMemory {
    type Error = Error;

    fn bytes(&self, _: &Head, range: Range<u64>) -> Result<Cow<'_, [u8]>, Error> {
        let range = range.start as usize..range.end as usize;
        Ok(Cow::Borrowed(&self.0[range]))
    }

    fn damaged(&self, error: Error) -> Error {
        error
    }
}

fn sources() -> Vec<SourceFile> {
    let originals = [
        Original::Same,
        Original::Rewritten {
            bytes: 9,
            hash: 1 << 100,
        },
        Original::Kept(b"3\n".into()),
    ];
    originals
        .map(|original| SourceFile {
            field: "jpg".into(),
            path: b"a/\xff.jpg".into(),
            original,
        })
        .into()
}

fn builder(numbers: Range<u32>, labels: impl Fn(u32) -> Vec<u32>) -> Builder {
    let mut builder = Builder::default();
    for n in numbers {
        builder.push(&Entry {
            row: Row::new(n.into(), b"x"),
            key: &format!("cat/{n}"),
            labels: &labels(n),
            fields: &[Field::new("jpg", b"12345")],
            image: ImageRow::new(n, 7, "webp", 6),
            hashes: Hashes::of(&[Field::new("jpg", &n.to_le_bytes())]),
            sources: &sources(),
            entry_points: &[],
        });
    }
    builder
}

fn head_and_body(builder: Builder) -> (Vec<u8>, Vec<u8>) {
    let layout = builder.finish().unwrap();
    let head = layout.head().to_vec();
    let body = layout.to_bytes().unwrap().split_off(head.len());
    (head, body)
}

fn open(builder: Builder) -> Index<InMemory> {
    let (head, body) = head_and_body(builder);
    Index::new(Head::parse(&head).unwrap(), InMemory(body))
}

fn reseal(head: &mut [u8]) {
    let (checked, crc) = head.split_last_chunk_mut().unwrap();
    *crc = crc32(checked).to_le_bytes();
}

#[test]
fn every_column_reads_back_after_parts_are_joined() {
    let mut joined = builder(0..2, |n| (0..n).collect());
    joined.append(builder(2..4, |n| (5..5 + n).collect()), 1 << 33);
    let index = open(joined);
    assert_eq!(index.row(3).unwrap(), Row::new((1 << 33) + 3, b"x"));
    assert_eq!(index.first_labels(0..4).unwrap(), [-1, 0, 5, 5]);
    assert_eq!(index.labels(3).unwrap(), [5, 6, 7]);
    assert_eq!(index.key(2).unwrap(), "cat/2");
    assert_eq!(index.fields(1).unwrap(), [("jpg".to_owned(), 5)]);
    let image = index.image(3).unwrap();
    assert_eq!(image.size(), (3, 7));
    assert_eq!(image.format(), "webp");
    assert_eq!(image.orientation(), 6);
    assert_eq!(
        index.hashes(2).unwrap().image(),
        crate::content_hash(&[2, 0, 0, 0])
    );
    assert_eq!(index.sources(3).unwrap(), sources());
    assert!(index.row(4).is_err() && index.key(4).is_err());
}

#[test]
fn every_key_is_found_and_no_other() {
    // The largest count is enough for some 32-bit hashes to collide.
    for samples in [0, 1, 2, 3, 100, 150_000] {
        let index = open(builder(0..samples, |_| Vec::new()));
        for n in 0..samples {
            assert_eq!(index.find(&format!("cat/{n}")).unwrap(), Some(n.into()));
        }
        assert!((0..200).all(|n| index.find(&format!("dog/{n}")).unwrap().is_none()));
    }
}

#[test]
fn every_changed_byte_fails_a_checksum() {
    let (head, body) = head_and_body(builder(0..3, |n| vec![n]));
    let flipped =
        |bytes: &[u8], at: usize| [&bytes[..at], &[!bytes[at]], &bytes[at + 1..]].concat();
    assert!((0..head.len()).all(|at| Head::parse(&flipped(&head, at)).is_err()));
    let head = Head::parse(&head).unwrap();
    assert!(head.check_page(0, &body).is_ok());
    assert!((0..body.len()).all(|at| head.check_page(0, &flipped(&body, at)).is_err()));
}

#[test]
fn an_unknown_section_is_refused_by_name_only_if_it_is_required() {
    let (mut head, _) = head_and_body(builder(0..3, |n| (0..n).collect()));
    let last_row = 32 + 8 * 32;
    head[last_row..last_row + 8].copy_from_slice(b"future\0\0");
    reseal(&mut head);
    let error = Head::parse(&head).unwrap_err();
    assert!(error.to_string().contains("\"future\""));
    head[last_row + 8] = 0;
    reseal(&mut head);
    assert!(Head::parse(&head).is_ok());
}

#[test]
fn nonsense_with_right_checksums_gives_errors_and_no_panic() {
    let (head, body) = head_and_body(builder(0..3, |n| (0..n).collect()));
    let mut failures = 0;
    for at in 0..head.len() + body.len() {
        let mut file = [head.as_slice(), &body].concat();
        file[at] = !file[at];
        let (head, rest) = file.split_at_mut(head.len());
        reseal(head);
        let head = match Head::parse(head) {
            Ok(head) if head.body_bytes() == rest.len() as u64 => head,
            _ => continue,
        };
        let index = Index::new(head, InMemory(rest.to_vec()));
        for n in 0..3 {
            let failed = [
                index.labels(n).is_err(),
                index.fields(n).is_err(),
                index.sources(n).is_err(),
                index.find(&format!("cat/{n}")).is_err(),
            ];
            failures += usize::from(failed.contains(&true));
        }
    }
    assert!(failures > 0);
}

#[test]
fn parts_give_the_same_index_however_they_were_compressed_and_joined() {
    let labels = |n| (0..n % 3).collect();
    let mut joined = Builder::default();
    let parts = [
        0..5,
        5..30_000,
        30_000..30_000,
        30_000..30_007,
        30_007..30_100,
    ];
    for (at, samples) in parts.into_iter().enumerate() {
        let mut part = builder(samples, labels);
        if at == 3 {
            part.compact();
        }
        joined.append(part, 0);
    }
    assert!(head_and_body(joined) == head_and_body(builder(0..30_100, labels)));
}

#[test]
fn entry_points_read_back_whether_they_were_held_or_moved_out() {
    let value = |n: u32| vec![n as u8; if n % 3 == 1 { n as usize } else { 0 }];
    let keep = |bytes: &[u8]| -> Result<Reload, Error> {
        let bytes = bytes.to_vec();
        Ok(std::sync::Arc::new(move || Ok(bytes.clone())))
    };
    let mut joined = Builder::default();
    for (at, numbers) in [0..1, 1..6, 6..7, 7..9, 9..12].into_iter().enumerate() {
        let mut part = builder(numbers.clone(), |_| vec![]);
        for (position, n) in (0..).zip(numbers) {
            part.entry_points().add(position, &value(n));
        }
        if at == 3 {
            part.entry_points().move_out(keep).unwrap();
        }
        joined.append(part, 0);
    }
    let index = open(joined);
    for n in 0..12 {
        assert_eq!(index.entry_points(n.into()).unwrap(), value(n));
    }
    let (head, _) = index.parts();
    assert_eq!(head.first_entry_point_page(), Some(1));
    assert_eq!(head.entry_point_bytes(), 13 * 8 + 1 + 4 + 7 + 10);

    let without = open(builder(0..3, |_| vec![]));
    assert_eq!(without.entry_point_bytes(), 0);
    assert!(without.entry_points(1).unwrap().is_empty());
}
