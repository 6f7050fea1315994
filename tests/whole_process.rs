//! What involves the whole process: signals, descriptor limits, allocation, exit and threads.

#[path = "support/allocations.rs"]
mod allocations;
mod support;

use std::cell::RefCell;
use std::error::Error;
use std::io::{self, ErrorKind, Read, Write};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;
use std::{process, thread};

use allocations::allocations;
use coloop::net::{TcpListener, TcpStream};
use coloop::{
    Builder, EventLoop, Events, Item, PollFd, co_poll, run, select, sleep, spawn, sync, yield_now,
};
use nix::sys::pthread::{pthread_kill, pthread_self};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use support::*;

fn handle(signal: Signal, handler: SigHandler) {
    // SAFETY: the handlers here only count.
    unsafe { sigaction(signal, &SigAction::new(handler, SaFlags::empty(), SigSet::empty())) }
        .unwrap();
}

#[test]
fn signals_neither_end_a_wait_nor_start_it_again() {
    static SIGNALS: AtomicUsize = AtomicUsize::new(0);
    static DONE: AtomicBool = AtomicBool::new(false);
    extern "C" fn count(_: libc::c_int) {
        SIGNALS.fetch_add(1, Relaxed);
    }
    in_own_process(|| {
        handle(Signal::SIGUSR1, SigHandler::Handler(count));
        let target = pthread_self();
        let storm = thread::spawn(move || {
            while !DONE.load(Relaxed) {
                pthread_kill(target, Signal::SIGUSR1).unwrap();
                thread::sleep(MS / 2);
            }
        });
        let (near, _far) = pair();
        near.set_read_timeout(Some(40 * MS)).unwrap();
        let waits: [&dyn Fn(); 3] = [
            &|| sleep(40 * MS).unwrap(),
            &|| assert_eq!(co_poll(&mut [], Some(40 * MS)).unwrap(), 0),
            &|| assert_eq!((&near).read(&mut [0]).unwrap_err().kind(), ErrorKind::TimedOut),
        ];
        let assert_full_length = |wait: &dyn Fn()| {
            let start = Instant::now();
            wait();
            assert!(start.elapsed() >= 40 * MS);
        };
        while SIGNALS.load(Relaxed) < 100 {
            waits.into_iter().for_each(assert_full_length);
            run(|| waits.into_iter().for_each(assert_full_length));
            assert_full_length(&|| EventLoop::current().unwrap().turn(Some(40 * MS)).unwrap());
        }
        DONE.store(true, Relaxed);
        storm.join().unwrap();
    });
}

#[test]
fn writing_to_a_closed_connection_raises_no_sigpipe() {
    in_own_process(|| {
        handle(Signal::SIGPIPE, SigHandler::SigDfl);
        run(|| {
            let (mut near, _) = pair();
            while near.write(b"x").is_ok() {}
            assert_eq!(near.write(b"x").unwrap_err().kind(), ErrorKind::BrokenPipe);
            let vectored = near.write_vectored(&[io::IoSlice::new(b"x")]);
            assert_eq!(vectored.unwrap_err().kind(), ErrorKind::BrokenPipe);
        });
    });
}

#[test]
fn running_out_of_descriptors_names_the_limit_and_loses_no_connection() {
    #[track_caller]
    fn assert_names_the_limit<T: std::fmt::Debug>(result: io::Result<T>) {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::QuotaExceeded);
        assert_contains(&error, "RLIMIT_NOFILE (`ulimit -n`), which is 64");
        let source: &io::Error = error.source().unwrap().downcast_ref().unwrap();
        assert_eq!(source.raw_os_error(), Some(libc::EMFILE));
    }
    in_own_process(|| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let client = TcpStream::connect(address).unwrap();
        let mut files = use_up_descriptors();

        assert_names_the_limit(EventLoop::current());
        assert_names_the_limit(Builder::new().run(|| ()));
        files.pop();
        assert_names_the_limit(EventLoop::current());
        files.pop();
        run(|| {
            assert_names_the_limit(TcpListener::bind("127.0.0.1:0"));
            assert_names_the_limit(TcpStream::connect(address));
            assert_names_the_limit(TcpStream::connect(("localhost", address.port())));
            assert_names_the_limit(coloop::net::UdpSocket::bind("127.0.0.1:0"));
            assert_names_the_limit(coloop::net::UnixStream::pair());
            assert_names_the_limit(coloop::fs::read("/dev/null"));
            assert_names_the_limit(listener.accept());
            assert_contains(
                co_poll(&mut [PollFd::from_raw(-1, Events::IN); 65], None).unwrap_err(),
                "RLIMIT_NOFILE",
            );
            files.pop();
            assert_eq!(listener.accept().unwrap().1, client.local_addr().unwrap());
        });
    });
}

fn assert_steady_state_allocates_nothing(mut round: impl FnMut()) {
    (0..20).for_each(|_| round());
    let before = allocations();
    (0..50).for_each(|_| round());
    assert_eq!(allocations(), before);
}

#[test]
fn the_steady_state_allocates_nothing() {
    in_own_process(|| {
        run(|| {
            let (mut near, far) = pair();
            near.set_read_timeout(Some(LONG)).unwrap();
            spawn(move || io::copy(&mut &far, &mut &far));
            let pipes = [(); 3].map(|()| io::pipe().unwrap());
            let mut fds = pipes.each_ref().map(|(reader, _)| PollFd::new(reader, Events::IN));
            let item = Item::new(|_, _| ());
            let round = || {
                near.write_all(b"x").unwrap();
                near.read_exact(&mut [0]).unwrap();
                spawn(yield_now).join().unwrap();
                item.watch(&pipes[0].1, Events::OUT).unwrap();
                sleep(MS / 10).unwrap();
                co_poll(&mut fds, Some(MS / 10)).unwrap();
            };
            assert_steady_state_allocates_nothing(round);
        });
    });
}

