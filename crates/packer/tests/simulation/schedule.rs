//! One schedule from its seed: the store, what it holds at first, the runs, and the first turn.

use std::sync::Arc;
use std::{panic, thread};

use fastrand::Rng;
use shardpack_packer::{Error, ErrorKind};
use shardpack_runtime::ErrorExt;
use shardpack_storage::StoreExt;

use crate::faulty::{Faulty, Medium};
use crate::jobs::{Inputs, JOBS, Job};
use crate::turns::{Turn, Turns};
use crate::watch::Watch;

/// Each kind of store, and whether the first run is killed there or paused.
const SETTINGS: [(Medium, bool); 5] = [
    (Medium::Disk, false),
    (Medium::Disk, true),
    (Medium::ObjectStore, false),
    (Medium::ObjectStore, true),
    (Medium::BlobMount, true),
];
/// No run that is left alone takes more.
const MAX_OPERATIONS: usize = 125;
const DAMAGED: [&str; 2] = ["train-000001.tar", "val-g1.index"];

pub struct Played {
    pub faults: Vec<String>,
    pub story: Vec<String>,
    pub operations: u64,
}

pub fn play(seed: u64, inputs: &Inputs) -> Played {
    // Each 10,000 seeds stop a first run of each kind before each of its operations, in each setting.
    let mut digits = seed as usize;
    let mut digit = |base: usize| {
        let digit = digits % base;
        digits /= base;
        digit
    };
    let (medium, kills) = SETTINGS[digit(SETTINGS.len())];
    let mut jobs = vec![JOBS[digit(JOBS.len())]];
    let first = Turn {
        run: 0,
        operations: digit(MAX_OPERATIONS),
        kills,
    };

    let mut rng = Rng::with_seed(seed);
    for _ in 0..rng.usize(2..=3) {
        // A job is often run again, which resumes it.
        let pool: &[Job] = if rng.u8(0..4) == 0 { &jobs } else { &JOBS };
        jobs.push(pool[rng.usize(..pool.len())]);
    }
    let (faulty, damaged) = first_state(&mut rng, medium, inputs);
    let opening = format!(
        "{jobs:?} on {medium:?}, which has {:?}; damaged: {damaged:?}",
        faulty.files().keys()
    );
    let watch = Watch::new(&faulty, medium, jobs.clone(), damaged);
    let turns = Arc::new(Turns::new(first, rng, medium != Medium::BlobMount, watch));

    thread::scope(|scope| {
        for (run, &job) in jobs.iter().enumerate() {
            let (turns, gate) = (&turns, Arc::clone(&turns));
            let store = faulty.behind(move || gate.admit(run)).store();
            scope.spawn(move || {
                drop(turns.wait(run));
                let result =
                    panic::catch_unwind(panic::AssertUnwindSafe(|| inputs.run(job, run, &store)));
                turns.finish(
                    run,
                    &result.unwrap_or_else(|_| Err(Error::new(ErrorKind::Interrupted, "a panic"))),
                );
            });
        }
    });

    let mut state = turns.state();
    state
        .watch
        .check_recovery(inputs.overwrite_all(&faulty.store()));
    let story = [opening].into_iter().chain(state.story.drain(..)).collect();
    let faults = state
        .watch
        .faults
        .iter()
        .map(|(check, fault)| format!("{check}: on {medium:?}, {fault}"));
    Played {
        faults: faults.collect(),
        story,
        operations: state.operations,
    }
}

/// An empty store, a dataset, or a dataset with a damaged file.
fn first_state(rng: &mut Rng, medium: Medium, inputs: &Inputs) -> (Faulty, Option<&'static str>) {
    match rng.u8(0..6) {
        0..2 => (Faulty::new(medium), None),
        2..5 => (inputs.packed(medium), None),
        _ => {
            let (faulty, path) = (inputs.packed(medium), DAMAGED[rng.usize(..DAMAGED.len())]);
            faulty.store().remove(path).unwrap();
            faulty.store().write(path, b"damaged").unwrap();
            (faulty, Some(path))
        }
    }
}

#[test]
fn the_first_turn_can_stop_a_run_before_any_of_its_operations() {
    use std::sync::atomic::{AtomicUsize, Ordering};

    let inputs = Inputs::new();
    for (medium, _) in SETTINGS {
        for (job, seed) in JOBS
            .into_iter()
            .flat_map(|job| (0..20).map(move |seed| (job, seed)))
        {
            let (faulty, _) = first_state(&mut Rng::with_seed(seed), medium, &inputs);
            let operations = Arc::new(AtomicUsize::new(0));
            let counter = Arc::clone(&operations);
            let counted = faulty.behind(move || {
                counter.fetch_add(1, Ordering::Relaxed);
                Ok(())
            });
            let _ = inputs.run(job, 0, &counted.store());
            let operations = operations.load(Ordering::Relaxed);
            assert!(
                operations <= MAX_OPERATIONS,
                "{job:?} on {medium:?} takes {operations}"
            );
        }
    }
}
