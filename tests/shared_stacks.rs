//! Coroutines that take turns on a stack keep their frames, however they resume each other.

mod support;

use std::backtrace::Backtrace;
use std::cell::RefCell;
use std::hint::black_box;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::ptr;
use std::rc::Rc;

use coloop::{
    Builder, Coroutine, ResumeError, SharedStacks, Status, co_create, co_resume, co_self,
    co_yield_ct, run, scope, select, sleep, sync, yield_now,
};
use support::*;

fn create_shared(stacks: &SharedStacks, f: impl FnOnce() + 'static) -> Coroutine {
    // SAFETY: the tests lend nothing from a shared stack.
    unsafe { Builder::new().co_create_shared(stacks, f) }.unwrap()
}

/// Calls `f` below `depth` frames full of `fill`, and checks them afterwards.
#[inline(never)]
fn beneath_frames(depth: usize, fill: u64, f: &mut dyn FnMut()) {
    let mut frame = [fill; 13];
    let frame = black_box(&mut frame);
    if depth == 0 {
        f()
    } else {
        beneath_frames(depth - 1, fill + 1, f)
    }
    assert_eq!(*frame, [fill; 13]);
}

#[inline(never)]
fn frame_address() -> usize {
    ptr::from_ref(black_box(&black_box(0_u8))).addr()
}

#[test]
fn frames_of_any_depth_survive_and_return_to_their_addresses() {
    for count in [1, 3] {
        run(|| {
            let stacks = SharedStacks::new(count, 256 << 10).unwrap();
            let task = |seed| {
                let mut rng = fastrand::Rng::with_seed(seed);
                for _ in 0..50 {
                    let depth = [0, 1, 5, 300][rng.usize(..4)];
                    beneath_frames(depth, rng.u64(..1 << 60), &mut yield_now);
                }
            };
            let tasks =
                Vec::from_iter((0..20).map(|seed| spawn_shared(&stacks, move || task(seed))));
            drop(stacks);
            tasks.into_iter().for_each(|task| task.join().unwrap());
        });
    }
}

#[test]
fn coroutines_are_given_the_stacks_in_rotation() {
    let stacks = SharedStacks::new(3, 32 << 10).unwrap();
    let address = |()| spawn_shared(&stacks, frame_address).join().unwrap();
    let [a, b, c, d, e, f] = [(); 6].map(address);
    assert!((a, b, c) == (d, e, f) && a != b && b != c && a != c);
}

#[test]
fn only_live_frames_are_saved_and_only_when_the_occupant_changes() {
    in_own_process(|| {
        let stacks = one_shared_stack();
        let deep = create_shared(&stacks, || {
            beneath_frames(400, 0, &mut || (0..2).for_each(|_| co_yield_ct()));
            co_yield_ct();
        });
        let other = create_shared(&stacks, || (0..2).for_each(|_| co_yield_ct()));
        let before = heap_bytes();
        let kib_saved_after = |coroutine: &Coroutine| {
            co_resume(coroutine).unwrap();
            heap_bytes().saturating_sub(before) >> 10
        };
        assert!([&deep, &deep].map(kib_saved_after).iter().all(|&kib| kib < 10));
        assert!(kib_saved_after(&other) > 40);
        co_resume(&deep).unwrap();
        assert!(kib_saved_after(&other) < 10, "the deep frames have returned");
    });
}

/// Random programs in which coroutines on two shared stacks and on private ones resume, drop and
/// yield to each other, beneath frames that are checked.
#[test]
fn any_mix_of_nested_resumes_and_drops_keeps_every_frame() {
    struct World {
        stacks: SharedStacks,
        coroutines: RefCell<Vec<Option<Rc<Coroutine>>>>,
        rng: RefCell<fastrand::Rng>,
    }

    fn step(world: &Rc<World>) {
        let random = |bound| world.rng.borrow_mut().usize(..bound);
        let index = random(world.coroutines.borrow().len());
        let chosen = world.coroutines.borrow()[index].clone();
        let mut act = || match (random(10), &chosen) {
            (_, None) => {
                let body = with!(world => move || {
                    (0..20).for_each(|_| step(&world));
                });
                let is_private = random(3) == 0;
                let new = if is_private {
                    co_create(body).unwrap()
                } else {
                    create_shared(&world.stacks, body)
                };
                world.coroutines.borrow_mut()[index] = Some(Rc::new(new));
            }
            (0, _) => world.coroutines.borrow_mut()[index] = None,
            (1..4, _) if co_self().is_some() => co_yield_ct(),
            (_, Some(other)) => {
                let (me, before) = (co_self(), other.status());
                assert_eq!(co_resume(other).is_ok(), before == Status::Suspended);
                assert_eq!(co_self(), me);
            }
        };
        beneath_frames(random(4), random(1 << 60) as u64, &mut act);
    }

    for seed in 0..100 {
        let world = Rc::new(World {
            stacks: SharedStacks::new(2, 256 << 10).unwrap(),
            coroutines: RefCell::new(vec![None; 8]),
            rng: RefCell::new(fastrand::Rng::with_seed(seed)),
        });
        (0..200).for_each(|_| step(&world));
        drop(world.coroutines.replace(vec![None; 8]));
    }
}

#[test]
fn resumes_nest_twenty_thousand_deep_on_one_stack() {
    fn descend(left: u64, stacks: Rc<SharedStacks>, log: Log) {
        beneath_frames(1, left, &mut || match left {
            0 => log.push(co_resume(&co_self().unwrap()) == Err(ResumeError::Running)),
            _ => {
                let inner = with!(stacks, log => move || descend(left - 1, stacks, log));
                assert_eq!(co_resume(&create_shared(&stacks, inner)), Ok(Status::Finished));
            }
        });
    }
    let log = Log::default();
    run(|| descend(20_000, Rc::new(one_shared_stack()), log.clone()));
    assert_eq!(log.take(), ["true"]);
}

