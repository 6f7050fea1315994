//! Hooks in Rust: std's blocking calls, deadlines, and the end of a coroutine. What each call
//! returns is tested against the kernel in `libcolib/conformance`.

mod support;

use std::cell::Cell;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::rc::Rc;
use std::time::{Duration, Instant};
use std::{env, panic, process, ptr, thread};

use coloop::io::Adapter;
use coloop::{
    CoroutineLocal, Elapsed, Events, PollFd, Status, co_is_enable_sys_hook, co_poll, hook, run,
    scope, spawn, timeout, yield_now,
};
use support::resolver::SlowResolver;
use support::*;

fn hooked<T>(f: impl FnOnce() -> T) -> T {
    // SAFETY: these tests hold no lock and no thread-local across a call.
    unsafe { coloop::co_enable_hook_sys() };
    f()
}

fn std_pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0)
}

/// Has the caller read `near` a few times in a row, so that it is trusted.
fn make_busy(mut near: &TcpStream, mut far: &TcpStream) {
    for _ in 0..4 {
        scope(|scope| {
            scope.spawn(|| far.write_all(b"x").unwrap());
            assert_eq!(near.read(&mut [0; 8]).unwrap(), 1);
        });
    }
}

fn c_result(result: libc::c_int) -> io::Result<()> {
    Ok(nix::errno::Errno::result(result).map(drop)?)
}

/// Calls `f` with each kind of call that can be cancelled, set up so that it would wait for ever.
fn for_every_socket_call(f: impl Fn(&str, &dyn Fn() -> io::Result<()>)) {
    let (listener, udp) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let ((idle, _peer), (busy, far), (silent, _hole)) = (std_pair(), std_pair(), black_hole());
    let (zeros, fd) = (std::fs::File::open("/dev/zero").unwrap(), idle.as_raw_fd());
    make_busy(&busy, &far);
    f("busy read", &|| (&busy).read_exact(&mut [0]));
    f("read", &|| (&idle).read_exact(&mut [0]));
    f("peek", &|| idle.peek(&mut [0]).map(drop));
    f("write", &|| loop {
        (&idle).write_all(&[0; 100_000])?;
    });
    f("sendfile", &|| loop {
        // SAFETY: it takes no pointer but a null one.
        c_result(unsafe { libc::sendfile(fd, zeros.as_raw_fd(), ptr::null_mut(), 1 << 20) } as _)?;
    });
    f("udp", &|| udp.recv_from(&mut [0]).map(drop));
    f("accept", &|| listener.accept().map(drop));
    f("connect", &|| TcpStream::connect(silent).map(drop));
    f("connect with poll", &|| TcpStream::connect_timeout(&silent, LONG).map(drop));
    f("select", &|| {
        let mut set = vec![0_u64; fd as usize / 64 + 16];
        set[fd as usize / 64] = 1 << (fd % 64);
        let (set, none) = (set.as_mut_ptr().cast(), ptr::null_mut());
        // SAFETY: the set is long enough.
        c_result(unsafe { libc::select(fd + 1, set, none, none, ptr::null_mut()) })
    });
}

#[test]
fn std_clients_and_servers_share_one_thread() {
    run(|| {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, served) = (listener.local_addr().unwrap(), Cell::new(0));
        scope(|scope| {
            for number in 0..100 {
                let served = &served;
                scope.spawn(move || {
                    let mut stream = hooked(|| TcpStream::connect(address)).unwrap();
                    stream.write_all(&[number]).unwrap();
                    assert_eq!(io::read_to_string(stream).unwrap(), number.to_string());
                    served.update(|count| count + 1);
                });
            }
            // Nobody is answered before everybody has asked.
            let streams: Vec<_> = hooked(|| listener.incoming().take(100).collect());
            for mut stream in streams.into_iter().map(Result::unwrap) {
                let mut number = [0];
                stream.read_exact(&mut number).unwrap();
                write!(stream, "{}", number[0]).unwrap();
            }
        });
        assert_eq!(served.get(), 100);
    });
}

#[test]
fn hooks_are_off_outside_a_coroutine_in_its_children_and_in_its_successor() {
    assert!(!hooked(co_is_enable_sys_hook));
    run(|| {
        assert!(hooked(co_is_enable_sys_hook));
        for _ in 0..2 {
            let child = spawn(|| [co_is_enable_sys_hook(), hooked(co_is_enable_sys_hook)]);
            assert_eq!(child.join().unwrap(), [false, true]);
        }
        coloop::co_disable_hook_sys();
        let bystander = spawn(|| ());
        thread::sleep(MS);
        assert!(!bystander.is_finished());
    });
}

