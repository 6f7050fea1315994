//! Random programs of spawns, scopes, deadlines, cancellations, locks, channels, selects, panics
//! and dropped coroutines, checked against a model of what each may and must do.
//!
//! The seed fixes each coroutine's choices. Real timers may vary the interleaving, and the checks
//! hold for every one. `MODEL_SEEDS=100000 cargo test --release --test model` runs more.

mod cancellation;
mod ledger;
mod program;
#[path = "../support/mod.rs"]
mod support;
mod world;

use std::rc::Rc;
use std::{env, thread};

use cancellation::Region;
use program::Program;
use world::World;

fn run_seed(seed: u64) {
    let _names_the_seed = support::defer(|| {
        if thread::panicking() {
            eprintln!("in seed {seed}");
        }
    });
    let world = Rc::new(World::new());
    coloop::run(|| {
        let mut director = Program::new(&world, seed, Region::root());
        for _ in 0..12 {
            director.launch();
            director.launch();
            world.settle();
            world.assert_nobody_waits_in_vain();
            director.interfere();
        }
        world.end_everyone();
    });
    world.assert_nothing_is_lost_or_left();
    assert_eq!(Rc::strong_count(&world), 1, "a closure was leaked");
    assert!(!support::has_timers());
}

#[test]
fn nothing_is_lost_duplicated_or_left_waiting() {
    (0..env::var("MODEL_SEEDS").map_or(300, |seeds| seeds.parse().unwrap())).for_each(run_seed);
}

#[test]
fn no_memory_is_leaked() {
    support::assert_leaks_nothing(run_seed);
}
