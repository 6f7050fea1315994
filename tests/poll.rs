//! `co_poll`, with the kernel's `poll` as the oracle.

mod support;

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::thread;
use std::time::{Duration, Instant};

use coloop::{Events, JoinHandle, PollFd, co_poll, run, spawn, yield_now};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::unistd::dup2;
use socket2::SockRef;
use support::*;

/// No test opens this many descriptors.
const CLOSED: RawFd = 1_000_000;

fn kernel_poll(fds: &[PollFd]) -> (usize, Vec<Events>) {
    let mut fds: Vec<_> = (fds.iter())
        .map(|it| libc::pollfd { fd: it.fd, events: it.events.bits() as i16, revents: 0 })
        .collect();
    // SAFETY: the pointer and length are the vector's.
    let count = unsafe { libc::poll(fds.as_mut_ptr(), fds.len() as _, 0) };
    (
        count.try_into().unwrap(),
        fds.iter().map(|it| Events::from_bits_retain(it.revents as u16)).collect(),
    )
}

fn poll_all(fds: Vec<PollFd>, timeout: Option<Duration>) -> (usize, Vec<Events>) {
    try_poll_all(fds, timeout).unwrap()
}

fn try_poll_all(
    mut fds: Vec<PollFd>,
    timeout: Option<Duration>,
) -> io::Result<(usize, Vec<Events>)> {
    fds.iter_mut().for_each(|entry| entry.revents = Events::all());
    Ok((co_poll(&mut fds, timeout)?, fds.iter().map(|entry| entry.revents).collect()))
}

/// A task that is already waiting for `events` on `fd`.
fn waiter(fd: &impl AsFd, events: Events) -> JoinHandle<Events> {
    let entry = PollFd::new(fd, events);
    let task = spawn(move || poll_all(vec![entry], None).1[0]);
    yield_now();
    assert!(!task.is_finished());
    task
}

/// Lets the loop deliver whatever events there are.
fn settle() {
    coloop::sleep(2 * MS).unwrap();
}

fn tcp_pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    (TcpStream::connect(listener.local_addr().unwrap()).unwrap(), listener.accept().unwrap().0)
}

fn fill(mut writer: impl Write) {
    while writer.write(&[0; 1 << 16]).is_ok() {}
}

/// A descriptor to poll, and the other end through which its state is changed.
struct Subject {
    near: File,
    far: Option<File>,
}

impl Subject {
    fn random(rng: &mut fastrand::Rng) -> Self {
        fn files<A: Into<OwnedFd>, B: Into<OwnedFd>>((near, far): (A, B)) -> [File; 2] {
            [near.into().into(), far.into().into()]
        }
        let [near, far] = match rng.u8(..6) {
            0 | 1 => files(UnixStream::pair().unwrap()),
            2 => files(UnixDatagram::pair().unwrap()),
            3 => files(io::pipe().unwrap()),
            4 => files(io::pipe().map(|(reader, writer)| (writer, reader)).unwrap()),
            _ => [(); 2].map(|()| File::open("Cargo.toml").unwrap()),
        };
        for file in [&near, &far] {
            fcntl(file, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
        }
        Self { near, far: Some(far) }
    }

    /// Many of these fail on some kinds of file, which then stay as they are.
    fn disturb(&mut self, rng: &mut fastrand::Rng) {
        let drain =
            |mut file: &File| while file.read(&mut [0; 1 << 16]).is_ok_and(|len| len > 0) {};
        match (rng.u8(..16), self.far.as_ref()) {
            (0..3, Some(mut far)) => _ = far.write(b"x"),
            (3..6, Some(far)) => drain(far),
            (6, Some(far)) => _ = SockRef::from(far).send_out_of_band(b"!"),
            (7, Some(far)) => _ = SockRef::from(far).shutdown(Shutdown::Write),
            (8, Some(_)) => self.far = None,
            (9..12, _) => fill(&self.near),
            _ => drain(&self.near),
        }
    }
}

fn random_entry(rng: &mut fastrand::Rng, subjects: &[Subject]) -> PollFd {
    let fd = match rng.u8(..40) {
        0 => CLOSED,
        1..4 => -rng.i32(1..100),
        _ => rng.choice(subjects).unwrap().near.as_raw_fd(),
    };
    // Sparse, so that most entries have to wait; and now and then with bits that mean nothing.
    let bits =
        rng.u16(..) & rng.u16(..) & if rng.u8(..8) == 0 { 0x7fff } else { Events::all().bits() };
    PollFd::from_raw(fd, Events::from_bits_retain(bits))
}

#[test]
fn wakes_exactly_when_the_kernel_would_and_with_the_same_results() {
    let mut waited = 0;
    for seed in 0..400 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut subjects: Vec<_> = (0..5).map(|_| Subject::random(&mut rng)).collect();
        let mut replaced = Vec::new();
        let mut waiters: Vec<(Vec<PollFd>, JoinHandle<_>, usize)> = Vec::new();
        for step in 0..200 {
            let index = rng.usize(..subjects.len());
            match rng.u8(..10) {
                0..3 => {
                    let fds: Vec<_> =
                        (0..rng.usize(..4)).map(|_| random_entry(&mut rng, &subjects)).collect();
                    let timeout = rng.bool().then_some(LONG);
                    let task = spawn(with!(fds => move || try_poll_all(fds, timeout)));
                    waiters.push((fds, task, step));
                }
                3 => {
                    // Reuses the number behind the loop's back. The old file stays open and busy.
                    let number = subjects[index].near.as_raw_fd();
                    for (_, task, _) in
                        waiters.extract_if(.., |it| it.0.iter().any(|it| it.fd == number))
                    {
                        task.cancel();
                    }
                    turn_once();
                    let (old, new) = (subjects.swap_remove(index), Subject::random(&mut rng));
                    replaced.push(Subject { near: old.near.try_clone().unwrap(), far: old.far });
                    let mut number = OwnedFd::from(old.near);
                    dup2(&new.near, &mut number).unwrap();
                    subjects.push(Subject { near: number.into(), far: new.far });
                }
                4 => replaced.iter_mut().for_each(|old| old.disturb(&mut rng)),
                _ => subjects[index].disturb(&mut rng),
            }
            turn_once();
            for (fds, _, _) in waiters.iter().filter(|(_, task, _)| !task.is_finished()) {
                assert_eq!(kernel_poll(fds).0, 0, "seed {seed}, step {step}: {fds:?} sleeps on");
            }
            for (fds, task, began) in waiters.extract_if(.., |(_, task, _)| task.is_finished()) {
                let result = task.join().unwrap().unwrap();
                assert!(result.0 > 0, "seed {seed}, step {step}: {fds:?} woke for nothing");
                assert_eq!(result, kernel_poll(&fds), "seed {seed}, step {step}: {fds:?}");
                waited += usize::from(began < step);
            }
        }
        run(|| ());
    }
    assert!(waited > 1000, "only {waited} cases had to wait");
}

