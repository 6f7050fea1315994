//! Items: `prepare`, `process` and `timed_out`.

mod support;

use std::cell::{Cell, OnceCell};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use coloop::{Activation, Events, Item, PollFd, co_poll, spawn};
use support::*;

fn describe(activation: Activation) -> String {
    let names: Vec<_> = activation.ready.iter_names().map(|(name, _)| name).collect();
    assert_eq!(activation.timed_out, names.is_empty());
    if activation.timed_out { "timed out".into() } else { names.join(" ") }
}

fn logging(log: &Log) -> Item {
    Item::new(with!(log => move |_, activation| log.push(describe(activation))))
}

fn readable_pipe() -> (PipeReader, PipeWriter) {
    let (reader, mut writer) = io::pipe().unwrap();
    writer.write_all(b"x").unwrap();
    (reader, writer)
}

#[test]
fn a_timer_fires_once_and_never_early() {
    let log = Log::default();
    let item = logging(&log);
    for arm in [
        |item: &Item| item.set_timeout(3 * MS),
        |item: &Item| item.set_deadline(Instant::now() + 3 * MS),
    ] {
        let start = Instant::now();
        arm(&item);
        turn_until(|| !log.is_empty());
        assert!(start.elapsed() >= 3 * MS);
        turn_for(3 * MS);
        assert_eq!(log.take(), ["timed out"]);
    }
}

#[test]
fn a_timeout_set_between_turns_starts_at_once() {
    let log = Log::default();
    logging(&log).set_timeout(2 * MS);
    thread::sleep(4 * MS);
    turn_once();
    assert_eq!(log.take(), ["timed out"]);
}

#[test]
fn a_timeout_set_late_in_a_long_turn_is_not_early() {
    let armed = Rc::new(Cell::new(None));
    let waited = Rc::new(Cell::new(None));
    Item::new(with!(waited => move |item, _| match armed.get() {
        Some(armed) => waited.set(Some(Instant::now() - armed)),
        None => {
            thread::sleep(10 * MS);
            armed.set(Some(Instant::now()));
            item.set_timeout(5 * MS);
        }
    }))
    .set_timeout(Duration::ZERO);
    turn_until(|| waited.get().is_some());
    assert!(waited.get().unwrap() >= 5 * MS);
}

#[test]
fn a_new_timer_replaces_the_old_and_extremes_are_fine() {
    let log = Log::default();
    let item = logging(&log);
    item.set_timeout(MS);
    item.set_timeout(Duration::MAX);
    turn_for(4 * MS);
    assert!(log.is_empty());
    item.set_deadline(Instant::now() - Duration::from_secs(1));
    turn_until(|| !log.is_empty());
    assert_eq!(log.take(), ["timed out"]);
    assert!(!has_timers());
}

#[test]
fn readiness_disarms_the_timer_and_is_level_triggered() {
    let (log, (reader, _writer)) = (Log::default(), readable_pipe());
    let item = logging(&log);
    for _ in 0..3 {
        item.set_timeout(LONG);
        item.watch(&reader, Events::IN | Events::OUT).unwrap();
        turn_once();
        turn_once();
        assert_eq!(log.take(), ["IN"]);
        assert!(!has_timers());
    }
}

#[test]
fn a_timeout_disarms_the_descriptor() {
    let (log, (reader, mut writer)) = (Log::default(), io::pipe().unwrap());
    let item = logging(&log);
    item.watch(&reader, Events::IN).unwrap();
    item.set_timeout(MS);
    turn_until(|| !log.is_empty());
    writer.write_all(b"x").unwrap();
    turn_once();
    assert_eq!(log.take(), ["timed out"]);
}

#[test]
fn both_ready_and_expired_counts_as_ready_however_many_there_are() {
    let log = Log::default();
    let pipes: Vec<_> = (0..300).map(|_| readable_pipe()).collect();
    for (reader, _) in &pipes {
        let item = logging(&log);
        item.watch(reader, Events::IN).unwrap();
        item.set_timeout(MS);
    }
    thread::sleep(3 * MS);
    turn_once();
    assert_eq!(log.take(), ["IN"; 300]);
}

#[test]
fn every_prepare_comes_before_any_process_and_ready_before_expired() {
    let (log, pipes) = (Log::default(), [readable_pipe(), readable_pipe()]);
    logging(&log).set_timeout(Duration::ZERO);
    for (reader, _) in &pipes {
        let prepare =
            with!(log => move |_: &Item, ready| (log.push("prepare"), ready == Events::IN).1);
        let process = with!(log => move |_: &Item, _| log.push("process"));
        Item::with_prepare(prepare, process).watch(reader, Events::IN).unwrap();
    }
    thread::sleep(2 * MS);
    turn_once();
    assert_eq!(log.take(), ["prepare", "prepare", "process", "process", "timed out"]);
}

