//! A loop in the child of a `fork`. Each test has a process of its own.

mod support;

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc;
use std::{process, thread};

use coloop::net::{TcpListener, TcpStream, UnixStream};
use coloop::signal::{Signal, Signals};
use coloop::{
    EventLoop, Events, Item, PollFd, co_poll, remote, run, sleep, spawn, spawn_blocking, yield_now,
};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, alarm};
use support::*;

/// Calls `f` in a child, which then exits.
fn fork(f: impl FnOnce()) -> Pid {
    // SAFETY: glibc's allocator works after a fork, and the tests share no other lock with a
    // thread.
    match unsafe { nix::unistd::fork() }.unwrap() {
        ForkResult::Parent { child } => child,
        ForkResult::Child => {
            alarm::set(60);
            let code = panic::catch_unwind(AssertUnwindSafe(f)).map_or(1, |()| 0);
            // SAFETY: it only ends the process.
            unsafe { libc::_exit(code) }
        }
    }
}

#[track_caller]
fn assert_succeeds(child: Pid) {
    let mut status = WaitStatus::StillAlive;
    eventually(|| {
        status = waitpid(child, Some(WaitPidFlag::WNOHANG)).unwrap();
        status != WaitStatus::StillAlive
    });
    assert_eq!(status, WaitStatus::Exited(child, 0));
}

#[test]
fn workers_forked_from_a_running_loop_share_its_listener() {
    in_own_process(|| {
        run(|| {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let address = listener.local_addr().unwrap();
            let acceptor = spawn(move || write!(listener.accept()?.0, "{}", process::id()));
            yield_now();
            let workers = [(); 3].map(|()| fork(|| acceptor.wait().unwrap()));
            acceptor.cancel();
            let ask = |()| io::read_to_string(TcpStream::connect(address).unwrap()).unwrap();
            let (mut answers, mut expected) = ([(); 3].map(ask), workers.map(|it| it.to_string()));
            answers.sort();
            expected.sort();
            assert_eq!(answers, expected);
            workers.into_iter().for_each(assert_succeeds);
        });
    });
}

#[test]
fn every_kind_of_wait_goes_on_in_both_processes() {
    in_own_process(|| {
        run(|| {
            let ((near, mut far), (reader, mut writer)) = (pair(), io::pipe().unwrap());
            let (sender, receiver) = remote::channel(1);
            let (fire, fired) = coloop::sync::channel(1);
            let item = Item::new(move |_, activation| fire.try_send(activation.ready).unwrap());
            item.watch(&reader, Events::IN).unwrap();
            let signals = Signals::new([Signal::USR1]).unwrap();
            // None consumes what the other process waits for.
            let tasks = [
                spawn(move || near.peek(&mut [0]).unwrap() == 1),
                spawn(move || co_poll(&mut [PollFd::new(&reader, Events::IN)], None).unwrap() == 1),
                spawn(move || fired.recv() == Ok(Events::IN)),
                spawn(|| sleep(5 * MS).is_ok()),
                spawn(move || receiver.recv() == Ok(7)),
                spawn(move || signals.recv() == Ok(Signal::USR1)),
            ];
            yield_now();
            let finish = |tasks: &[_]| {
                let wake = with!(sender => move || {
                    thread::sleep(5 * MS);
                    nix::sys::signal::raise(nix::sys::signal::SIGUSR1).unwrap();
                    sender.send(7).unwrap();
                });
                thread::spawn(wake);
                tasks.iter().try_for_each(coloop::JoinHandle::wait).unwrap();
            };
            let mut tasks = Vec::from(tasks);
            let child = fork(|| {
                finish(&tasks);
                assert!(tasks.drain(..).all(|task| task.join().unwrap()));
            });
            far.write_all(b"x").and_then(|()| writer.write_all(b"x")).unwrap();
            finish(&tasks);
            assert!(tasks.drain(..).all(|task| task.join().unwrap()));
            assert_succeeds(child);
        });
    });
}

#[test]
fn what_the_child_drops_or_registers_does_not_touch_the_parent() {
    in_own_process(|| {
        run(|| {
            let (near, mut far) = UnixStream::pair().unwrap();
            // A lent descriptor is registered anew when it is dropped.
            let _lent = std::os::fd::AsFd::as_fd(&near);
            let reader = spawn(move || (&near).read(&mut [0]).unwrap_or(0));
            yield_now();
            let child = fork(|| {
                reader.cancel();
                reader.wait().unwrap();
            });
            assert_succeeds(child);
            far.write_all(b"x").unwrap();
            assert_eq!(reader.join().unwrap(), 1);
        });
    });
}

