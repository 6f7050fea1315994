//! The adapter for any descriptor.

mod support;

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::AsFd;

use coloop::io::Adapter;
use coloop::{run, scope, spawn, yield_now};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::eventfd::EventFd;
use support::*;

fn is_nonblocking(fd: impl AsFd) -> bool {
    OFlag::from_bits_retain(fcntl(fd, FcntlArg::F_GETFL).unwrap()).contains(OFlag::O_NONBLOCK)
}

#[test]
fn a_pipe_has_back_pressure_and_both_its_ends() {
    run(|| {
        let (reader, writer) = io::pipe().unwrap();
        let (mut reader, mut writer) =
            (Adapter::new(reader).unwrap(), Adapter::new(writer).unwrap());
        let endless = spawn(move || io::copy(&mut io::repeat(7), &mut writer).unwrap_err().kind());
        let mut buffer = vec![0; 1 << 20];
        reader.read_exact(&mut buffer).unwrap();
        assert!(buffer.iter().all(|&byte| byte == 7));
        drop(reader);
        assert_eq!(endless.join().unwrap(), ErrorKind::BrokenPipe);
    });
}

#[test]
fn a_terminal_and_an_eventfd_work() {
    run(|| {
        let pty = nix::pty::openpty(None, None).unwrap();
        let (master, slave) = (Adapter::new(pty.master).unwrap(), Adapter::new(pty.slave).unwrap());
        let counter = Adapter::new(EventFd::new().unwrap()).unwrap();
        scope(|scope| {
            scope.spawn(|| {
                let line = BufReader::new(&slave).lines().next().unwrap().unwrap();
                counter.get_ref().write(line.parse().unwrap()).unwrap();
            });
            scope.spawn(|| (&master).write_all(b"42\n").unwrap());
            assert_eq!(counter.read_with(|counter| Ok(counter.read()?)).unwrap(), 42);
        });
    });
}

#[test]
fn the_descriptor_is_left_as_it_was_found() {
    let (reader, _writer) = io::pipe().unwrap();
    let outer = Adapter::new(&reader).unwrap();
    drop(Adapter::new(&reader).unwrap());
    assert!(is_nonblocking(&reader));
    drop(outer);
    assert!(!is_nonblocking(&reader));
    assert!(!is_nonblocking(Adapter::new(reader).unwrap().into_inner()));
}

#[test]
fn dropping_one_adapter_does_not_make_another_on_the_same_file_block() {
    run(|| {
        let (reader, _writer) = io::pipe().unwrap();
        let first = Adapter::new(reader.try_clone().unwrap()).unwrap();
        let mut second = Adapter::new(&reader).unwrap();
        drop(first);
        assert!(coloop::timeout(MS, || second.read(&mut [0])).is_err());
        drop(second);
        assert!(!is_nonblocking(&reader));
    });
}

#[test]
fn an_adapter_that_borrows_leaves_the_owner_registered() {
    run(|| {
        let (near, far) = pair();
        let read_after_a_wait = |reader: &mut dyn Read| {
            scope(|scope| {
                scope.spawn(|| (&far).write_all(b"x").unwrap());
                reader.read_exact(&mut [0]).unwrap();
            });
        };
        for _ in 0..3 {
            read_after_a_wait(&mut &near);
            read_after_a_wait(&mut Adapter::new(&near).unwrap());
        }
        // It waits while the borrower comes and goes, and after that too.
        scope(|scope| {
            scope.spawn(|| (&near).read_exact(&mut [0; 3]).unwrap());
            let borrower = Adapter::new(&near).unwrap();
            let never = || borrower.read_with::<()>(|_| Err(ErrorKind::WouldBlock.into()));
            coloop::timeout(MS, never).unwrap_err();
            drop(borrower);
            (0..3).for_each(|_| _ = (&far).write_all(b"x").map(|()| coloop::sleep(MS)).unwrap());
        });
    });
}

#[test]
fn an_attempt_is_always_made_before_a_wait() {
    run(|| {
        let (reader, _writer) = io::pipe().unwrap();
        let mut adapter = Adapter::new(reader).unwrap();
        adapter.set_read_timeout(Some(MS)).unwrap();
        assert_eq!(adapter.read(&mut [0]).unwrap_err().kind(), ErrorKind::TimedOut);
        yield_now();
        assert_eq!(adapter.read_with(|_| Ok("buffered")).unwrap(), "buffered");
    });
}
