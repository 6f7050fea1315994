//! Turning the loop: `co_eventloop`, embedding, nesting and fairness.

mod support;

use std::cell::Cell;
use std::io::{self, Read, Write};
use std::ops::ControlFlow::{Break, Continue};
use std::rc::Rc;
use std::time::{Duration, Instant};

use coloop::net::{TcpListener, TcpStream};
use coloop::{
    Builder, EventLoop, Events, Item, PollFd, co_eventloop, co_poll, run, sleep, spawn, yield_now,
};
use support::*;

#[test]
fn tick_is_called_while_idle_but_not_in_a_spin() {
    let (mut ticks, start) = (0, Instant::now());
    let result = co_eventloop(|| {
        ticks += 1;
        if ticks == 20 { Break("done") } else { Continue(()) }
    });
    assert_eq!(result.unwrap(), "done");
    assert!(start.elapsed() >= 20 * MS);
}

#[test]
fn work_spawned_by_the_tick_runs_and_outlasts_the_call() {
    let task = co_eventloop(|| Break(spawn(|| sleep(MS)))).unwrap();
    co_eventloop(|| if task.is_finished() { Break(()) } else { Continue(()) }).unwrap();
    assert_eq!(task.join().unwrap(), Ok(()));
}

#[test]
fn loops_do_not_nest() {
    fn assert_refused(place: &str) {
        let errors = [
            ("run", Builder::new().run(|| ()).unwrap_err()),
            ("co_eventloop", co_eventloop(|| Break(())).unwrap_err()),
            ("EventLoop::turn", EventLoop::current().unwrap().turn(None).unwrap_err()),
        ];
        for (caller, error) in errors {
            assert_eq!(error.kind(), io::ErrorKind::ResourceBusy);
            assert_contains(error, &format!("{caller} was called inside {place}"));
        }
        assert_contains(panic_message(|| run(|| ())), "event loops do not nest");
    }
    run(|| assert_refused("a coroutine"));
    coloop::co_resume(&coloop::co_create(|| assert_refused("a coroutine")).unwrap()).unwrap();
    let message = co_eventloop(|| {
        assert_refused("a callback");
        Break(panic_message(|| spawn(|| ()).join()))
    })
    .unwrap();
    assert_contains(&message, "cannot wait at tests/event_loop.rs");
    assert_contains(&message, "to join a task inside a callback");
}

#[test]
fn the_loop_survives_a_panic_in_the_tick() {
    assert_eq!(panic_message(|| co_eventloop::<()>(|| panic!("boom"))), "boom");
    assert_eq!(run(|| 1), 1);
}

#[test]
fn a_turn_waits_for_max_wait_or_the_next_timer() {
    let (event_loop, start) = (EventLoop::current().unwrap(), Instant::now());
    event_loop.turn(Some(Duration::from_micros(2500))).unwrap();
    assert!(start.elapsed() >= Duration::from_micros(2500));

    let task = spawn(|| sleep(30 * MS));
    let turns =
        (1..).find(|_| (event_loop.turn(Some(Duration::MAX)).unwrap(), task.is_finished()).1);
    // One to start it, one for each level of the wheel that it passes, and one to wake it.
    assert!(turns.unwrap() <= 5, "{turns:?} turns");
}

#[test]
fn a_host_can_wait_on_the_descriptor_and_the_deadline() {
    let event_loop = EventLoop::current().unwrap();
    assert_eq!(event_loop.next_deadline(), None);
    let (reader, mut writer) = io::pipe().unwrap();
    let reading = spawn(move || co_poll(&mut [PollFd::new(&reader, Events::IN)], None));
    spawn(move || sleep(5 * MS).map(|()| writer.write_all(b"x")));
    assert!(event_loop.next_deadline().unwrap() <= Instant::now());

    let mut turns = 0;
    while !reading.is_finished() {
        let timeout = event_loop.next_deadline().map(|deadline| deadline - Instant::now());
        co_poll(&mut [PollFd::new(&event_loop, Events::IN)], timeout).unwrap();
        event_loop.turn(Some(Duration::ZERO)).unwrap();
        turns += 1;
    }
    assert!(turns <= 6, "{turns} turns");
}

#[test]
fn events_beyond_one_batch_show_in_the_deadline() {
    let event_loop = EventLoop::current().unwrap();
    let pipes: Vec<_> = (0..150).map(|_| io::pipe().unwrap()).collect();
    let processed = Rc::new(Cell::new(0));
    for (_, writer) in &pipes {
        let item = Item::new(with!(processed => move |_, _| processed.update(|count| count + 1)));
        item.watch(writer, Events::OUT).unwrap();
    }
    turn_once();
    while event_loop.next_deadline().is_some() {
        turn_once();
    }
    assert_eq!(processed.get(), 150);
}

