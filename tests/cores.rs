//! Handles to loops, and a loop on every core.

mod support;

use std::collections::HashSet;
use std::io::{self, ErrorKind, Read, Write};
use std::ops::ControlFlow;
use std::sync::{Arc, Barrier, mpsc};
use std::time::Duration;
use std::{panic, thread};

use coloop::net::{SharedPort, TcpListener, TcpStream};
use coloop::remote::{Cores, LoopHandle, Stopped};
use coloop::sync::Condvar;
use coloop::{Builder, Cancelled, EventLoop, co_eventloop, run, sleep, spawn};
use support::*;

fn own_handle() -> LoopHandle {
    EventLoop::current().unwrap().handle()
}

fn on_another_loop<T: Send + 'static>(
    drive: impl FnOnce() -> T + Send + 'static,
) -> (LoopHandle, thread::JoinHandle<T>) {
    let (sender, handle) = mpsc::channel();
    let thread = thread::spawn(move || {
        sender.send(own_handle()).unwrap();
        drive()
    });
    (handle.recv().unwrap(), thread)
}

fn serve() -> Result<(), Cancelled> {
    run(|| Condvar::new().wait())
}

#[test]
fn a_handle_spawns_in_order_and_gives_results_panics_and_cancellation() {
    let (handle, thread) = on_another_loop(serve);
    let (log, logged) = mpsc::channel();
    let check = || {
        (0..100).for_each(|it| _ = handle.spawn(with!(log => move || log.send(it))).unwrap());
        assert!(logged.iter().take(100).eq(0..100));
        let id = handle.spawn(|| thread::current().id()).unwrap().join().unwrap();
        assert_eq!(id, thread.thread().id());
        let failed = handle.spawn(|| panic::resume_unwind(Box::new("boom"))).unwrap().join();
        assert_eq!(failed.unwrap_err().to_string(), "the task panicked: boom");
        let sleeper = handle.spawn(|| sleep(LONG)).unwrap();
        sleeper.cancel();
        assert_eq!(sleeper.join().unwrap(), Err(Cancelled));
    };
    check();
    run(check);
    handle.stop();
    assert_eq!(thread.join().unwrap(), Err(Cancelled));
}

#[test]
fn stopping_ends_whatever_drives_the_loop_even_before_it_has_begun() {
    let drivers: [fn() -> io::Result<()>; 3] = [
        || Ok(serve()?),
        || co_eventloop(|| ControlFlow::Continue(())),
        || loop {
            EventLoop::current()?.turn(None)?;
        },
    ];
    for drive in drivers {
        let (handle, thread) = on_another_loop(drive);
        handle.spawn(|| ()).unwrap().join().unwrap();
        handle.stop();
        assert_cancelled(thread.join().unwrap());

        own_handle().stop();
        assert_cancelled(drive());
        assert_eq!(run(|| sleep(MS)), Ok(()));
    }
}

#[test]
fn a_loop_that_has_stopped_in_any_way_returns_the_closure() {
    let stopped = own_handle();
    stopped.stop();
    assert!(!own_handle().is_stopped());
    assert_eq!(serve(), Err(Cancelled));
    let (after_thread, thread) = on_another_loop(|| ());
    thread.join().unwrap();
    for handle in [stopped, run(own_handle), after_thread] {
        let Stopped(closure) = handle.spawn(|| 7).unwrap_err();
        assert_eq!((closure(), handle.is_stopped()), (7, true));
        handle.stop();
        handle.wake();
    }
    assert_eq!(run(|| sleep(MS)), Ok(()));
}

#[test]
fn whatever_is_accepted_runs_even_if_the_loop_is_just_ending() {
    for _ in 0..50 {
        let (handle, thread) = on_another_loop(|| run(coloop::yield_now));
        let tasks: Vec<_> = (0..500).map_while(|it| handle.spawn(move || it).ok()).collect();
        let count = tasks.len();
        assert!(tasks.into_iter().map(|task| task.join().unwrap()).eq(0..count));
        thread.join().unwrap();
    }
}

#[test]
fn a_task_that_its_loop_drops_joins_as_cancelled() {
    let gate = Arc::new(Barrier::new(2));
    let (handle, _) = on_another_loop(with!(gate => move || gate.wait()));
    let never_started = handle.spawn(|| ()).unwrap();
    gate.wait();
    assert!(never_started.join().unwrap_err().is_cancelled());

    let (handle, _) = on_another_loop(|| co_eventloop(|| ControlFlow::<()>::Continue(())));
    let leaked = handle.spawn(|| sleep(LONG)).unwrap();
    handle.stop();
    assert!(leaked.join().unwrap_err().is_cancelled());

    let (handle, _) = on_another_loop(serve);
    let unwound = handle.spawn(|| coloop::shield(|| sleep(LONG))).unwrap();
    handle.stop();
    assert!(unwound.join().unwrap_err().is_cancelled());
}

#[test]
fn a_deadlock_is_reported_only_when_the_last_handle_is_gone() {
    let (handle, thread) = on_another_loop(|| Builder::new().run(|| Condvar::new().wait()));
    thread::sleep(5 * MS);
    assert_eq!(handle.spawn(|| 7).unwrap().join().unwrap(), 7);
    drop(handle);
    assert_eq!(thread.join().unwrap().unwrap_err().kind(), ErrorKind::Deadlock);
}

