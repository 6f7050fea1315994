//! Arming a timer and cancelling it before it expires, as most timeouts are.

use std::pin::{Pin, pin};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use coloop::{EventLoop, Item};
use tokio::time::{Sleep, sleep, sleep_until};

use crate::Result;
use crate::measure::{on_tokio, race, time};
use crate::report::{Target, heading};

const TIMERS: usize = 300_000;

#[derive(Clone, Copy, Debug)]
enum Kind {
    Timeout,
    Deadline,
}

/// Arms `batch` timers and then cancels them, over and over, while `pending` others stay armed.
#[derive(Clone, Copy)]
struct Work {
    kind: Kind,
    batch: usize,
    pending: usize,
}

/// From one minute to about ten, scattered over the wheel.
fn delay(index: usize) -> Duration {
    Duration::from_millis(60_000 + (index as u64).wrapping_mul(7919) % (1 << 19))
}

pub fn run() -> Result {
    heading("Arming and cancelling a timer, ns");
    for (batch, pace) in [(1, "one by one"), (1000, "1000 at a time")] {
        for (kind, name) in [(Kind::Timeout, "timeout"), (Kind::Deadline, "deadline")] {
            for pending in [10, 1_000_000] {
                let work = Work { kind, batch, pending };
                race(
                    format!("{name}, {pace}, {pending} pending"),
                    TIMERS,
                    &[("coloop", &|| with_coloop(work)), ("tokio", &|| with_tokio(work))],
                )
                .against("tokio", Target::AtMost(0.5))
                .print();
            }
        }
    }
    Ok(())
}

fn with_coloop(Work { kind, batch, pending }: Work) -> Duration {
    coloop::run(|| {
        let (event_loop, now) = (EventLoop::current().unwrap(), Instant::now());
        let items: Vec<Item> = (0..pending + batch).map(|_| Item::new(|_, _| {})).collect();
        let (others, timed) = items.split_at(pending);
        others.iter().zip(0..).for_each(|(item, index)| item.set_deadline(now + delay(index)));
        event_loop.next_deadline();
        let elapsed = time(|| {
            for first in (0..TIMERS).step_by(batch) {
                for (item, index) in timed.iter().zip(first..) {
                    match kind {
                        Kind::Timeout => item.set_timeout(delay(index)),
                        Kind::Deadline => item.set_deadline(now + delay(index)),
                    }
                }
                // Puts them in the wheel, as a turn would. One cancelled at once never gets there.
                if batch > 1 {
                    event_loop.next_deadline();
                }
                timed.iter().for_each(Item::disarm);
            }
        });
        others.iter().for_each(Item::disarm);
        elapsed
    })
}

fn with_tokio(Work { kind, batch, pending }: Work) -> Duration {
    /// A `Sleep` enters tokio's wheel when it is first polled, and leaves it when it is dropped.
    fn arm(sleep: Pin<&mut Sleep>) {
        assert!(sleep.poll(&mut Context::from_waker(Waker::noop())).is_pending());
    }

    fn arm_in(slot: &mut Pin<Box<Option<Sleep>>>, sleep: Sleep) {
        slot.set(Some(sleep));
        arm(slot.as_mut().as_pin_mut().unwrap());
    }

    on_tokio(async move {
        let now = tokio::time::Instant::now();
        let mut slots: Vec<_> = (0..pending + batch).map(|_| Box::pin(None)).collect();
        let (others, timed) = slots.split_at_mut(pending);
        others
            .iter_mut()
            .zip(0..)
            .for_each(|(slot, index)| arm_in(slot, sleep_until(now + delay(index))));
        let new_sleep = |index: usize| match kind {
            Kind::Timeout => sleep(delay(index)),
            Kind::Deadline => sleep_until(now + delay(index)),
        };
        if batch == 1 {
            return time(|| (0..TIMERS).for_each(|index| arm(pin!(new_sleep(index)))));
        }
        time(|| {
            for first in (0..TIMERS).step_by(batch) {
                timed
                    .iter_mut()
                    .zip(first..)
                    .for_each(|(slot, index)| arm_in(slot, new_sleep(index)));
                timed.iter_mut().for_each(|slot| slot.set(None));
            }
        })
    })
}
