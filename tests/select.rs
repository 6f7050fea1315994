//! `select`: one arm and no more, fairly, over every kind of arm.

mod support;

use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use coloop::select::{Either, after, at, finished, ready, recv, send};
use coloop::sync::{SendError, TryRecvError, TrySendError, channel, unbounded};
use coloop::{Builder, Cancelled, Events, run, select, sleep, spawn, yield_now};
use support::*;

#[test]
fn each_kind_of_arm_wins_when_it_alone_becomes_ready() {
    for expected in ["recv", "send", "ready", "finished", "after", "at"] {
        run(|| {
            let ((to_us, inbox), (outbox, from_us)) = (channel(0), channel(0));
            let (pipe, writer) = io::pipe().unwrap();
            let _kept_open = (to_us.clone(), from_us.clone(), writer.try_clone());
            let task = spawn(move || {
                sleep(MS)?;
                match expected {
                    "recv" => to_us.try_send(1).unwrap(),
                    "send" => assert_eq!(from_us.try_recv(), Ok(2)),
                    "ready" => (&writer).write_all(b"x").unwrap(),
                    "finished" => return Ok(()),
                    _ => {}
                }
                sleep(LONG)
            });
            let limit = |name| if name == expected { 2 * MS } else { LONG };
            let (mut message, start) = (Some(2), Instant::now());
            let won = select! {
                got = recv(&inbox) => (got == Some(1)).then_some("recv"),
                sent = send(&outbox, &mut message) => sent.is_ok().then_some("send"),
                got = ready(&pipe, Events::IN) => (got.unwrap() == Events::IN).then_some("ready"),
                () = finished(&task) => task.join().is_ok().then_some("finished"),
                () = after(limit("after")) => (start.elapsed() >= 2 * MS).then_some("after"),
                () = at(start + limit("at")) => (start.elapsed() >= 2 * MS).then_some("at"),
            };
            assert_eq!((won, message.is_none()), (Ok(Some(expected)), expected == "send"));
        });
        assert!(!has_timers());
    }
}

#[test]
fn once_one_arm_is_served_the_others_are_gone() {
    run(|| {
        let ((first, a), (second, b), (c, third)) = (channel(0), channel(0), channel(0));
        let task = spawn(with!(a, b, c => move || {
            let mut message = Some(3);
            (select::wait((recv(&a), (recv(&b), send(&c, &mut message)))), message)
        }));
        yield_now();
        second.try_send(2).unwrap();
        task.cancel();
        assert_eq!(first.try_send(1), Err(TrySendError::Full(1)));
        assert_eq!(third.try_recv(), Err(TryRecvError::Empty));
        assert_eq!(task.join().unwrap(), (Ok(Either::Right(Either::Left(Some(2)))), Some(3)));
    });
}

#[test]
fn ready_arms_are_equally_likely_wherever_they_stand() {
    const ROUNDS: usize = 6000;
    for (len, busy) in [(3, [0, 1, 2]), (4, [0, 1, 3]), (64, [0, 1, 40])] {
        let (senders, receivers): (Vec<_>, Vec<_>) = (0..len).map(|_| unbounded()).unzip();
        busy.iter().for_each(|&at| (0..ROUNDS).for_each(|_| senders[at].send(()).unwrap()));
        let mut arms = Vec::from_iter(receivers.iter().map(recv));
        run(|| (0..ROUNDS).for_each(|_| _ = select::wait(&mut arms[..]).unwrap()));
        let left = busy.map(|at| receivers[at].len());
        assert_eq!(left.iter().sum::<usize>(), 2 * ROUNDS);
        assert!(left.iter().all(|left| (3800..4200).contains(left)), "{left:?}");
    }
}