#[test]
fn waking_ends_a_turn_and_many_wake_ups_take_one_system_call() {
    fn writes() -> u64 {
        let counters = std::fs::read_to_string("/proc/thread-self/io").unwrap();
        counters.lines().find_map(|it| it.strip_prefix("syscw: ")).unwrap().parse().unwrap()
    }
    let (handle, thread) = on_another_loop(|| EventLoop::current()?.turn(None));
    handle.wake();
    thread.join().unwrap().unwrap();

    let event_loop = EventLoop::current().unwrap();
    let _hosted = std::os::fd::AsFd::as_fd(&event_loop);
    let handle = event_loop.handle();
    let burst = move || {
        let before = writes();
        for _ in 0..1000 {
            handle.spawn(|| ()).unwrap();
            handle.wake();
        }
        writes() - before
    };
    assert_eq!(thread::spawn(burst).join().unwrap(), 1);
    run(|| ());
}

#[test]
fn an_idle_run_with_open_connections_is_never_woken() {
    let (handle, thread) = on_another_loop(serve);
    let connect = || {
        for (near, far) in (0..200).map(|_| pair()) {
            spawn(move || (&near).read(&mut [0]).map(|_| far));
        }
    };
    handle.spawn(connect).unwrap().join().unwrap();
    let count = || handle.spawn(sleeps).unwrap().join().unwrap();
    // A lock that is contended is a sleep too, so one round may have more.
    eventually(|| {
        let before = count();
        thread::sleep(Duration::from_millis(200));
        count() - before <= 1
    });
    handle.stop();
    thread.join().unwrap().unwrap_err();
}

#[test]
fn each_core_has_a_thread_and_can_reach_the_others() {
    assert_eq!(Cores::all().count(), thread::available_parallelism().unwrap().get());
    let (done, all_done) = coloop::remote::channel::<()>(1);
    let done = std::sync::Mutex::new(vec![done; 3]);
    let results = Cores::new(3).run(|core| {
        let next = core.loops[(core.index + 1) % 3].spawn(|| thread::current().id())?.join()?;
        done.lock().unwrap().pop();
        all_done.recv().unwrap_err();
        io::Result::Ok((thread::current().id(), next))
    });
    let (own, next): (Vec<_>, Vec<_>) = results.unwrap().into_iter().unzip();
    assert_eq!(own[0], thread::current().id());
    assert_eq!(next, [own[1], own[2], own[0]]);
    assert_eq!(HashSet::<_>::from_iter(own).len(), 3);
}

#[test]
fn the_first_failure_stops_the_other_cores_and_is_the_one_reported() {
    for failing in 0..3 {
        let with_failure = |fail: fn() -> io::Result<()>| {
            Cores::new(3).run(|core| if core.index == failing { fail() } else { Ok(sleep(LONG)?) })
        };
        assert_contains(with_failure(|| Err(io::Error::other("first"))).unwrap_err(), "first");
        let panicking = || with_failure(|| panic::resume_unwind(Box::new("boom")));
        assert_eq!(panic_message(panicking), "boom");
    }
    let nested = run(|| Cores::new(2).run(|_| io::Result::Ok(())));
    assert_eq!(nested.unwrap_err().kind(), ErrorKind::ResourceBusy);
}

#[test]
fn cores_that_cannot_all_be_set_up_run_nothing() {
    in_own_process(|| {
        let mut files = use_up_descriptors();
        files.truncate(files.len() - 5);
        let refused = Cores::new(4).run(|_| -> io::Result<()> { std::process::abort() });
        assert_contains(refused.unwrap_err(), "RLIMIT_NOFILE");
        assert_eq!(Cores::new(2).run(|core| io::Result::Ok(core.index)).unwrap(), [0, 1]);
    });
}

#[test]
fn a_shared_port_spreads_connections_and_keeps_other_servers_out() {
    let port = SharedPort::bind("127.0.0.1:0").unwrap();
    let (address, listening) = (port.local_addr(), Barrier::new(3));
    assert_eq!(SharedPort::bind(address).unwrap_err().kind(), ErrorKind::AddrInUse);
    let served = Cores::new(3).run(|core| {
        let listener = port.listen()?;
        spawn(move || listener.incoming().try_for_each(|it| it?.write_all(&[core.index as u8])));
        listening.wait();
        if core.index > 0 {
            return Ok(sleep(LONG).is_err());
        }
        let mut seen = HashSet::new();
        while seen.len() < 3 {
            seen.insert(io::read_to_string(TcpStream::connect(address)?)?);
        }
        assert_eq!(SharedPort::bind(address).unwrap_err().kind(), ErrorKind::AddrInUse);
        assert_eq!(TcpListener::bind(address).unwrap_err().kind(), ErrorKind::AddrInUse);
        core.loops.iter().for_each(LoopHandle::stop);
        io::Result::Ok(true)
    });
    assert_eq!(served.unwrap(), [true; 3]);
}

#[test]
fn a_connection_is_handed_over_with_its_timeout_and_unread_data() {
    let (handle, _) = on_another_loop(serve);
    run(|| {
        let (mut near, mut far) = pair();
        far.set_read_timeout(Some(MS)).unwrap();
        far.read(&mut [0]).unwrap_err();
        far.set_read_timeout(Some(LONG)).unwrap();
        near.write_all(b"before ").unwrap();
        let far = far.detach().unwrap();
        let echo = handle.spawn(move || {
            let far = far.attach();
            io::copy(&mut &far, &mut &far).and(far.read_timeout())
        });
        near.read_exact(&mut [0; 7]).unwrap();
        near.write_all(b"after").unwrap();
        near.shutdown(std::net::Shutdown::Write).unwrap();
        assert_eq!(io::read_to_string(near).unwrap(), "after");
        assert_eq!(echo.unwrap().join().unwrap().unwrap(), Some(LONG));
    });
    handle.stop();
}