#[test]
fn a_dropped_coroutine_is_moved_back_in_and_unwound() {
    let (stacks, log) = (one_shared_stack(), Log::default());
    let create = |name| {
        let body = with!(log => move || {
            let _guard = log.on_drop(name);
            beneath_frames(3, 7, &mut co_yield_ct);
        });
        create_shared(&stacks, body)
    };
    let [evicted, occupant, unstarted] = ["evicted", "occupant", "unstarted"].map(create);
    co_resume(&evicted).unwrap();
    co_resume(&occupant).unwrap();
    drop(unstarted);
    drop(evicted);
    drop(occupant);
    assert_eq!(log.take(), ["evicted", "occupant"]);
}

#[test]
fn a_panic_crosses_resumes_on_one_stack_and_backtraces_work() {
    let (stacks, log) = (Rc::new(one_shared_stack()), Log::default());
    let outer = with!(stacks, log => move || {
        let bystander = create_shared(
            &stacks,
            with!(log => move || {
                let _guard = log.on_drop("bystander");
                co_yield_ct();
            }),
        );
        co_resume(&bystander).unwrap();
        let inner = || panic!("{}", Backtrace::force_capture());
        co_resume(&create_shared(&stacks, inner)).unwrap();
    });
    assert_contains(panic_message(|| co_resume(&create_shared(&stacks, outer))), "shared_stacks::");
    assert_eq!(log.take(), ["bystander"]);
}

#[test]
fn messages_locks_and_bytes_pass_between_coroutines_of_one_stack() {
    run(|| {
        let (stacks, mutex) = (one_shared_stack(), Rc::new(sync::Mutex::new(0)));
        let ((sender, receiver), (mut writer, mut reader)) = (sync::channel(0), pair());
        let messages = || (0..50).map(|number| [number; 300]);
        let tasks = [
            spawn_shared(
                &stacks,
                with!(sender => move || messages().for_each(|it| sender.send(it).unwrap())),
            ),
            spawn_shared(&stacks, move || {
                for message in messages() {
                    select::wait(select::send(&sender, &mut Some(message))).unwrap().unwrap();
                }
            }),
            spawn_shared(
                &stacks,
                with!(mutex => move || {
                    while let Some(message) = select::wait(select::recv(&receiver)).unwrap() {
                        let _held = mutex.lock().unwrap();
                        writer.write_all(&message).unwrap();
                        sleep(MS / 100).unwrap();
                    }
                }),
            ),
            spawn_shared(
                &stacks,
                with!(mutex => move || {
                    let mut message = [0; 300];
                    while reader.read_exact(&mut message).is_ok() {
                        assert_eq!(message, [message[0]; 300]);
                        *mutex.lock().unwrap() += u32::from(message[0]);
                    }
                }),
            ),
        ];
        tasks.into_iter().for_each(|task| task.join().unwrap());
        assert_eq!(*mutex.lock().unwrap(), 2 * (0..50).sum::<u32>());
    });
}

#[test]
fn scope_refuses_a_shared_stack_but_not_a_private_one_inside_it() {
    let refused = spawn_shared(&one_shared_stack(), || scope(|_| ())).join().unwrap_err();
    assert_contains(refused, "scope cannot lend from a shared stack");

    let (stacks, log) = (one_shared_stack(), Log::default());
    let inner = with!(log => move || scope(|scope| drop(scope.spawn(|| log.push("child")))));
    let private = spawn_shared(&stacks, || started(inner)).join().unwrap();
    turn_until(|| private.status().has_ended());
    assert_eq!(log.take(), ["child"]);
}

#[test]
fn shutdown_ends_coroutines_on_shared_stacks() {
    let log = Log::default();
    run(|| {
        let stacks = one_shared_stack();
        for name in ["first", "second"] {
            let guard = log.on_drop(name);
            spawn_shared(&stacks, move || {
                let _guard = guard;
                loop {
                    _ = sleep(LONG);
                }
            });
        }
    });
    let mut log = log.take();
    log.sort();
    assert_eq!(log, ["first", "second"]);
}

#[test]
fn a_running_loop_gives_the_heap_back_after_a_burst() {
    in_own_process(|| {
        run(|| {
            let (stacks, before) = (one_shared_stack(), heap_bytes());
            let tasks = Vec::from_iter((0..100_000).map(|_| spawn_shared(&stacks, || sleep(MS))));
            tasks.into_iter().for_each(|task| task.join().unwrap().unwrap());
            // The loop may keep 4,096 vacant records. The tables of this burst take 5 MiB.
            while heap_bytes() > before + (2 << 20) {
                sleep(10 * MS).unwrap();
            }
        });
    });
}

#[test]
fn an_overflow_of_a_shared_stack_is_reported() {
    let output = output_of(|| {
        let stacks = SharedStacks::new(1, 64 << 10).unwrap();
        let body = || beneath_frames(usize::MAX, 0, &mut || ());
        // SAFETY: it lends nothing.
        _ = unsafe { Builder::new().name("deep").spawn_shared(&stacks, body) }.unwrap().join();
    });
    assert_eq!(output.status.signal(), Some(libc::SIGABRT));
    let report = String::from_utf8_lossy(&output.stderr);
    assert_contains(&report, "64 KiB were not enough");
    assert_contains(&report, "task \"deep\"");
}

#[test]
fn absurd_counts_and_sizes_are_refused() {
    for (count, size) in [(0, 1 << 20), (1, 0), (1, usize::MAX)] {
        assert_eq!(SharedStacks::new(count, size).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}