#[test]
fn a_busy_channel_starves_neither_a_deadline_nor_a_descriptor_nor_a_join() {
    run(|| {
        let (sender, receiver) = unbounded();
        let (pipe, mut writer) = io::pipe().unwrap();
        let task = spawn(move || (sleep(MS), writer.write_all(b"x")));
        let mut rare = (Some(Instant::now() + 2 * MS), Some(&pipe), Some(&task));
        while !matches!(rare, (None, None, None)) {
            sender.send(()).unwrap();
            select! {
                _ = recv(&receiver) => (),
                () = rare.0.map(at) => assert!(Instant::now() >= rare.0.take().unwrap()),
                _ = rare.1.map(|pipe| ready(pipe, Events::IN)) => rare.1 = None,
                () = rare.2.map(finished) => assert!(rare.2.take().unwrap().is_finished()),
            }
            .unwrap();
        }
    });
}

#[test]
fn a_busy_channel_does_not_starve_a_deadline_outside_a_coroutine_either() {
    let ((sender, receiver), deadline) = (unbounded(), Instant::now() + 2 * MS);
    sender.send(()).unwrap();
    while let Ok(Either::Left(_)) = select::wait((recv(&receiver), at(deadline))) {
        sender.send(()).unwrap();
    }
    assert!(Instant::now() >= deadline);
}

#[test]
fn after_zero_is_a_default_that_never_waits() {
    run(|| {
        let ((sender, receiver), other) = (channel(1), spawn(|| ()));
        let poll =
            || select::wait((after(Duration::ZERO), (at(Instant::now() + LONG), recv(&receiver))));
        assert_eq!((poll(), other.is_finished()), (Ok(Either::Left(())), false));
        for number in 0..20 {
            sender.try_send(number).unwrap();
            assert_eq!(poll(), Ok(Either::Right(Either::Right(Some(number)))));
        }
    });
}

#[test]
fn the_earliest_of_several_deadlines_wins() {
    run(|| {
        let first_of = |mut arms: [_; 3]| select::wait(&mut arms[..]).unwrap().0;
        assert_eq!(first_of([after(LONG), after(MS), after(2 * LONG)]), 1);
        let now = Instant::now();
        assert_eq!(select::wait((at(now + LONG), after(MS))), Ok(Either::Right(())));
        assert_eq!(select::wait((after(LONG), at(now + 5 * MS))), Ok(Either::Right(())));
        assert_eq!(select::wait((at(now), at(now + LONG))), Ok(Either::Left(())));
    });
}

#[test]
fn a_descriptor_that_someone_else_has_drained_does_not_win_or_restart_the_timeout() {
    run(|| {
        let (mut pipe, mut writer) = io::pipe().unwrap();
        let watched = pipe.try_clone().unwrap();
        spawn(move || -> io::Result<()> {
            loop {
                // The loop sees the byte, but this task is ahead of the one that it wakes.
                writer.write_all(b"x")?;
                std::thread::sleep(MS);
                yield_now();
                pipe.read_exact(&mut [0])?;
                sleep(MS)?;
            }
        });
        let result = select::wait((ready(&watched, Events::IN), after(30 * MS)));
        assert!(matches!(result, Ok(Either::Right(()))));
    });
}

#[test]
fn a_cancel_scope_can_be_watched_from_outside() {
    let stop = coloop::CancelScope::new();
    spawn(with!(stop => move || stop.cancel()));
    assert_eq!(run(|| [(); 2].map(|()| select::wait(select::cancelled(&stop)))), [Ok(()); 2]);
}

#[test]
#[forbid(unreachable_code)]
fn the_macro_takes_commas_as_a_match_does_and_bodies_that_all_diverge() -> Result<(), Cancelled> {
    let (sender, receiver) = channel(1);
    let (mut pending, mut received) = (Some(1), Vec::new());
    while received.len() < 3 {
        select! {
            number = pending.is_none().then(|| recv(&receiver)) => {
                received.extend(number);
                pending = number.map(|number| number + 1);
            }
            () = after(LONG) => unreachable!(),
            sent = send(&sender, &mut pending) => { sent.unwrap() }
            () = at(Instant::now() + LONG) => {},
        }?;
    }
    assert_eq!(received, [1, 2, 3]);
    select! { () = after(MS) => return Ok(()), () = after(LONG) => unreachable!() }
}