#[test]
fn prepare_can_hold_an_item_back_until_it_has_enough_or_times_out() {
    let (log, (reader, mut writer)) = (Log::default(), io::pipe().unwrap());
    let reader = Rc::new(reader);
    let until_newline = with!(reader => move |_: &Item, _| {
        let mut byte = [0];
        (&*reader).read_exact(&mut byte).unwrap();
        byte == *b"\n"
    });
    let item = Item::with_prepare(until_newline, with!(log => move |_, it| log.push(describe(it))));
    item.watch(&*reader, Events::IN).unwrap();
    writer.write_all(b"ab\nc").unwrap();
    (0..2).for_each(|_| turn_once());
    assert!(log.is_empty());
    turn_once();
    assert_eq!(log.take(), ["IN"]);

    item.watch(&*reader, Events::IN).unwrap();
    item.set_timeout(2 * MS);
    turn_until(|| !log.is_empty());
    assert_eq!(log.take(), ["timed out"]);
}

#[test]
fn a_callback_can_arm_its_own_item_and_spawn() {
    let (log, (reader, _writer)) = (Log::default(), readable_pipe());
    let item = Item::new(with!(log => move |item, activation| {
        log.push(describe(activation));
        if activation.timed_out {
            item.watch(&reader, Events::IN).unwrap();
        } else {
            spawn(with!(log => move || log.push("task")));
        }
    }));
    item.set_timeout(Duration::ZERO);
    turn_until(|| !log.is_empty());
    turn_once();
    assert_eq!(log.take(), ["timed out", "IN", "task"]);
}

#[test]
fn a_callback_can_stop_an_item_that_is_already_active() {
    let stops: [fn(&Item); 3] = [Item::remove, Item::disarm, |item| item.set_timeout(LONG)];
    for stop in stops {
        let (log, victim) = (Log::default(), Rc::new(OnceCell::new()));
        let deadline = Instant::now();
        Item::new(with!(victim => move |_, _| stop(victim.get().unwrap()))).set_deadline(deadline);
        victim.get_or_init(|| logging(&log)).set_deadline(deadline);
        turn_for(4 * MS);
        assert!(log.is_empty());
        victim.get().unwrap().remove();
    }
}

#[test]
fn a_prepare_can_stop_an_item_whose_event_is_in_the_same_batch() {
    let (log, pipes) = (Log::default(), [readable_pipe(), readable_pipe()]);
    let victim = logging(&log);
    let stop = with!(victim => move |item: &Item, _| (victim.disarm(), item.remove(), true).2);
    Item::with_prepare(stop, |_, _| unreachable!()).watch(&pipes[0].0, Events::IN).unwrap();
    victim.watch(&pipes[1].0, Events::IN).unwrap();
    turn_for(2 * MS);
    assert!(log.is_empty());
}

#[test]
fn callbacks_are_dropped_as_soon_as_they_can_never_run() {
    let log = Log::default();
    let holding = |name| {
        let held = log.on_drop(name);
        Item::new(move |_, _| _ = &held)
    };
    drop(holding("never armed"));
    assert_eq!(log.take(), ["never armed"]);

    let removed = holding("removed");
    removed.remove();
    assert_eq!(log.take(), ["removed"]);
    removed.set_timeout(LONG);
    assert_contains(removed.watch(&io::stdin(), Events::IN).unwrap_err(), "was removed");
    assert!(!has_timers());

    holding("fired").set_timeout(MS);
    assert!(log.is_empty());
    turn_until(|| !has_timers());
    assert_eq!(log.take(), ["fired"]);
}

#[test]
fn a_panic_in_a_callback_removes_that_item_and_loses_no_other_event() {
    let (log, pipes) = (Log::default(), [(); 3].map(|()| readable_pipe()));
    let items = [
        Item::with_prepare(|_, _| panic!("prepare"), |_, _| ()),
        Item::new(|item, _| {
            item.set_timeout(LONG);
            panic!("process")
        }),
        logging(&log),
    ];
    items.iter().zip(&pipes).for_each(|(item, pipe)| item.watch(&pipe.0, Events::IN).unwrap());
    assert_eq!([panic_message(turn_once), panic_message(turn_once)], ["prepare", "process"]);
    coloop::EventLoop::current().unwrap().turn(None).unwrap();
    assert_eq!(log.take(), ["IN"]);
    assert!(!has_timers());
}

