use shardpack_runtime::ErrorKind;

use super::*;
use crate::fixtures::{Folder, TAR_TRAILER, frame, tar, tar_entry};

const TAR: (ShardFormat, Compression) = (ShardFormat::Tar, Compression::None);
const TFRECORD: (ShardFormat, Compression) = (ShardFormat::TfRecord, Compression::None);
const TAR_ZSTD: (ShardFormat, Compression) = (ShardFormat::Tar, Compression::Zstd);

/// Each sample as `stem@offset+length`.
fn samples(shard: &[u8], encoding: (ShardFormat, Compression)) -> Result<Vec<String>> {
    let folder = Folder::new(&[("shard", shard)]);
    let file = ("shard", shard.len() as u64);
    let mut samples = Vec::new();
    let summary = walk(&folder.store(), file, encoding, &(), |extent| {
        assert!(shard[extent.offset as usize..].starts_with(extent.bytes));
        let stem = String::from_utf8(extent.stem.unwrap_or_default()).unwrap();
        samples.push(format!("{stem}@{}+{}", extent.offset, extent.bytes.len()));
        Ok(())
    })?;
    assert_eq!(summary.blake3, blake3::hash(shard).to_string());
    Ok(samples)
}

fn damage(shard: &[u8], encoding: (ShardFormat, Compression)) -> String {
    let error = samples(shard, encoding).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Data);
    error.message()
}

#[test]
fn members_in_a_row_with_one_stem_are_one_sample() {
    let shard = tar(&[
        ("v1.0/a.jpg", b"1"),
        ("v1.0/a.mask.png", b""),
        ("b.jpg", b"2"),
    ]);
    assert_eq!(
        samples(&shard, TAR).unwrap(),
        ["v1.0/a@0+1536", "b@1536+1024"]
    );
}

#[test]
fn folders_links_and_metadata_are_in_no_sample() {
    let shard = [
        tar_entry("x.d", b'5', b""),
        tar_entry("link.jpg", b'2', b""),
        tar(&[("__meta__/a.txt", b""), ("a.txt", b""), (".hidden", b"")]),
    ];
    assert_eq!(samples(&shard.concat(), TAR).unwrap(), ["a@1536+512"]);
}

#[test]
fn long_names_come_from_gnu_and_pax_headers() {
    let shard = [
        tar_entry("././@LongLink", b'L', b"gnu.txt\0"),
        tar_entry("cut", b'0', b""),
        tar_entry("header", b'x', b"16 path=pax.txt\n"),
        tar(&[("cut", b"")]),
    ];
    assert_eq!(
        samples(&shard.concat(), TAR).unwrap(),
        ["gnu@0+1536", "pax@1536+1536"]
    );
}

#[test]
fn samples_may_span_several_reads() {
    let data: Vec<u8> = (0..2_500_000u32).map(|n| (n % 251) as u8).collect();
    let shard = tar(&[
        ("a.bin", &data[..700_000]),
        ("b.bin", &data),
        ("c.bin", b""),
    ]);
    assert_eq!(
        samples(&shard, TAR).unwrap(),
        ["a@0+700928", "b@700928+2500608", "c@3201536+512"]
    );
}

#[test]
fn a_tar_that_is_cut_before_its_trailer_is_damaged() {
    let shard = tar(&[("a.txt", b"1"), ("README", b"2"), ("b.txt", b"3")]);
    for length in (0..=shard.len() - TAR_TRAILER.len()).step_by(256) {
        let message = damage(&shard[..length], TAR);
        assert!(message.contains("it is cut short"), "{length}: {message}");
    }
}

#[test]
fn bad_tar_headers_are_named_with_their_offset() {
    let mut flipped = tar(&[("a.txt", b"1"), ("b.txt", b"2")]);
    flipped[1024] ^= 1;
    assert_eq!(
        damage(&flipped, TAR),
        "at offset 1024: a tar header is damaged"
    );

    let sparse = tar_entry("a.txt", b'S', b"");
    assert_eq!(
        damage(&sparse, TAR),
        "at offset 0: a member is a sparse file"
    );

    let pax = tar_entry("header", b'x', b"99 path=a\n");
    assert_eq!(damage(&pax, TAR), "at offset 0: a pax header is malformed");
}

#[test]
fn megabytes_of_zeros_are_an_unfinished_download() {
    let mut shard = tar(&[("a.txt", b"1")]);
    shard.resize(3 << 20, 0);
    assert!(damage(&shard, TAR).starts_with("at offset 1024: megabytes of zeros"));
}

#[test]
fn each_record_is_a_sample_and_any_changed_byte_is_noticed() {
    let shard = [frame(b"abc"), frame(b"")].concat();
    assert_eq!(samples(&shard, TFRECORD).unwrap(), ["@0+19", "@19+16"]);
    for at in 0..shard.len() {
        let mut changed = shard.clone();
        changed[at] ^= 1;
        assert!(damage(&changed, TFRECORD).ends_with("fails its checksum"));
    }
    assert_eq!(
        damage(&shard[..33], TFRECORD),
        "at offset 19: it is cut short: the sample there needs 16 bytes, and 14 are left"
    );
}

#[test]
fn each_zstd_frame_is_a_sample_but_for_the_trailer() {
    let sample = zstd::bulk::compress(&tar_entry("a.txt", b'0', b"1"), 1).unwrap();
    let trailer = zstd::bulk::compress(&TAR_TRAILER, 1).unwrap();
    let shard = [&sample[..], &trailer].concat();
    assert_eq!(
        samples(&shard, TAR_ZSTD).unwrap(),
        [format!("@0+{}", sample.len())]
    );
    assert!(damage(&shard[..shard.len() - 1], TAR_ZSTD).ends_with("damaged or cut"));
}