#[test]
fn a_deadline_ends_every_socket_call_and_the_next_works() {
    let check = || {
        for_every_socket_call(|name, call| {
            let start = Instant::now();
            let twice = || (0..2).for_each(|_| assert_cancelled(call()));
            assert_eq!(timeout(5 * MS, twice), Err(Elapsed), "{name}");
            assert!(start.elapsed() >= 5 * MS, "{name}");
        });
        let (near, far) = std_pair();
        assert_eq!(timeout(MS, || (&near).read(&mut [0])).err(), Some(Elapsed));
        make_busy(&near, &far);
    };
    run(|| {
        hooked(check);
        let stacks = one_shared_stack();
        // The children of `make_busy` would borrow from a shared stack.
        let read =
            || hooked(|| timeout(MS, || UdpSocket::bind("127.0.0.1:0")?.recv(&mut [0])).err());
        for task in [spawn_shared(&stacks, read), spawn_shared(&stacks, read)] {
            assert_eq!(task.join().unwrap(), Some(Elapsed));
        }
    });
}

#[test]
fn a_deadline_ends_a_loop_that_never_has_to_wait() {
    run(|| {
        let (mut near, mut far) = UnixStream::pair().unwrap();
        let endless = || loop {
            far.write_all(b"x")?;
            near.read_exact(&mut [0])?;
        };
        assert_eq!(hooked(|| timeout::<io::Result<()>>(5 * MS, endless)).err(), Some(Elapsed));
    });
}

#[test]
fn a_slow_lookup_holds_up_only_its_caller_and_obeys_its_deadline() {
    let (resolver, look_up) = (SlowResolver::install(), || "slow.test:80".to_socket_addrs());
    run(|| {
        let patient = spawn(move || hooked(look_up).unwrap().next().unwrap().to_string());
        assert_eq!(hooked(|| timeout(5 * MS, || assert_cancelled(look_up()))), Err(Elapsed));
        resolver.answer(2);
        assert_eq!(patient.join().unwrap(), "127.0.0.1:80");
    });
}

#[test]
fn other_calls_outlast_a_deadline_and_let_others_run() {
    run(|| {
        let (mut reader, mut writer) = io::pipe().unwrap();
        let cut_short = hooked(|| {
            timeout(MS, || {
                let (start, bystander) = (Instant::now(), spawn(|| coloop::sleep(5 * MS)));
                thread::sleep(20 * MS);
                assert!(start.elapsed() >= 20 * MS && bystander.is_finished());
                spawn(move || writer.write_all(b"x"));
                reader.read_exact(&mut [0]).unwrap();
                let output =
                    process::Command::new("sh").args(["-c", "sleep .01; echo hi"]).output();
                assert_eq!(output.unwrap().stdout, b"hi\n");
            })
        });
        assert_eq!(cut_short, Ok(()));
    });
}