#[test]
fn a_panic_in_a_callback_ends_run_after_its_tasks() {
    let log = Log::default();
    let message = panic_message(|| {
        coloop::run(|| {
            let _local = log.on_drop("main unwound");
            Item::new(|_, _| panic!("boom")).set_timeout(MS);
            coloop::sleep(LONG)
        })
    });
    assert_eq!((message.as_str(), log.take()), ("boom", vec!["main unwound".into()]));
}

#[test]
fn items_and_coroutines_share_a_descriptor() {
    let (log, (near, mut far)) = (Log::default(), std::os::unix::net::UnixStream::pair().unwrap());
    let entry = PollFd::new(&near, Events::IN);
    let task = spawn(move || co_poll(&mut [entry], None).unwrap());
    logging(&log).watch(&near, Events::IN).unwrap();
    logging(&log).watch(&near, Events::OUT).unwrap();
    turn_for(2 * MS);
    assert_eq!(log.take(), ["OUT"]);
    far.write_all(b"x").unwrap();
    turn_once();
    assert_eq!((log.take(), task.is_finished()), (vec!["IN".into()], true));
}

#[test]
fn an_item_never_gets_the_events_of_a_file_that_reuses_its_number() {
    let (old_log, new_log) = (Log::default(), Log::default());
    let (old, new) = (io::pipe().unwrap(), readable_pipe());
    let mut number = OwnedFd::from(old.0);
    logging(&old_log).watch(&number, Events::IN).unwrap();
    nix::unistd::dup2(&new.0, &mut number).unwrap();
    logging(&new_log).watch(&number, Events::IN).unwrap();
    turn_once();
    assert_eq!([old_log.take(), new_log.take()], [["NVAL"], ["IN"]]);
}

#[test]
fn a_regular_file_is_refused_and_the_item_stays_as_it_was() {
    let (log, (reader, _writer)) = (Log::default(), readable_pipe());
    let item = logging(&log);
    item.watch(&reader, Events::IN).unwrap();
    let error = item.watch(&File::open("Cargo.toml").unwrap(), Events::IN).unwrap_err();
    assert_contains(error, "regular files");
    turn_once();
    assert_eq!(log.take(), ["IN"]);
}

#[test]
fn nor_does_one_whose_number_is_reused_while_it_prepares() {
    let (log, old, new) = (Log::default(), readable_pipe(), readable_pipe());
    let number = Rc::new(std::cell::RefCell::new(OwnedFd::from(old.0)));
    let reuse = with!(number => move |_: &Item, _| {
        nix::unistd::dup2(&new.0, &mut number.borrow_mut()).unwrap();
        false
    });
    let item = Item::with_prepare(reuse, with!(log => move |_, it| log.push(describe(it))));
    item.watch(&*number.borrow(), Events::IN).unwrap();
    turn_once();
    assert_eq!(log.take(), ["NVAL"]);
}

#[test]
fn disarming_in_prepare_stops_process() {
    let (log, (reader, _writer)) = (Log::default(), readable_pipe());
    let disarm = with!(log => move |item: &Item, _| (item.disarm(), log.push("prepare"), true).2);
    let item = Item::with_prepare(disarm, with!(log => move |_, _| log.push("process")));
    item.watch(&reader, Events::IN).unwrap();
    turn_for(2 * MS);
    assert_eq!(log.take(), ["prepare"]);
}

#[test]
fn nor_does_the_new_files_item_get_the_events_of_the_old() {
    let (log, (old, mut old_writer), new) =
        (Log::default(), io::pipe().unwrap(), io::pipe().unwrap());
    // While `old` is open, epoll keeps its registration under this number.
    let mut number = OwnedFd::from(old.try_clone().unwrap());
    Item::new(|_, _| ()).watch(&number, Events::IN).unwrap();
    nix::unistd::dup2(&new.0, &mut number).unwrap();
    logging(&log).watch(&number, Events::IN).unwrap();
    old_writer.write_all(b"x").unwrap();
    turn_for(2 * MS);
    assert!(log.is_empty());
}

#[test]
fn a_stream_that_leaves_the_loop_during_prepare_is_still_watched() {
    let log = Log::default();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let stream = coloop::run(|| coloop::net::TcpStream::connect(listener.local_addr()?)).unwrap();
    let (mut ours, mut converted) = (stream.try_clone().ok(), None);
    let convert_first = move |_: &Item, _| match ours.take() {
        Some(stream) => converted.replace(stream.into_std()).is_some(),
        None => true,
    };
    let item = Item::with_prepare(convert_first, with!(log => move |_, it| log.push(describe(it))));
    item.watch(&stream, Events::OUT).unwrap();
    drop(stream);
    turn_until(|| !log.is_empty());
    assert_eq!(log.take(), ["OUT"]);
}
