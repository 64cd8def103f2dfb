//! The budget of threads belongs to the process, so this test has a process to itself.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{RwLock, mpsc};
use std::time::Duration;

use shardpack_runtime::Pool;

#[test]
fn pools_share_a_budget_of_threads_and_each_gets_some() {
    const POOLS: usize = 20;
    const THREADS: usize = 64;
    static GATE: RwLock<()> = RwLock::new(());
    static RUNNING: AtomicUsize = AtomicUsize::new(0);
    let closed = GATE.write().unwrap();
    let mut tasks = Vec::new();
    for _ in 0..POOLS {
        let (pool, (began, has_begun)) = (Pool::new(THREADS), mpsc::channel());
        for _ in 0..THREADS {
            let began = began.clone();
            tasks.push(pool.spawn(move || {
                RUNNING.fetch_add(1, SeqCst);
                let _ = began.send(());
                drop(GATE.read());
                Ok(())
            }));
        }
        for _ in 0..2 {
            has_begun
                .recv_timeout(Duration::from_secs(60))
                .expect("a late pool still gets its share");
        }
    }
    // Threads that are over their share end only between jobs.
    assert!(RUNNING.load(SeqCst) < POOLS * THREADS * 2 / 3);
    drop(closed);
    tasks.into_iter().for_each(|task| task.wait().unwrap());
}
