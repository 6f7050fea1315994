//! The loop inside a host's: a real mio loop, and a real tokio runtime.

mod support;

use std::cell::Cell;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use coloop::net::UnixStream;
use coloop::sync::{self, Condvar};
use coloop::{
    CancelScope, EventLoop, Events, Item, PollFd, co_poll, co_resume, remote, run, sleep, spawn,
};
use mio::unix::SourceFd;
use support::*;
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};

/// Edge-triggered, as mio always is. Returns how many turns it took.
fn on_mio(is_done: impl Fn() -> bool) -> usize {
    let (mut poll, mut events) = (mio::Poll::new().unwrap(), mio::Events::with_capacity(4));
    let event_loop = EventLoop::current().unwrap();
    let source = &mut SourceFd(&event_loop.as_raw_fd());
    poll.registry().register(source, mio::Token(0), mio::Interest::READABLE).unwrap();
    let mut turns = 0;
    while !is_done() {
        let wait =
            event_loop.next_deadline().map(|it| it.saturating_duration_since(Instant::now()));
        poll.poll(&mut events, wait).unwrap();
        event_loop.turn(Some(Duration::ZERO)).unwrap();
        turns += 1;
    }
    turns
}

/// Runs `host` as one task, and turns the loop in another. Returns how many turns it took.
fn on_tokio(host: impl Future<Output = ()>) -> usize {
    let turns = Rc::new(Cell::new(0));
    let drive = with!(turns => async move {
        let event_loop = EventLoop::current().unwrap();
        // SAFETY: it keeps its descriptor open, and nothing forks here.
        let event_loop = unsafe { AsyncFd::register_with_interest(event_loop, Interest::READABLE) };
        let event_loop = event_loop.unwrap();
        loop {
            let deadline = event_loop.get_ref().next_deadline().unwrap_or(Instant::now() + LONG);
            let readable = tokio::time::timeout_at(deadline.into(), event_loop.readable());
            if deadline <= Instant::now() {
                tokio::task::yield_now().await;
            } else if let Ok(ready) = readable.await {
                ready.unwrap().clear_ready();
            }
            event_loop.get_ref().turn(Some(Duration::ZERO)).unwrap();
            turns.update(|count| count + 1);
        }
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let local = tokio::task::LocalSet::new();
    local.spawn_local(drive);
    local.block_on(&runtime, host);
    turns.get()
}

/// Timers, more sockets than one batch has, other threads, and work that outlasts a turn.
fn mixed_work() {
    let (sender, receiver) = remote::channel(1);
    thread::spawn(move || (0..500).try_for_each(|it| sender.send(it)));
    let pairs: Vec<_> = (0..150).map(|_| pair()).collect();
    coloop::scope(|scope| {
        scope.spawn(|| assert!(receiver.iter().eq(0..500)));
        scope.spawn(|| (0..20_000).for_each(|_| coloop::yield_now()));
        for (near, _) in &pairs {
            scope.spawn(move || { near }.read_exact(&mut [0]).unwrap());
        }
        sleep(2 * MS).unwrap();
        coloop::spawn_blocking(|| thread::sleep(2 * MS)).join().unwrap();
        pairs.iter().for_each(|(_, far)| { far }.write_all(b"x").unwrap());
    });
}

#[test]
fn mio_drives_every_kind_of_work() {
    let task = spawn(mixed_work);
    on_mio(|| task.is_finished());
    task.join().unwrap();
}

#[test]
fn tokio_drives_every_kind_of_work() {
    on_tokio(async { spawn(mixed_work).await.unwrap() });
}

#[test]
fn neither_host_spins() {
    let waits = || {
        sleep(100 * MS).unwrap();
        coloop::spawn_blocking(|| thread::sleep(100 * MS)).join().unwrap();
    };
    let task = spawn(waits);
    assert!(on_mio(|| task.is_finished()) < 12);
    assert!(on_tokio(async { spawn(waits).await.unwrap() }) < 12);
}

#[test]
fn tokio_tasks_spawn_and_signal_while_the_driver_sleeps() {
    on_tokio(async {
        let let_it_sleep = || tokio::time::sleep(3 * MS);
        let (sender, receiver) = sync::channel(1);
        let_it_sleep().await;
        let task = spawn(move || receiver.recv());
        let_it_sleep().await;
        sender.try_send(7).unwrap();
        assert_eq!(task.await.unwrap(), Ok(7));

        let listener = coloop::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        spawn(move || listener.accept().and_then(|(it, _)| io::copy(&mut &it, &mut &it)));
        let mut client = tokio::net::TcpStream::connect(address).await.unwrap();
        client.write_u64(42).await.unwrap();
        assert_eq!(client.read_u64().await.unwrap(), 42);
    });
}

#[test]
fn whatever_needs_an_earlier_turn_makes_the_descriptor_readable_and_nothing_else_does() {
    let event_loop = EventLoop::current().unwrap();
    let is_readable =
        || co_poll(&mut [PollFd::new(&event_loop, Events::IN)], Some(Duration::ZERO)).unwrap() == 1;
    let wakes_host = |action: &dyn Fn()| {
        (0..2).for_each(|_| turn_once());
        event_loop.next_deadline();
        assert!(!is_readable());
        action();
        is_readable()
    };
    let (condvar, scope) = (Rc::new(Condvar::new()), CancelScope::new());
    spawn(with!(condvar => move || condvar.wait()));
    spawn(with!(scope => move || scope.run(|| sleep(10 * LONG))));
    let (sleeper, item) = (spawn(|| sleep(10 * LONG)), Item::new(|_, _| ()));
    let by_hand = coloop::co_create(|| _ = sleep(2 * LONG)).unwrap();
    let handle = event_loop.handle();

    assert!(wakes_host(&|| drop(spawn(|| ()))));
    assert!(wakes_host(&|| condvar.signal()));
    assert!(wakes_host(&|| scope.cancel()));
    assert!(wakes_host(&|| item.set_timeout(4 * LONG)));
    assert!(!wakes_host(&|| item.set_timeout(8 * LONG)));
    assert!(wakes_host(&|| _ = co_resume(&by_hand)));
    assert!(wakes_host(&|| sleeper.cancel()));
    assert!(wakes_host(&|| thread::scope(|scope| _ = scope.spawn(|| handle.wake()))));
    // Others may turn the loop too, and leave a timer behind.
    assert!(wakes_host(&|| spawn(with!(item => move || item.set_timeout(LONG))).join().unwrap()));
    assert!(!wakes_host(&|| ()));
    item.remove();
    run(|| ());
}

#[test]
fn the_turn_that_reports_a_stop_still_takes_the_events() {
    let (event_loop, (mut near, mut far)) =
        (EventLoop::current().unwrap(), UnixStream::pair().unwrap());
    let reader = spawn(move || near.read(&mut [0]));
    event_loop.handle().stop();
    spawn(|| ()).join().unwrap();
    far.write_all(b"x").unwrap();
    assert_cancelled(event_loop.turn(None));
    assert!(reader.is_finished());
}
