//! The pool for blocking work.

mod support;

use std::io::ErrorKind;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;
use std::{panic, thread};

use coloop::remote::BlockingPool;
use coloop::{Elapsed, run, select, spawn_blocking, timeout};
use nix::sys::resource::{Resource, setrlimit};
use support::*;

#[test]
fn a_job_gives_its_result_or_its_panic_and_the_pool_goes_on() {
    let pool = BlockingPool::new(1, LONG);
    let check = || {
        let failed = pool.spawn(|| panic::resume_unwind(Box::new("boom"))).unwrap().join();
        assert_eq!(failed.unwrap_err().to_string(), "the task panicked: boom");
        // The worker drops a result that nobody wants.
        let (open, gate) = mpsc::channel::<()>();
        let bomb = move || gate.recv().map_err(|_| defer(|| panic::resume_unwind(Box::new(()))));
        drop((pool.spawn(bomb), open));
        assert_ne!(
            pool.spawn(|| thread::current().id()).unwrap().join().unwrap(),
            thread::current().id()
        );
    };
    check();
    run(check);
}

#[test]
fn as_many_jobs_run_at_once_as_the_limit_says_and_no_more() {
    let pool = BlockingPool::new(8, LONG);
    let shared = Arc::new((Barrier::new(8), AtomicUsize::new(0)));
    run(|| {
        let job = move || {
            let (all, running) = &*shared;
            let count = running.fetch_add(1, SeqCst) + 1;
            all.wait();
            running.fetch_sub(1, SeqCst);
            count
        };
        let jobs: Vec<_> = (0..80).map(|_| pool.spawn(job.clone()).unwrap()).collect();
        assert_eq!(jobs.into_iter().map(|job| job.join().unwrap()).max(), Some(8));
    });
    assert_eq!(pool.threads(), 8);
}

#[test]
fn the_pool_shrinks_under_a_trickle_and_to_nothing_and_grows_again() {
    let pool = BlockingPool::new(6, 50 * MS);
    for _ in 0..2 {
        let all = Arc::new(Barrier::new(6));
        let jobs = [(); 6].map(|()| pool.spawn(with!(all => move || all.wait())).unwrap());
        jobs.into_iter().for_each(|job| _ = job.join().unwrap());
        eventually(|| pool.spawn(|| ()).unwrap().join().is_ok() && pool.threads() <= 2);
        eventually(|| pool.threads() == 0);
    }
}

#[test]
fn no_job_is_stranded_by_a_worker_that_is_just_ending() {
    let pool = BlockingPool::new(2, Duration::ZERO);
    run(|| {
        (0..1000).for_each(|it| assert_eq!(pool.spawn(move || it).unwrap().join().unwrap(), it))
    });
}

#[test]
fn cancelling_withdraws_a_job_only_before_it_starts() {
    let pool = BlockingPool::new(1, LONG);
    let (started, (open, gate)) = (Arc::new(Barrier::new(2)), mpsc::channel());
    let running = pool.spawn(with!(started => move || (started.wait(), gate.recv()).1)).unwrap();
    let queued = pool.spawn(|| std::process::abort()).unwrap();
    started.wait();
    run(|| {
        assert_eq!(timeout(2 * MS, || running.wait()), Err(Elapsed));
        running.cancel();
        queued.cancel();
        assert!(queued.join().is_err_and(|error| error.is_cancelled()));
        coloop::spawn(move || open.send(7));
        assert_eq!(select::wait(select::remote::finished(&running)), Ok(()));
        assert_eq!(running.join().unwrap(), Ok(7));
        pool.spawn(|| ()).unwrap().join().unwrap();
    });
}

#[test]
fn a_job_outlives_the_loop_that_spawned_it() {
    let (open, gate) = mpsc::channel();
    let start = || {
        let job = spawn_blocking(move || gate.recv());
        assert!(run(|| timeout(MS, || job.wait())).is_err());
        job
    };
    let job = thread::spawn(start).join().unwrap();
    open.send(7).unwrap();
    assert_eq!(job.join().unwrap(), Ok(7));
}

#[test]
fn a_pool_that_cannot_start_a_thread_says_so_and_recovers() {
    in_own_process(|| {
        let pool = BlockingPool::new(1, LONG);
        // Unlike a limit on threads, this holds for root too.
        setrlimit(Resource::RLIMIT_AS, 0, libc::RLIM_INFINITY).unwrap();
        let refused = pool.spawn(std::process::abort);
        setrlimit(Resource::RLIMIT_AS, libc::RLIM_INFINITY, libc::RLIM_INFINITY).unwrap();
        let error = refused.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::QuotaExceeded);
        assert_contains(error, "cannot start another thread");
        assert_eq!(pool.spawn(|| 7).unwrap().join().unwrap(), 7);
    });
}
