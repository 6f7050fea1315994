//! Every kind of wait in the crate obeys every kind of cancellation.

mod support;

use std::io::{self, Read};
use std::time::Instant;

use coloop::io::Adapter;
use coloop::net::{TcpListener, UdpSocket, UnixDatagram, UnixStream};
use coloop::process::Command;
use coloop::signal::Signals;
use coloop::sync::{self, Condvar, Mutex, RwLock, Semaphore, WaitGroup};
use coloop::{
    CancelScope, Cancelled, Elapsed, Events, PollFd, checkpoint, co_create, co_poll, co_resume,
    remote, run, scope, select, sleep, spawn, timeout, yield_now,
};
use support::*;

/// Calls `f` with each kind of wait in the crate, set up so that it would wait for ever.
fn for_every_wait(f: impl Fn(&str, &dyn Fn() -> io::Result<()>)) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let ((stream, _peer), (pipe, _writer)) = (pair(), io::pipe().unwrap());
    let (mutex, lock, group) = (Mutex::new(()), RwLock::new(()), WaitGroup::new());
    let _held = (mutex.try_lock(), lock.try_write(), group.add());
    let ((sender, _idle), (_silent, receiver)) = (sync::channel(0), sync::channel::<()>(1));
    let task = spawn(|| sleep(LONG));
    let (udp, (unix, _far)) =
        (UdpSocket::bind("127.0.0.1:0").unwrap(), UnixStream::pair().unwrap());
    let (local, (datagrams, _full)) = (unix_listener(), UnixDatagram::pair().unwrap());
    let (adapter, signals) = (Adapter::new(&pipe).unwrap(), Signals::new([]).unwrap());
    let ((far_sender, _full), (_empty, far_receiver)) =
        (remote::channel(1), remote::channel::<()>(1));
    far_sender.try_send(()).unwrap();
    let job = coloop::spawn_blocking(with!(far_receiver => move || far_receiver.recv()));

    f("sleep", &|| Ok(sleep(LONG)?));
    f("sleep_until", &|| Ok(coloop::sleep_until(Instant::now() + LONG)?));
    f("co_poll", &|| co_poll(&mut [PollFd::new(&pipe, Events::IN)], None).map(drop));
    f("accept", &|| listener.accept().map(drop));
    f("read", &|| (&stream).read_exact(&mut [0]));
    f("write", &|| io::copy(&mut io::repeat(0), &mut &stream).map(drop));
    f("wait", &|| Ok(task.wait()?));
    f("join", &|| Ok(spawn(|| sleep(LONG)).join()??));
    f("condvar", &|| Ok(Condvar::new().wait()?));
    f("condition", &|| Ok(Condvar::new().wait_while(|| true)?));
    f("timed condvar", &|| Ok(Condvar::new().wait_timeout(LONG).map(drop)?));
    f("mutex", &|| Ok(mutex.lock().map(drop)?));
    f("read lock", &|| Ok(lock.read().map(drop)?));
    f("write lock", &|| Ok(lock.write().map(drop)?));
    f("semaphore", &|| Ok(Semaphore::new(0).acquire().map(drop)?));
    f("wait group", &|| Ok(group.wait()?));
    f("send", &|| Ok(sender.send(())?));
    f("recv", &|| Ok(receiver.recv()?));
    f("select", &|| Ok(select::wait((select::recv(&receiver), select::after(LONG))).map(drop)?));
    f("udp", &|| udp.recv_from(&mut [0]).map(drop));
    f("unix accept", &|| local.accept().map(drop));
    f("unix read", &|| (&unix).read_exact(&mut [0]));
    f("unix write", &|| io::copy(&mut io::repeat(0), &mut &unix).map(drop));
    f("datagram recv", &|| datagrams.recv(&mut [0]).map(drop));
    f("datagram send", &|| loop {
        datagrams.send(&[0; 1000])?;
    });
    f("adapter", &|| (&adapter).read_exact(&mut [0]));
    f("signal", &|| Ok(signals.recv().map(drop)?));
    f("status", &|| Command::new("sleep").arg("100").status().map(drop));
    f("output", &|| Command::new("sleep").arg("100").output().map(drop));
    f("future", &|| Ok(coloop::block_on(std::future::pending())?));
    f("blocking job", &|| Ok(job.wait()?));
    f("remote send", &|| Ok(far_sender.send(())?));
    f("remote recv", &|| Ok(far_receiver.recv()?));
    f("remote select", &|| Ok(select::wait(select::remote::recv(&far_receiver)).map(drop)?));
    f("checkpoint", &|| loop {
        checkpoint()?
    });
}

fn assert_a_timeout_ends(name: &str, wait: &dyn Fn() -> io::Result<()>) {
    let start = Instant::now();
    let twice = || {
        assert_cancelled(wait());
        assert_cancelled(wait());
    };
    assert_eq!(timeout(2 * MS, twice), Err(Elapsed), "{name}");
    assert!(start.elapsed() >= 2 * MS, "{name}");
    assert_eq!(checkpoint(), Ok(()), "{name}");
}

#[test]
fn a_timeout_ends_every_kind_of_wait_and_is_sticky_until_it_is_left() {
    run(|| for_every_wait(assert_a_timeout_ends));
}

#[test]
fn a_timeout_does_the_same_outside_a_coroutine() {
    for_every_wait(assert_a_timeout_ends);
    run(|| ());
}

#[test]
fn a_timeout_does_the_same_in_a_coroutine_driven_by_hand() {
    let coroutine = co_create(|| for_every_wait(assert_a_timeout_ends)).unwrap();
    co_resume(&coroutine).unwrap();
    turn_until(|| coroutine.status().has_ended());
    assert_eq!(coroutine.status(), coloop::Status::Finished);
    run(|| ());
}

#[test]
fn a_timeout_does_the_same_on_a_shared_stack() {
    run(|| {
        let stacks = one_shared_stack();
        let tasks =
            [(); 3].map(|()| spawn_shared(&stacks, || for_every_wait(assert_a_timeout_ends)));
        tasks.into_iter().for_each(|task| task.join().unwrap());
    });
}

#[test]
fn a_cancel_scope_and_a_handle_end_every_kind_of_wait() {
    run(|| {
        for_every_wait(|name, wait| {
            let stop = CancelScope::new();
            spawn(with!(stop => move || stop.cancel()));
            assert_eq!(stop.run(|| assert_cancelled(wait())), Err(Cancelled), "{name}");
            scope(|scope| {
                let child = scope.spawn(|| assert_cancelled(wait()));
                yield_now();
                child.cancel();
            });
        });
    });
}