#[test]
fn the_child_leaves_pending_signals_and_the_flags_of_adapters_to_the_parent() {
    in_own_process(|| {
        let (signals, (reader, _writer)) =
            (Signals::new([Signal::USR1]).unwrap(), io::pipe().unwrap());
        let mut adapter = Some(coloop::io::Adapter::new(reader).unwrap());
        nix::sys::signal::raise(nix::sys::signal::SIGUSR1).unwrap();
        assert_succeeds(fork(|| {
            adapter.take();
            assert_eq!(signals.try_recv(), None);
        }));
        assert_eq!(signals.try_recv(), Some(Signal::USR1));
        assert!(coloop::timeout(MS, || adapter.unwrap().read(&mut [0])).is_err());
    });
}

#[test]
fn an_adapter_goes_on_in_the_child_after_the_parent_has_dropped_its_own() {
    in_own_process(|| {
        let ((reader, _writer), (mut told, mut tell)) = (io::pipe().unwrap(), io::pipe().unwrap());
        let mut adapter = coloop::io::Adapter::new(reader).unwrap();
        let child = fork(|| {
            told.read_exact(&mut [0]).unwrap();
            assert!(coloop::timeout(MS, || adapter.read(&mut [0])).is_err());
        });
        drop(adapter);
        tell.write_all(b"x").unwrap();
        assert_succeeds(child);
    });
}

#[test]
fn the_child_has_its_own_pool_and_handle_but_not_the_other_threads() {
    in_own_process(|| {
        let ((open, gate), (sender, handles)) = (mpsc::channel(), mpsc::channel());
        thread::spawn(move || {
            sender.send(EventLoop::current().unwrap().handle()).unwrap();
            run(|| sleep(LONG))
        });
        let (other, own) = (handles.recv().unwrap(), EventLoop::current().unwrap().handle());
        run(|| {
            let unfinished = spawn(|| spawn_blocking(move || gate.recv()).join().ok());
            spawn_blocking(|| ()).join().unwrap();
            sleep(5 * MS).unwrap();
            let mut unfinished = Some(unfinished);
            let child = fork(|| {
                assert_eq!(unfinished.take().unwrap().join().unwrap(), None);
                assert!(other.spawn(|| ()).is_err());
                let through_both =
                    spawn_blocking(with!(own => move || own.spawn(|| 7).unwrap().join()));
                assert_eq!(through_both.join().unwrap().unwrap(), 7);
                assert_succeeds(fork(|| assert_eq!(spawn_blocking(|| 8).join().unwrap(), 8)));
            });
            assert_succeeds(child);
            open.send(()).unwrap();
            assert_eq!(unfinished.unwrap().join().unwrap(), Some(Ok(())));
            other.spawn(|| ()).unwrap().join().unwrap();
        });
    });
}

#[test]
fn forking_while_other_threads_hold_the_locks_strands_no_child() {
    in_own_process(|| {
        let own = EventLoop::current().unwrap().handle();
        let busy = with!(own => move || {
            while let Ok(task) = own.spawn(|| ()) {
                _ = (spawn_blocking(|| ()).join(), task.join());
            }
        });
        // Starting a thread takes locks of std's, which are not ours to repair.
        spawn_blocking(|| ()).join().unwrap();
        thread::spawn(busy);
        run(|| {
            for _ in 0..100 {
                assert_succeeds(fork(|| {
                    spawn_blocking(|| ()).join().unwrap();
                    own.spawn(|| ()).unwrap().join().unwrap();
                }));
            }
        });
    });
}

#[test]
fn a_daemon_keeps_the_files_that_it_opens_under_the_loops_numbers() {
    in_own_process(|| {
        // With a host, a spawn between turns writes to the loop's eventfd.
        EventLoop::current().unwrap().as_raw_fd();
        turn_once();
        assert_succeeds(fork(|| {
            // SAFETY: nothing in this child uses what it has inherited.
            (3..64).for_each(|fd| _ = unsafe { libc::close(fd) });
            let sockets = [(); 4].map(|()| UnixStream::pair().unwrap());
            assert_eq!(spawn(|| 7).join().unwrap(), 7);
            for (near, far) in &sockets {
                for (mut from, mut to) in [(near, far), (far, near)] {
                    let mut received = [0; 16];
                    from.write_all(b"x").unwrap();
                    assert_eq!(to.read(&mut received).unwrap(), 1);
                }
            }
        }));
    });
}