#[test]
fn two_selects_meet_at_a_rendezvous_and_one_never_meets_itself() {
    run(|| {
        let (sender, receiver) = channel(0);
        let trade = with!(sender, receiver => move |number, limit| {
            select! {
                got = recv(&receiver) => got,
                sent = send(&sender, &mut Some(number)) => sent.ok().and(Some(0)),
                () = after(limit) => None,
            }
        });
        assert_eq!(trade(1, MS), Ok(None));
        let other = spawn(with!(trade => move || trade(1, LONG)));
        let results = (trade(2, LONG).unwrap(), other.join().unwrap().unwrap());
        assert!(matches!(results, (Some(1), Some(0)) | (Some(0), Some(2))), "{results:?}");
    });
}

#[test]
fn closing_makes_both_ends_ready_and_returns_the_message() {
    run(|| {
        let (sender, receiver) = channel(0);
        spawn(with!(sender => move || sender.close()));
        assert_eq!(select::wait(send(&sender, &mut Some(1))), Ok(Err(SendError::Closed(1))));
        assert_eq!(select::wait(recv(&receiver)), Ok(None));
        assert_eq!(select::wait((send(&sender, &mut None), after(MS))), Ok(Either::Right(())));
    });
}

#[test]
fn a_cancelled_select_keeps_its_message_and_a_dropped_one_passes_on_its_grant() {
    let ((sender, receiver), (idle, unsent)) = (channel(0), channel(0));
    let task = spawn(with!(idle => move || {
        let mut message = Some(1);
        (select::wait(send(&idle, &mut message)), message)
    }));
    turn_once();
    task.cancel();
    assert_eq!(task.join().unwrap(), (Err(Cancelled), Some(1)));

    let dropped = started(with!(receiver => move || {
        select::wait((send(&idle, &mut Some(2)), recv(&receiver))).is_ok()
    }));
    sender.try_send(3).unwrap();
    drop(dropped);
    assert_eq!((receiver.try_recv(), unsent.try_recv()), (Ok(3), Err(TryRecvError::Closed)));
}

#[test]
fn arms_can_be_used_again_and_may_name_one_channel_twice() {
    run(|| {
        let (senders, receivers): (Vec<_>, Vec<_>) = (0..100).map(|_| channel(0)).unzip();
        let mut arms = Vec::from_iter(receivers.iter().chain(&receivers).map(recv));
        let order = || (0..300).map(|number| number * 37 % 100);
        spawn(with!(senders =>
            move || order().for_each(|at| senders[at].send(at).unwrap()),
        ));
        for expected in order() {
            let (index, message) = select::wait(&mut arms[..]).unwrap();
            assert_eq!((index % 100, message), (expected, Some(expected)));
        }
    });
}

#[test]
fn a_select_outside_a_coroutine_turns_the_loop_and_an_empty_one_is_a_deadlock() {
    let task = spawn(|| sleep(MS));
    assert_eq!(select! { () = finished(&task) => 1 }, Ok(1));
    let report = Builder::new().run(|| select::wait(&mut [after(MS)][..0])).unwrap_err();
    assert_contains(&report, "waits at tests/select.rs");
    assert_contains(&report, "in a select");
}

#[test]
fn a_file_that_epoll_refuses_is_ready_as_poll_says() {
    let file = std::fs::File::open("Cargo.toml").unwrap();
    run(|| {
        assert_eq!(select::wait(ready(&file, Events::IN)).unwrap().unwrap(), Events::IN);
        assert!(matches!(
            select::wait((ready(&file, Events::PRI), after(MS))),
            Ok(Either::Right(()))
        ));
    });
}

#[test]
fn a_select_that_has_only_a_descriptor_is_not_a_deadlock() {
    let (pipe, mut writer) = io::pipe().unwrap();
    let writing = std::thread::spawn(move || {
        std::thread::sleep(20 * MS);
        writer.write_all(b"x")
    });
    assert!(run(|| select::wait(ready(&pipe, Events::IN))).unwrap().unwrap().contains(Events::IN));
    writing.join().unwrap().unwrap();
}