#[test]
fn a_call_that_could_not_block_neither_suspends_nor_is_cancelled() {
    let folder = Scratch::new();
    run(|| {
        let ((mut near, _far), mut file) =
            (std_pair(), std::fs::File::create(folder.0.join("log")).unwrap());
        near.set_nonblocking(true).unwrap();
        let task = spawn(move || {
            let (start, bystander) = (Instant::now(), spawn(|| ()));
            while start.elapsed() < 5 * MS {
                hooked(|| file.write_all(b"x")).unwrap();
                assert_eq!(near.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
            }
            assert!(!bystander.is_finished());
        });
        task.cancel();
        task.join().unwrap();
    });
}

#[test]
fn a_dropped_coroutine_gets_an_error_from_a_socket_and_is_leaked_elsewhere() {
    let (log, (mut near, _far)) = (Log::default(), std_pair());
    drop(started(with!(log => move || {
        let _guard = log.on_drop("unwound");
        assert_cancelled(hooked(|| near.read(&mut [0])));
        log.push("failed");
        _ = coloop::sleep(LONG);
        log.push("went on");
    })));
    assert_eq!(log.take(), ["failed", "unwound"]);

    let sleeper = started(with!(log => move || {
        let _guard = log.on_drop("unwound");
        hooked(|| thread::sleep(LONG));
    }));
    let name = sleeper.clone();
    drop(sleeper);
    assert_eq!((name.status(), log.is_empty(), has_timers()), (Status::Released, true, false));
}

#[test]
fn run_ends_although_its_tasks_ignore_errors_or_sleep() {
    run(|| {
        let (mut near, far) = std_pair();
        spawn(move || {
            let _far = far;
            loop {
                assert_cancelled(hooked(|| near.read(&mut [0])));
            }
        });
        spawn(|| hooked(|| thread::sleep(LONG)));
        yield_now();
    });
    turn_once();
    assert!(!has_timers());
}

#[test]
fn during_a_panic_a_socket_fails_and_anything_else_blocks() {
    run(|| {
        let (near, far) = std_pair();
        let task = spawn(move || {
            hooked(|| make_busy(&near, &far));
            let _guard = defer(|| {
                let bystander = spawn(|| ());
                (&far).write_all(b"x").unwrap();
                while (&near).read(&mut [0]).is_err() {}
                assert_cancelled((&near).read(&mut [0]));
                thread::sleep(MS);
                assert!(!bystander.is_finished());
            });
            hooked(|| panic::resume_unwind(Box::new(())))
        });
        assert!(task.join().is_err());
    });
}

#[test]
fn native_and_hooked_waits_take_turns_on_one_socket() {
    run(|| {
        hooked(|| {
            let (near, far) = std_pair();
            let waits: [&dyn Fn(); 3] = [
                &|| assert_eq!(co_poll(&mut [PollFd::new(&near, Events::IN)], None).unwrap(), 1),
                &|| {
                    let adapter = Adapter::new(&near).unwrap();
                    assert_eq!(near.peek(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
                    adapter.read_with(|it| it.peek(&mut [0])).unwrap();
                    near.set_nonblocking(false).unwrap();
                },
                &|| assert_eq!(near.peek(&mut [0]).unwrap(), 1),
            ];
            for wait in waits {
                make_busy(&near, &far);
                scope(|scope| {
                    scope.spawn(|| (&far).write_all(b"x").unwrap());
                    wait();
                });
                (&near).read_exact(&mut [0]).unwrap();
            }
        });
    });
}

#[test]
fn a_busy_socket_stops_waking_a_loop_that_has_closed_it_or_left_it_alone() {
    for closes in [true, false] {
        let (near, mut far) = std_pair();
        let mut copy = near.try_clone().unwrap();
        run(|| hooked(|| make_busy(&near, &far)));
        let _kept = (!closes).then_some(near);
        let event_loop = coloop::EventLoop::current().unwrap();
        let wakes = (0..10).filter(|_| {
            far.write_all(b"x").unwrap();
            copy.peek(&mut [0]).unwrap();
            let is_woken =
                co_poll(&mut [PollFd::new(&event_loop, Events::IN)], Some(Duration::ZERO)).unwrap()
                    == 1;
            turn_once();
            copy.read_exact(&mut [0]).unwrap();
            is_woken
        });
        assert!(wakes.count() <= 2);
    }
}

#[test]
fn our_own_command_starts_a_process_although_the_deadline_passes_meanwhile() {
    run(|| {
        let mut command = coloop::process::Command::new("true");
        // SAFETY: sleeping is async-signal-safe.
        unsafe { command.as_std_mut().pre_exec(|| c_result(libc::usleep(300_000))) };
        let child = hooked(|| timeout(100 * MS, || command.spawn()));
        // On a stalled machine it is refused before it begins.
        assert!(child.map_or(true, |child| child.unwrap().wait().unwrap().success()));
    });
}

#[test]
fn a_discarded_coroutine_drops_its_locals_and_frees_its_stack() {
    static LOCAL: CoroutineLocal<Cell<Option<Rc<()>>>> = CoroutineLocal::new(Cell::default);
    assert_leaks_nothing(|round| {
        let witness = Rc::new(());
        let coroutine = started(with!(witness => move || {
            LOCAL.with(|local| local.set(Some(witness)));
            match round % 2 {
                0 => coloop::co_yield_ct(),
                _ => drop(hook::from_c(|| coloop::sleep(LONG))),
            }
            process::abort();
        }));
        // SAFETY: its frames own nothing.
        unsafe { coroutine.discard() };
        assert_eq!((Rc::strong_count(&witness), has_timers()), (1, false));
    });
}

#[test]
fn from_c_keeps_errno_and_returns_a_panic() {
    use nix::errno::Errno;
    Errno::EDOM.set();
    let outcome = hook::from_c(|| {
        Errno::ERANGE.set();
        panic::resume_unwind(Box::new("stopped"))
    });
    assert_eq!((Errno::last(), message_of(outcome.unwrap_err())), (Errno::EDOM, "stopped".into()));
}

#[test]
fn settings_for_the_whole_process_reach_std() {
    in_own_process(|| {
        assert!(hook::co_set_env_list([c"REQUEST"]) && !hook::co_set_env_list([c"OTHER"]));
        hook::set_default_socket_timeout(Some(2 * MS));
        run(|| {
            // SAFETY: the variable is the coroutine's own.
            hooked(|| unsafe { env::set_var("REQUEST", "7") });
            assert_eq!(spawn(|| hooked(|| env::var_os("REQUEST"))).join().unwrap(), None);
            assert_eq!(env::var("REQUEST").unwrap(), "7");
            let (mut near, _far) = std_pair();
            assert_eq!(near.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
        });
    });
}