#[test]
fn steady_waits_of_every_kind_allocate_nothing() {
    in_own_process(|| {
        run(|| {
            let (stacks, stop) = (one_shared_stack(), coloop::CancelScope::new());
            let ((ask, questions), (answer, answers)) = (sync::channel(0), sync::channel(0));
            for _ in 0..3 {
                let (questions, answer) = (questions.clone(), answer.clone());
                spawn_shared(&stacks, move || questions.iter().try_for_each(|it| answer.send(it)));
            }
            let (condvar, mutex) = (sync::Condvar::new(), sync::Mutex::new(()));
            let round = || {
                (0..3).for_each(|_| ask.send([0_u8; 100]).unwrap());
                let mut arms = [(); 8].map(|()| select::recv(&answers));
                (0..3).for_each(|_| _ = select::wait(&mut arms[..]).unwrap());
                select::wait((&mut arms[..], select::after(MS / 10))).unwrap();
                let _held = mutex.lock();
                let nested = || stop.run(|| coloop::shield(|| condvar.wait_timeout(MS / 10)));
                coloop::timeout(LONG, nested).unwrap().unwrap().unwrap();
                coloop::timeout(MS / 10, || mutex.lock()).unwrap_err();
            };
            assert_steady_state_allocates_nothing(round);
        });
    });
}

#[test]
fn a_thread_that_never_turns_its_loop_frees_what_was_woken() {
    assert_leaks_nothing(|_| {
        let (sender, receiver) = sync::channel(1);
        let _woken = started(move || receiver.recv());
        sender.send(()).unwrap();
    });
}

#[test]
fn a_thread_that_ends_closes_its_loop_whatever_its_tasks_hold() {
    in_own_process(|| {
        let count = || std::fs::read_dir("/proc/self/fd").unwrap().count();
        let before = count();
        let work = || {
            let (reader, _writer) = io::pipe().unwrap();
            let mut adapter = coloop::io::Adapter::new(reader).unwrap();
            coloop::timeout(MS, || adapter.read(&mut [0])).unwrap_err();
            spawn(move || drop(adapter));
        };
        thread::spawn(work).join().unwrap();
        assert_eq!(count(), before);
    });
}

#[test]
fn exit_inside_a_coroutine_is_clean() {
    let output = output_of(|| {
        run(|| {
            spawn(|| sleep(LONG));
            yield_now();
            process::exit(42)
        })
    });
    assert_eq!(output.status.code(), Some(42));
}

#[test]
fn the_runtime_works_in_thread_local_destructors() {
    static REACHED: AtomicUsize = AtomicUsize::new(0);
    thread_local! {
        static KEPT: RefCell<Vec<Box<dyn std::any::Any>>> = const { RefCell::new(Vec::new()) };
    }
    let keep = |value: Box<dyn std::any::Any>| KEPT.with_borrow_mut(|kept| kept.push(value));
    let work = move || {
        keep(Box::new(defer(|| {
            _ = REACHED.fetch_add(run(|| sleep(MS).map_or(0, |()| 1)), Relaxed)
        })));
        let sleeper = coloop::co_create(|| {
            let _local = defer(|| _ = REACHED.fetch_add(1, Relaxed));
            _ = sleep(LONG);
        });
        coloop::co_resume(sleeper.as_ref().unwrap()).unwrap();
        keep(Box::new((sleeper, run(pair))));
    };
    thread::spawn(work).join().unwrap();
    assert_eq!(REACHED.load(Relaxed), 2);
}

#[test]
fn each_thread_has_a_loop_of_its_own() {
    let sum = |base: u64| {
        move || {
            run(|| {
                let tasks: Vec<_> =
                    (0..100).map(|index| spawn(move || sleep(MS).map(|()| base + index))).collect();
                tasks.into_iter().map(|task| task.join().unwrap().unwrap()).sum::<u64>()
            })
        }
    };
    let threads = [0, 1000, 2000].map(|base| thread::spawn(sum(base)));
    assert_eq!(threads.map(|thread| thread.join().unwrap()), [4950, 104_950, 204_950]);
}

#[test]
fn the_end_of_a_thread_unwinds_nothing_and_survives_a_destructors_panic() {
    static UNWOUND: AtomicBool = AtomicBool::new(false);
    let work = || {
        let suspended = coloop::co_create(|| {
            let _local = defer(|| UNWOUND.store(true, Relaxed));
            coloop::co_yield_ct();
        });
        coloop::co_resume(suspended.as_ref().unwrap()).unwrap();
        let held = (suspended, defer(|| panic!("boom")));
        Item::new(move |_, _| _ = &held).set_timeout(LONG);
    };
    thread::spawn(work).join().unwrap();
    assert!(!UNWOUND.load(Relaxed));
}

#[test]
fn switching_out_through_another_library_aborts_before_it_can_corrupt() {
    let output = output_of(|| {
        let mut foreign =
            corosensei::Coroutine::<(), (), ()>::new(|yielder, ()| run(|| yielder.suspend(())));
        foreign.resume(());
        let ours = coloop::co_create(move || _ = foreign.resume(())).unwrap();
        _ = coloop::co_resume(&ours);
    });
    assert_contains(String::from_utf8_lossy(&output.stderr), "another library switched stacks");
}
