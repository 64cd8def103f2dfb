//! Whole passes over the golden datasets.

use std::path::{Path, PathBuf};

use serde_json::Value;
use shardpack_augment::{Size, Transform};
use shardpack_reader_core::Dataset;
use shardpack_runtime::ErrorKind;

use crate::{Batch, Batches, Loader, OnError, Options, Ranks, Shuffle, State};

fn golden(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../format-spec/golden");
    folder.join(name)
}

fn loader(dataset: &str, options: Options) -> Loader {
    Loader::new(Dataset::open(golden(dataset)).unwrap(), options).unwrap()
}

fn keys(batch: Batch) -> Vec<String> {
    let keys = batch.samples.iter().map(|sample| sample.key().unwrap());
    keys.collect()
}

fn all_keys(batches: Batches) -> Vec<Vec<String>> {
    batches.map(|batch| keys(batch.unwrap())).collect()
}

#[test]
fn the_ranks_share_each_sample_of_an_epoch_once() {
    let dataset = Dataset::open(golden("tar")).unwrap();
    for shuffle in [
        Shuffle::None,
        Shuffle::Blocks,
        Shuffle::ForcedBlocks,
        Shuffle::Full,
    ] {
        let mut seen = Vec::new();
        for rank in 0..2 {
            let mut options = Options::new(2);
            options.shuffle = shuffle;
            options.ranks = Ranks::new(rank, 2).unwrap();
            let batches = all_keys(loader("tar", options).iter().unwrap());
            assert_eq!(batches.len(), 2);
            seen.extend(batches.concat());
        }
        let mut indices = Vec::from_iter(seen.iter().map(|key| dataset.find(key).unwrap()));
        indices.sort_unstable();
        assert_eq!(indices, Vec::from_iter((0..dataset.len()).map(Some)));
    }
}

#[test]
fn a_checkpoint_counts_only_the_batches_that_were_handed_out() {
    let original = loader("tar", Options::new(2));
    let mut batches = original.iter().unwrap();
    batches.next().unwrap().unwrap();
    let saved = original.state().to_json();
    let rest = all_keys(batches);

    let resumed = loader("tar", Options::new(2));
    resumed
        .load_state(&State::from_json(&saved).unwrap())
        .unwrap();
    assert_eq!(resumed.len().unwrap(), rest.len() as u64);
    assert_eq!(all_keys(resumed.iter().unwrap()), rest);
    assert_eq!(resumed.state(), original.state());
    let state: Value = serde_json::from_str(&resumed.state().to_json()).unwrap();
    assert_eq!(
        (&state["epoch"], &state["position"]),
        (&1.into(), &0.into())
    );
}

#[test]
fn a_checkpoint_of_another_seed_is_refused_with_both_values() {
    let mut options = Options::new(2);
    options.seed = 5;
    let saved = loader("tar", options).state();
    let error = loader("tar", Options::new(2))
        .load_state(&saved)
        .unwrap_err();
    assert!(
        error
            .to_string()
            .contains("seed is 5 in the state and 0 here")
    );
}

#[test]
fn a_bad_sample_ends_the_pass_unless_it_may_be_replaced() {
    let dataset = Dataset::open_split(golden("draws"), "damaged").unwrap();
    let mut options = Options::new(4);
    let size = Size::Exact([8, 8]);
    options.transform = Some(vec![Transform::Resize {
        size,
        max_size: None,
        interpolation: Default::default(),
    }]);
    let strict = Loader::new(dataset.clone(), options.clone()).unwrap();
    let mut batches = strict.iter().unwrap();
    let error = batches.find_map(Result::err).unwrap();
    assert_eq!(error.kind(), ErrorKind::Data);
    assert!(batches.next().is_none());

    options.on_error = OnError::Substitute;
    let loader = Loader::new(dataset, options).unwrap();
    for batch in loader.iter().unwrap() {
        let batch = batch.unwrap();
        assert_eq!(batch.images.unwrap().shape, [batch.samples.len(), 8, 8, 3]);
    }
    assert_eq!(loader.stats().substituted, 3);
}