/// Calls `step`, padded to 50 µs, over and over while a timer and then a pipe become ready, and
/// checks how many more steps they had to wait. A stall of the machine can only lower that.
fn assert_does_not_starve_others(mut step: impl FnMut() + 'static, cancelled: bool) {
    const STEP: Duration = Duration::from_micros(50);
    let steps = Rc::new(Cell::new(0));
    let hog = spawn(with!(steps => move || loop {
        let start = Instant::now();
        while start.elapsed() < STEP {}
        steps.update(|count| count + 1);
        step();
    }));
    if cancelled {
        hog.cancel();
    }
    run(|| {
        let (mut reader, mut writer) = io::pipe().unwrap();
        for _ in 0..20 {
            let before = steps.get();
            sleep(MS).unwrap();
            // Up to 2 ms for the timer, and then about 1 ms of waiting.
            assert!(steps.get() - before <= 40 + 30, "{} steps", steps.get() - before);

            let entry = PollFd::new(&reader, Events::IN);
            let waiter =
                spawn(with!(steps => move || co_poll(&mut [entry], None).map(|_| steps.get())));
            yield_now();
            writer.write_all(b"x").unwrap();
            let before = steps.get();
            let waited = waiter.join().unwrap().unwrap() - before;
            assert!(waited <= 30, "{waited} steps");
            reader.read_exact(&mut [0]).unwrap();
        }
    });
    assert!(steps.get() > 0);
}

#[test]
fn a_task_that_keeps_yielding_starves_nothing() {
    assert_does_not_starve_others(yield_now, false);
}

#[test]
fn a_ping_pong_pair_starves_nothing() {
    assert_does_not_starve_others(|| _ = spawn(|| ()).join(), false);
}

#[test]
fn an_always_ready_descriptor_starves_nothing() {
    let pipe = io::pipe().unwrap();
    assert_does_not_starve_others(
        move || _ = co_poll(&mut [PollFd::new(&pipe.1, Events::OUT)], None),
        false,
    );
}

#[test]
fn an_always_ready_socket_starves_nothing() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    drop(listener.accept().unwrap());
    assert_does_not_starve_others(move || _ = near.read(&mut [0]), false);
}

#[test]
fn a_generator_over_an_always_ready_descriptor_starves_nothing() {
    let generator = coloop::co_create(|| {
        let pipe = io::pipe().unwrap();
        while co_poll(&mut [PollFd::new(&pipe.1, Events::OUT)], None).is_ok() {
            coloop::co_yield_ct();
        }
    })
    .unwrap();
    let next = move || {
        if coloop::co_resume(&generator) != Ok(coloop::Status::Suspended) {
            yield_now();
        }
    };
    assert_does_not_starve_others(next, false);
}

#[test]
fn a_loop_that_starts_coroutines_by_hand_starves_nothing() {
    let pipe = io::pipe().unwrap();
    let entry = PollFd::new(&pipe.1, Events::OUT);
    let operate = move || _ = co_poll(&mut [entry], None);
    // As an accept loop does. Every second operation, and so every check, falls to a child.
    let accept_and_serve = move || {
        operate();
        coloop::co_resume(&coloop::co_create(operate).unwrap()).unwrap();
    };
    assert_does_not_starve_others(accept_and_serve, false);
}

#[test]
fn quick_yields_do_not_earn_a_task_many_quanta() {
    let (pipe, steps) = (io::pipe().unwrap(), Rc::new(Cell::new(0)));
    let task = spawn(with!(steps => move || {
        (0..70).for_each(|_| yield_now());
        while co_poll(&mut [PollFd::new(&pipe.1, Events::OUT)], None).is_ok() {
            std::thread::sleep(MS / 10);
            steps.update(|count| count + 1);
        }
    }));
    turn_until(|| steps.get() > 0);
    assert!(steps.get() <= 16, "{} steps in one turn", steps.get());
    task.cancel();
    task.join().unwrap();
}

#[test]
fn a_task_that_ignores_its_cancellation_starves_nothing() {
    assert_does_not_starve_others(|| _ = sleep(LONG), true);
}

#[test]
fn a_crowd_of_quick_tasks_does_not_let_a_slow_one_run_on() {
    let steps = Rc::new(Cell::new(0));
    let slow = spawn(with!(steps => move || while sleep(Duration::ZERO).is_ok() {
        std::thread::sleep(MS / 4);
        steps.update(|count| count + 1);
    }));
    for crowd in (0..300).step_by(7) {
        (0..crowd).for_each(|_| _ = spawn(|| ()));
        turn_once();
        assert!(steps.take() <= 3, "after {crowd} quick ones");
    }
    slow.cancel();
    slow.join().unwrap();
}

#[test]
fn a_busy_task_does_not_hold_a_crowd_of_descriptors_to_a_batch_a_turn() {
    let pipes: Vec<_> = (0..200).map(|_| io::pipe().unwrap()).collect();
    let waiters: Vec<_> = (pipes.iter().map(|(reader, _)| PollFd::new(reader, Events::IN)))
        .map(|entry| spawn(move || co_poll(&mut [entry], None)))
        .collect();
    turn_once();
    pipes.iter().for_each(|(_, writer)| { writer }.write_all(b"x").unwrap());
    spawn(|| ());
    turn_once();
    assert!(waiters.iter().all(|waiter| waiter.is_finished()));
}
