//! Runs three or four jobs at once on a fake store, and pauses, kills and wakes them between
//! storage operations. After each operation, whatever is committed must be whole.
//!
//! A seed decides all of a schedule. `SCHEDULES` says how many to run, and `FIRST_SEED` where to
//! begin.

mod checker;
#[path = "../faulty/mod.rs"]
mod faulty;
mod jobs;
mod schedule;
mod scheduler;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, thread};

use crate::jobs::{Inputs, JOBS};

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().expect(name))
}

#[test]
fn whatever_is_committed_stays_whole_under_any_schedule() {
    let first_seed = setting("FIRST_SEED", 0);
    let schedules = setting("SCHEDULES", schedule::ROUND);
    let next_seed = AtomicU64::new(first_seed);
    let operations = AtomicU64::new(0);
    let faults = Mutex::new(BTreeMap::<String, Vec<u64>>::new());
    let work = || {
        let inputs = Inputs::new();
        loop {
            let seed = next_seed.fetch_add(1, Ordering::Relaxed);
            if seed >= first_seed + schedules {
                break;
            }
            let played = schedule::play(seed, &JOBS, &inputs);
            operations.fetch_add(played.operations, Ordering::Relaxed);
            if schedules == 1 {
                println!("{}", played.log.join("\n"));
            }
            for fault in played.faults {
                faults.lock().unwrap().entry(fault).or_default().push(seed);
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..shardpack_runtime::limits::cores() {
            scope.spawn(work);
        }
    });

    let faults = faults.into_inner().unwrap();
    for (fault, seeds) in &faults {
        let first = seeds.iter().min().unwrap();
        println!("{fault}: {} schedules, such as seed {first}", seeds.len());
    }
    let operations = operations.into_inner();
    println!("{schedules} schedules, {operations} storage operations");
    assert!(
        faults.is_empty(),
        "to see one of them, set FIRST_SEED and SCHEDULES=1"
    );
}

#[test]
fn a_seed_gives_the_same_schedule_each_time() {
    let inputs = Inputs::new();
    for seed in (0..10_000).step_by(97) {
        let play = || schedule::play(seed, &JOBS, &inputs).log;
        assert_eq!(play(), play());
    }
}

#[test]
fn schedules_that_are_rare_and_have_found_a_fault_pass() {
    let inputs = Inputs::new();
    // These seeds count in the first 16 kinds of run.
    for seed in [
        32_627, 50_972, 63_147, 65_807, 66_447, 83_117, 91_918, 93_027, 281_723, 905_803,
    ] {
        assert_eq!(
            schedule::play(seed, &JOBS[..16], &inputs).faults,
            [""; 0],
            "seed {seed}"
        );
    }
}