#[test]
fn counts_duplicates_and_handles_negative_closed_and_regular() {
    run(|| {
        let ((near, mut far), file) =
            (UnixStream::pair().unwrap(), File::open("Cargo.toml").unwrap());
        let (none, both) = (Events::empty(), Events::IN | Events::OUT);
        let fds = vec![
            PollFd::new(&near, Events::IN),
            PollFd::new(&near, Events::PRI),
            PollFd::from_raw(-7, both),
            PollFd::new(&file, Events::PRI),
            PollFd::new(&near, Events::IN),
        ];
        spawn(move || far.write_all(b"x").map(|()| coloop::sleep(LONG)));
        assert_eq!(poll_all(fds, None), (2, vec![Events::IN, none, none, none, Events::IN]));

        let fds = vec![PollFd::from_raw(CLOSED, Events::IN), PollFd::new(&file, both)];
        assert_eq!(poll_all(fds, None), (2, vec![Events::NVAL, both]));
    });
}

#[test]
fn reports_urgent_data_half_close_and_hangup() {
    run(|| {
        let (near, mut far) = tcp_pair();
        let (urgent, half_close) = (waiter(&near, Events::PRI), waiter(&near, Events::RDHUP));
        far.write_all(b"x").unwrap();
        settle();
        assert!(!urgent.is_finished() && !half_close.is_finished());
        SockRef::from(&far).send_out_of_band(b"!").unwrap();
        assert_eq!(urgent.join().unwrap(), Events::PRI);
        far.shutdown(Shutdown::Write).unwrap();
        assert_eq!(half_close.join().unwrap(), Events::RDHUP);

        let (reader, writer) = io::pipe().unwrap();
        let hangup = waiter(&reader, Events::empty());
        drop(writer);
        assert_eq!(hangup.join().unwrap(), Events::HUP);
    });
}

#[test]
fn a_zero_timeout_does_not_suspend_and_others_are_never_early() {
    let (reader, _writer) = io::pipe().unwrap();
    let check = || {
        for micros in (0..2500).step_by(173) {
            let (timeout, start) = (Duration::from_micros(micros), Instant::now());
            let result = poll_all(vec![PollFd::new(&reader, Events::IN)], Some(timeout));
            assert_eq!(result, (0, vec![Events::empty()]));
            assert!(start.elapsed() >= timeout);
        }
    };
    check();
    run(|| {
        let other = spawn(|| ());
        assert_eq!(co_poll(&mut [], Some(Duration::ZERO)).unwrap(), 0);
        assert!(!other.is_finished());
        spawn(|| while coloop::sleep(Duration::ZERO).is_ok() {});
        check();
    });
}

