//! Choosing among arms: look, and if none is ready, wait in all their queues at once.

use std::cell::Cell;
use std::time::Duration;

use fastrand::Rng;

use super::protocol::{Arms, Group, Plan};
use crate::coroutine::{AnyOf, Reason};
use crate::event_loop::{Cancelled, Cost, Cut, Site, Woken, begin_operation, wait_or_abandon};
use crate::time::Timeout;

thread_local! {
    /// The same in every thread and run, so that a program without timers or I/O repeats itself.
    static SEED: Cell<u64> = const { Cell::new(0) };
}

/// [`select!`](crate::select!) as a function: waits until one of `arms` is ready, lets only that
/// one take effect, and returns what it gives. With no arms it waits for ever.
///
/// Outside a coroutine it turns the event loop until then.
///
/// # Errors
///
/// If the caller is cancelled before any arm has taken effect.
#[inline(always)]
#[track_caller]
pub fn wait<A: Arms>(mut arms: A) -> Result<A::Output, Cancelled> {
    let site = Site::here(Reason::Select);
    begin_operation(Cost::Memory)?;
    // It outlasts a wait that ends with nothing ready, and so keeps what is left of the timeout.
    let mut plan = Plan::new();
    let (index, was_granted) = loop {
        if let Some(index) = pick_ready(&mut arms) {
            if arms.claim_at(index) {
                break (index, false);
            }
            continue;
        }
        match wait_once(&mut arms, &mut plan, site)? {
            Woken::Granted(index) => break (index, true),
            Woken::TimedOut => break (plan.timed_arm, false),
            Woken::Notified => {}
        }
    };
    Ok(arms.take_effect_at(index, was_granted))
}

/// Each arm that is ready is equally likely.
#[inline(always)]
fn pick_ready(arms: &mut impl Group) -> Option<usize> {
    // When many are ready, a guess finds one without looking at them all.
    if arms.count() > 4 {
        let guess = random_below(arms.count());
        if arms.is_ready_at(guess) {
            return Some(guess);
        }
    }
    let (mut picked, mut seen) = (0, 0);
    arms.for_each_ready(0, &mut |index| {
        seen += 1;
        if seen == 1 || random_below(seen) == 0 {
            picked = index;
        }
    });
    (seen > 0).then_some(picked)
}

#[inline]
fn random_below(bound: usize) -> usize {
    let mut rng = Rng::with_seed(SEED.get());
    let value = rng.usize(..bound);
    SEED.set(rng.get_seed());
    value
}

#[inline(always)]
fn wait_once(arms: &mut impl Group, plan: &mut Plan, site: Site) -> Result<Woken, Cancelled> {
    let prepared = Prepared(arms);
    plan.must_look_again = false;
    prepared.0.prepare_all(plan, 0);
    if plan.must_look_again {
        return Ok(Woken::Notified);
    }
    if matches!(plan.timeout, Timeout::After(Duration::ZERO)) {
        return Ok(Woken::TimedOut);
    }
    let arms = &*prepared.0;
    let site = plan.external.map_or(site, |reason| site.with_reason(reason));
    let places = AnyOf((0..arms.count()).map(move |index| arms.place_at(index)));
    let pass_on = move |granted: Option<usize>| {
        if let Some(index) = granted {
            arms.pass_grant_on_at(index);
        }
    };
    wait_or_abandon(places, &mut plan.timeout, site, pass_on).map_err(Cut::blame)
}

/// Withdraws the arms, also if the caller unwinds.
struct Prepared<'a, G: Group>(&'a mut G);

impl<G: Group> Drop for Prepared<'_, G> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.withdraw_all();
    }
}
