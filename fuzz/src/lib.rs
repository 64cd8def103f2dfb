//! One function for each parser. None may panic, hang or run out of memory, whatever its input.
//!
//! Checksums are made to fit, since a fuzzer would never get past them. The inputs that have found
//! a fault lie in `found/<target>/`, and the tests run them.

mod codec;
mod format;
mod objects;
mod source;
mod storage;

/// A target's name, and its function.
pub type Target = (&'static str, fn(&[u8]));

/// All targets.
pub const TARGETS: [Target; 9] = [
    ("manifest", format::manifest),
    ("index", format::index),
    ("shard", format::shard),
    ("image", codec::image),
    ("table", source::table),
    ("layout", source::layout),
    ("objects", objects::objects),
    ("archive", source::archive),
    ("location", storage::location),
];

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    #[test]
    fn the_inputs_that_found_a_fault_pass() {
        let found = Path::new(env!("CARGO_MANIFEST_DIR")).join("found");
        let mut count = 0;
        for (name, target) in super::TARGETS {
            target(b"");
            let Ok(inputs) = fs::read_dir(found.join(name)) else {
                continue;
            };
            for input in inputs {
                target(&fs::read(input.unwrap().path()).unwrap());
                count += 1;
            }
        }
        assert!(count > 0);
    }
}
