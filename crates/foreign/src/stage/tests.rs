use std::io::Write;

use flate2::write::{GzEncoder, ZlibEncoder};

use crate::fixtures::{Folder, codes, keys, tar};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zlib(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn compressed_and_plain_shards_are_read_alike() {
    let [a, b, c, d] = ["a.txt", "b.txt", "c.txt", "d.txt"].map(|name| tar(&[(name, b"1")]));
    let folder = Folder::new(&[
        ("s-0.tar.gz", &gzip(&a)),
        ("s-1.tar.zst", &zstd::bulk::compress(&b, 1).unwrap()),
        ("s-2.tar.zlib", &zlib(&c)),
        ("s-3.tar", &d),
    ]);
    let indexed = folder.stage_and_index();
    assert_eq!(indexed.problems, []);
    assert_eq!(keys(&indexed), ["a", "b", "c", "d"]);
}

#[test]
fn a_cut_stream_and_one_that_holds_no_shard_are_left_out() {
    let whole = gzip(&tar(&[("a.txt", b"1")]));
    let folder = Folder::new(&[
        ("s-0.tgz", &gzip(b"some words")),
        ("s-1.tgz", &whole[..whole.len() - 4]),
        ("s-2.tgz", &whole),
    ]);
    let indexed = folder.stage_and_index();
    assert_eq!(
        codes(&indexed.problems),
        [("damaged", "s-1.tgz"), ("not-a-shard", "s-0.tgz")]
    );
    assert_eq!(keys(&indexed), ["a"]);
}
