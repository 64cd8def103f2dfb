//! One schedule from its seed: the store, what it holds at first, the runs, and the first turn.

use std::sync::Arc;
use std::{panic, thread};

use fastrand::Rng;
use shardpack_packer::{Error, ErrorKind};
use shardpack_runtime::ErrorExt;
use shardpack_storage::StoreExt;

use crate::checker::Checker;
use crate::faulty::{Faulty, Medium};
use crate::jobs::{Inputs, JOBS, Job};
use crate::scheduler::{Scheduler, Turn};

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
    pub log: Vec<String>,
    pub operations: u64,
}

/// So many seeds stop a first run of each kind before each of its operations, in each setting.
pub const ROUND: u64 = (SETTINGS.len() * JOBS.len() * MAX_OPERATIONS) as u64;

pub fn play(seed: u64, kinds: &[Job], inputs: &Inputs) -> Played {
    let mut digits = seed as usize;
    let mut digit = |base: usize| {
        let digit = digits % base;
        digits /= base;
        digit
    };
    let (medium, kills) = SETTINGS[digit(SETTINGS.len())];
    let mut jobs = vec![kinds[digit(kinds.len())]];
    let first = Turn {
        run: 0,
        operations: digit(MAX_OPERATIONS),
        kills,
    };

    let mut rng = Rng::with_seed(seed);
    for _ in 0..rng.usize(2..=3) {
        // A job is often run again, which resumes it.
        let pool: &[Job] = if rng.u8(0..4) == 0 { &jobs } else { kinds };
        jobs.push(pool[rng.usize(..pool.len())]);
    }
    let (faulty, damaged) = first_state(&mut rng, medium, inputs);
    let opening = format!(
        "{jobs:?} on {medium:?}, which has {:?}; damaged: {damaged:?}",
        faulty.files().keys()
    );
    let checker = Checker::new(&faulty, medium, jobs.clone(), damaged);
    let scheduler = Arc::new(Scheduler::new(
        first,
        rng,
        medium != Medium::BlobMount,
        checker,
    ));

    thread::scope(|scope| {
        for (run, &job) in jobs.iter().enumerate() {
            let scheduler = &scheduler;
            let gate = Arc::clone(scheduler);
            let store = faulty.behind(move || gate.admit(run)).store();
            scope.spawn(move || {
                drop(scheduler.wait(run));
                let work = panic::AssertUnwindSafe(|| inputs.run(job, run, &store));
                let panicked = |_| Err(Error::new(ErrorKind::Interrupted, "a panic"));
                let result = panic::catch_unwind(work).unwrap_or_else(panicked);
                scheduler.finish(run, &result);
            });
        }
    });

    let mut state = scheduler.state();
    let overwritten = inputs.overwrite_all(&faulty.store());
    state.checker.check_recovery(overwritten);
    let mut log = vec![opening];
    log.append(&mut state.log);
    let mut faults = Vec::new();
    for (check, fault) in &state.checker.faults {
        faults.push(format!("{check}: on {medium:?}, {fault}"));
    }
    Played {
        faults,
        log,
        operations: state.operations,
    }
}

/// An empty store, a dataset, or a dataset with a damaged file.
fn first_state(rng: &mut Rng, medium: Medium, inputs: &Inputs) -> (Faulty, Option<&'static str>) {
    match rng.u8(0..6) {
        0..2 => (Faulty::new(medium), None),
        2..5 => (inputs.packed(medium), None),
        _ => {
            let faulty = inputs.packed(medium);
            let path = DAMAGED[rng.usize(..DAMAGED.len())];
            faulty.store().remove(path).unwrap();
            faulty.store().write(path, b"damaged").unwrap();
            (faulty, Some(path))
        }
    }
}

/// How many operations a run takes that is left alone.
fn count_operations(job: Job, faulty: &Faulty, inputs: &Inputs) -> usize {
    let before = faulty.operations();
    let _ = inputs.run(job, 0, &faulty.store());
    faulty.operations() - before
}

#[test]
fn the_first_turn_can_stop_a_run_before_any_of_its_operations() {
    let inputs = Inputs::new();
    for (medium, _) in SETTINGS {
        for job in JOBS {
            for seed in 0..20 {
                let (faulty, _) = first_state(&mut Rng::with_seed(seed), medium, &inputs);
                let count = count_operations(job, &faulty, &inputs);
                assert!(count <= MAX_OPERATIONS, "{job:?} on {medium:?}: {count}");
            }
        }
    }
}
