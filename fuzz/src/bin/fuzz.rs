//! libFuzzer on the target that `SHARDPACK_FUZZ` names; see `fuzz/run`.

#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let name = std::env::var("SHARDPACK_FUZZ").unwrap_or_default();
    let (_, target) = shardpack_fuzz::TARGETS
        .into_iter()
        .find(|(known, _)| *known == name)
        .expect("SHARDPACK_FUZZ names a target");
    target
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| TARGET(data));
