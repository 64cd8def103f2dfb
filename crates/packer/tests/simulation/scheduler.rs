//! Lets one run at a time use the store, for as many operations as the schedule gives it.

use std::sync::{Condvar, Mutex, MutexGuard};

use fastrand::Rng;
use shardpack_packer::{Error, ErrorKind, Result};
use shardpack_runtime::ErrorExt;

use crate::checker::Checker;
use crate::jobs::Fingerprint;

/// What one run is let to do before the next turn.
#[derive(Debug, Clone, Copy)]
pub struct Turn {
    pub run: usize,
    pub operations: usize,
    /// Whether the run is then killed. Otherwise it pauses.
    pub kills: bool,
}

pub struct Scheduler {
    state: Mutex<State>,
    /// One for each run.
    woken: Vec<Condvar>,
}

pub struct State {
    turn: Turn,
    rng: Rng,
    /// A blob mount has one writer at a time, so a run there can be killed but not paused.
    may_pause: bool,
    unfinished: Vec<usize>,
    pub checker: Checker,
    pub log: Vec<String>,
    pub operations: u64,
}

impl Scheduler {
    pub fn new(first: Turn, rng: Rng, may_pause: bool, checker: Checker) -> Self {
        let unfinished = Vec::from_iter(0..checker.jobs.len());
        let woken = unfinished.iter().map(|_| Condvar::new()).collect();
        let log = vec![format!("{first:?}")];
        let state = State {
            turn: first,
            rng,
            may_pause,
            unfinished,
            checker,
            log,
            operations: 0,
        };
        Self {
            state: Mutex::new(state),
            woken,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Waits until it is this run's turn.
    pub fn wait(&self, run: usize) -> MutexGuard<'_, State> {
        self.woken[run]
            .wait_while(self.state(), |state| state.turn.run != run)
            .unwrap()
    }

    /// Called before each of a run's operations. A run that has been killed can do none.
    pub fn admit(&self, run: usize) -> Result<()> {
        let mut state = self.wait(run);
        state.checker.check(run);
        while state.turn.operations == 0 {
            if state.turn.kills {
                state.checker.note_kill(run);
                return Err(Error::new(ErrorKind::Storage, "it was killed"));
            }
            self.pass_on(state);
            state = self.wait(run);
        }
        state.turn.operations -= 1;
        state.operations += 1;
        Ok(())
    }

    pub fn finish(&self, run: usize, result: &Result<Fingerprint>) {
        let mut state = self.wait(run);
        state.checker.check(run);
        state.checker.check_result(run, result);
        let ending = match result {
            Ok(_) => "it has succeeded".into(),
            Err(error) => error.to_string(),
        };
        state.log.push(format!("run {run} ends: {ending}"));
        state.unfinished.retain(|&other| other != run);
        self.pass_on(state);
    }

    fn pass_on(&self, mut state: MutexGuard<'_, State>) {
        if let Some(turn) = state.draw_turn() {
            state.turn = turn;
            state.log.push(format!("{turn:?}"));
            drop(state);
            self.woken[turn.run].notify_all();
        }
    }
}

impl State {
    fn draw_turn(&mut self) -> Option<Turn> {
        let run = *self.rng.choice(&self.unfinished)?;
        let operations = match self.rng.u8(0..10) {
            0..3 => usize::MAX,
            3..6 => self.rng.usize(1..8),
            _ => self.rng.usize(1..80),
        };
        let kills = !self.may_pause || self.rng.u8(0..8) == 0;
        Some(Turn {
            run,
            operations,
            kills,
        })
    }
}
