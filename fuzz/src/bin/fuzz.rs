//! libFuzzer on the target that `SHARDPACK_FUZZ` names; see `fuzz/run`.

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let name = std::env::var("SHARDPACK_FUZZ").unwrap_or_default();
    shardpack_fuzz::TARGETS
        .iter()
        .find(|(known, _)| *known == name)
        .expect("SHARDPACK_FUZZ names a target")
        .1
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| TARGET(data));