#[test]
fn a_waiter_whose_data_another_took_waits_on_with_its_deadline() {
    run(|| {
        let (reader, mut writer) = io::pipe().unwrap();
        let entry = PollFd::new(&reader, Events::IN);
        let mut thief = reader.try_clone().unwrap();
        let thief = spawn(move || -> io::Result<()> {
            loop {
                co_poll(&mut [entry], None)?;
                thief.read_exact(&mut [0])?;
            }
        });
        let feeder = spawn(move || {
            while coloop::sleep(MS).is_ok() {
                writer.write_all(b"x").unwrap()
            }
        });
        yield_now();
        // Each byte wakes us too. Were the timeout to start again each time, it would never end.
        let start = Instant::now();
        while co_poll(&mut [entry], Some(30 * MS)).unwrap() > 0 {
            yield_now();
        }
        assert!(start.elapsed() >= 30 * MS && !thief.is_finished() && !feeder.is_finished());
    });
}

#[test]
fn a_timeout_passes_although_its_waiter_is_woken_in_vain_in_every_turn() {
    let (near, mut far) = pair();
    near.set_read_timeout(Some(5 * MS)).unwrap();
    let near = std::rc::Rc::new(near);
    let entry = PollFd::new(&*near, Events::IN);
    let mut thief =
        std::net::TcpStream::from(std::os::fd::AsFd::as_fd(&*near).try_clone_to_owned().unwrap());
    let _thief = started(move || -> io::Result<()> {
        loop {
            co_poll(&mut [entry], None)?;
            thief.read_exact(&mut [0])?;
        }
    });
    let losers = [
        started(move || co_poll(&mut [entry], Some(5 * MS))),
        started(with!(near => move || near.peek(&mut [0]))),
    ];
    turn_until(|| {
        far.write_all(b"x").unwrap();
        losers.iter().all(|loser| loser.status().has_ended())
    });
}

#[test]
fn a_thousand_waiters_on_one_descriptor_all_wake() {
    run(|| {
        let (reader, mut writer) = io::pipe().unwrap();
        let waiters: Vec<_> = (0..1000).map(|_| waiter(&reader, Events::IN)).collect();
        writer.write_all(b"x").unwrap();
        waiters.into_iter().for_each(|waiter| assert_eq!(waiter.join().unwrap(), Events::IN));
    });
}

#[test]
fn each_direction_wakes_its_own_waiter() {
    run(|| {
        let (near, mut far) = UnixStream::pair().unwrap();
        near.set_nonblocking(true).unwrap();
        far.set_nonblocking(true).unwrap();
        fill(&near);
        let (reader, writer) = (waiter(&near, Events::IN), waiter(&near, Events::OUT));
        _ = far.read_to_end(&mut Vec::new());
        assert_eq!(writer.join().unwrap(), Events::OUT);
        assert!(!reader.is_finished());
        far.write_all(b"x").unwrap();
        assert_eq!(reader.join().unwrap(), Events::IN);
    });
}

#[test]
fn finds_the_one_ready_among_hundreds_and_a_high_number() {
    run(|| {
        let (reader, mut writer) = io::pipe().unwrap();
        let high = fcntl(&reader, FcntlArg::F_DUPFD_CLOEXEC(1000)).unwrap();
        // SAFETY: `fcntl` has just opened it.
        let high = unsafe { OwnedFd::from_raw_fd(high) };
        let idle: Vec<_> = (0..200).map(|_| io::pipe().unwrap()).collect();
        let mut fds: Vec<_> =
            idle.iter().map(|(reader, _)| PollFd::new(reader, Events::IN)).collect();
        fds.push(PollFd::new(&high, Events::IN));
        spawn(move || writer.write_all(b"x").map(|()| coloop::sleep(LONG)));
        let (count, revents) = poll_all(fds, None);
        assert_eq!((count, revents[200]), (1, Events::IN));
    });
}

#[test]
fn polls_a_stream_that_the_loop_owns_without_disturbing_its_reader() {
    run(|| {
        let (near, mut far) = tcp_pair();
        let near = coloop::net::TcpStream::from_std(near).unwrap();
        let mut clone = near.try_clone().unwrap();
        let reader = spawn(move || clone.read_exact(&mut [0; 2]));
        let half_close = waiter(&near, Events::RDHUP);
        for _ in 0..2 {
            far.write_all(b"x").unwrap();
            settle();
        }
        reader.join().unwrap().unwrap();
        // The wait outlasts the loop's ownership too.
        let _near = near.into_std().unwrap();
        drop(far);
        assert_eq!(half_close.join().unwrap(), Events::RDHUP);
    });
}

#[test]
fn another_thread_can_wake_it() {
    let (reader, mut writer) = io::pipe().unwrap();
    let wake = thread::spawn(move || (thread::sleep(5 * MS), writer.write_all(b"x"), writer));
    assert_eq!(
        run(|| poll_all(vec![PollFd::new(&reader, Events::IN)], None)),
        (1, vec![Events::IN])
    );
    wake.join().unwrap().1.unwrap();
}
