//! The random steps of one coroutine, each checked as it is taken.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::time::Duration;

use coloop::select::{self, Either};
use coloop::sync::{RecvError, SendError};
use coloop::{co_create, co_resume, scope, shield, spawn, timeout, yield_now};
use fastrand::Rng;

use crate::cancellation::{Cancelled, Flag, Region, flag};
use crate::ledger::Message;
use crate::support::{LONG, MS, defer, spawn_shared};
use crate::world::{ByHand, PERMITS, Waiter, Want, World};

/// The payload of the panics that the program means to have.
struct Boom;

pub struct Program {
    world: Rc<World>,
    rng: Rng,
    region: Rc<Region>,
    /// How much deeper steps may nest.
    fuel: u32,
    is_on_shared_stack: bool,
    /// Whether the coroutine at the root of its scopes has been dropped, which cancels them.
    is_orphan: Rc<Cell<bool>>,
}

impl Program {
    pub fn new(world: &Rc<World>, seed: u64, region: Rc<Region>) -> Self {
        let (world, rng) = (Rc::clone(world), Rng::with_seed(seed));
        Self { world, rng, region, fuel: 5, is_on_shared_stack: false, is_orphan: Rc::default() }
    }

    /// Starts another coroutine: a task, a task on a shared stack, or one driven by hand.
    pub fn launch(&mut self) {
        if self.world.is_ending.get() {
            return;
        }
        let (kind, region) = (self.rng.u32(..4), Region::root());
        let cancelled = Rc::clone(&region.own);
        let program =
            Self { is_on_shared_stack: kind == 0, is_orphan: Rc::default(), ..self.fork(region) };
        let (is_orphan, body) = (Rc::clone(&program.is_orphan), program.into_body());
        let task = match kind {
            0 => spawn_shared(&self.world.stacks, body),
            1 => spawn(body),
            _ => {
                // Its panic has nowhere to go but here.
                let coroutine = co_create(body).unwrap();
                let name = coloop::CoroutineRef::clone(&coroutine);
                self.world.by_hand.borrow_mut().push(ByHand { is_orphan, _coroutine: coroutine });
                return drop(panic::catch_unwind(AssertUnwindSafe(|| co_resume(&name))));
            }
        };
        self.world.tasks.borrow_mut().push((task, cancelled));
    }

    /// Does something to others that never waits.
    pub fn interfere(&mut self) {
        let world = Rc::clone(&self.world);
        let (sender, receiver) = &world.channels[self.rng.usize(..world.channels.len())];
        match self.rng.u32(..40) {
            0 => sender.close(),
            1..3 => {
                let (scope, cancelled) = self.rng.choice(&world.cancel_scopes).unwrap();
                cancelled.set(Cancelled::Yes);
                scope.cancel();
            }
            3..12 => {
                if let Some((task, cancelled)) = self.rng.choice(world.tasks.borrow().iter()) {
                    cancelled.set(Cancelled::Yes);
                    task.cancel();
                }
            }
            12..24 => {
                // It may be this very coroutine, its resumer or its ancestor.
                let index = self.rng.choice(0..world.by_hand.borrow().len());
                let dropped = index.map(|index| world.by_hand.borrow_mut().swap_remove(index));
                drop(dropped);
            }
            24..32 => receiver.try_iter().take(2).for_each(Message::receive),
            _ => {
                let message = world.ledger.issue();
                let id = message.id;
                world.ledger.report(id, sender.try_send(message).is_ok());
            }
        }
    }

    fn fork(&mut self, region: Rc<Region>) -> Self {
        let (world, rng) = (Rc::clone(&self.world), self.rng.fork());
        Self {
            world,
            rng,
            region,
            fuel: self.fuel - 1,
            is_on_shared_stack: self.is_on_shared_stack,
            is_orphan: Rc::clone(&self.is_orphan),
        }
    }

    fn into_body(mut self) -> impl FnOnce() + 'static {
        let world = Rc::clone(&self.world);
        world.alive.update(|alive| alive + 1);
        let alive = defer(move || {
            world.tick();
            world.alive.update(|alive| alive - 1)
        });
        move || {
            let _alive = alive;
            if let Err(panic) = panic::catch_unwind(AssertUnwindSafe(|| self.steps(6))) {
                if panic.is::<String>() || panic.is::<&str>() {
                    self.world.has_failed.set(true);
                }
                panic::resume_unwind(panic);
            }
        }
    }

    fn steps(&mut self, most: u32) {
        for _ in 0..self.rng.u32(1..=most) {
            self.world.tick();
            let world = Rc::clone(&self.world);
            match self.rng.u32(..if self.fuel == 0 { 50 } else { 100 }) {
                0 => panic::resume_unwind(Box::new(Boom)),
                1..8 => yield_now(),
                8..18 => self.interfere(),
                18..28 => self.send(&world),
                28..38 => self.receive(&world),
                38..50 => self.select(&world),
                50..70 => self.lock(&world),
                70..78 => self.deadline(),
                78..83 => self.cancel_scope(&world),
                83..86 => self.shield(),
                86..95 if !self.is_on_shared_stack => self.scope(),
                _ => self.launch(),
            }
        }
    }

    /// Calls `wait`, which returns `None` if it was cancelled, and checks that it was right to.
    fn wait<T>(&self, wants: &[Want], wait: impl FnOnce() -> Option<T>) -> Option<T> {
        let (world, region) = (&self.world, Rc::clone(&self.region));
        let before = region.cancelled();
        world.tick();
        let waiter = Waiter { wants: wants.into(), region };
        let key = world.waiters.borrow_mut().insert(waiter);
        let _leaves = defer(|| {
            world.tick();
            drop(world.waiters.borrow_mut().remove(key))
        });
        let result = wait();
        if result.is_some() {
            assert!(before != Cancelled::Yes, "{wants:?} succeeded although it was cancelled");
        } else {
            let has_reason = self.region.cancelled() != Cancelled::No || self.is_orphan.get();
            assert!(has_reason, "{wants:?} failed for no reason");
            self.region.note_failure();
        }
        result
    }

    fn send(&mut self, world: &World) {
        let (index, message) = (self.rng.usize(..world.channels.len()), world.ledger.issue());
        let id = message.id;
        let sent =
            self.wait(&[Want::Send(index)], || match world.channels[index].0.send(message) {
                Err(SendError::Cancelled(_)) => None,
                result => Some(result.is_ok()),
            });
        world.ledger.report(id, sent == Some(true));
    }

    fn receive(&mut self, world: &World) {
        let index = self.rng.usize(..world.channels.len());
        self.wait(&[Want::Receive(index)], || match world.channels[index].1.recv() {
            Err(RecvError::Cancelled) => None,
            result => Some(result.map(Message::receive)),
        });
    }

    fn select(&mut self, world: &World) {
        let [a, b, c, d] = [(); 4].map(|()| self.rng.usize(..world.channels.len()));
        let mut messages = [(); 2].map(|()| Some(world.ledger.issue()));
        let ids = messages.each_ref().map(|message| message.as_ref().unwrap().id);
        let limit = self.rng.choice([None, None, Some(Duration::ZERO), Some(MS)]).unwrap();
        let wants = [Want::Receive(a), Want::Receive(b), Want::Send(c), Want::Send(d)];
        let [first, second] = &mut messages;
        let won = self.wait(&wants, || {
            let mut receives = [a, b].map(|index| select::recv(&world.channels[index].1));
            let mut sends =
                [(c, first), (d, second)].map(|(to, it)| select::send(&world.channels[to].0, it));
            select::wait((&mut receives[..], (&mut sends[..], limit.map(select::after)))).ok()
        });
        let mut sent = [false; 2];
        match won {
            Some(Either::Left((_, Some(message)))) => message.receive(),
            Some(Either::Right(Either::Left((index, result)))) => sent[index] = result.is_ok(),
            _ => {}
        }
        ids.into_iter().zip(sent).for_each(|(id, sent)| world.ledger.report(id, sent));
    }

    fn lock(&mut self, world: &World) {
        let count = self.rng.u32(1..=PERMITS);
        match self.rng.u32(..4) {
            0 => {
                let permit =
                    self.wait(&[Want::Permits(count)], || world.semaphore.acquire_many(count).ok());
                self.hold(permit, &world.permits_held, count);
            }
            1 => self.hold(
                self.wait(&[Want::Mutex], || world.mutex.lock().ok()),
                &world.mutex_holders,
                1,
            ),
            2 => self.hold(self.wait(&[Want::Read], || world.lock.read().ok()), &world.readers, 1),
            _ => {
                self.hold(self.wait(&[Want::Write], || world.lock.write().ok()), &world.writers, 1)
            }
        }
    }

    fn hold<G>(&mut self, guard: Option<G>, held: &Cell<u32>, count: u32) {
        let Some(_guard) = guard else { return };
        held.update(|held| held + count);
        let world = Rc::clone(&self.world);
        let _releases = defer(|| {
            world.tick();
            held.update(|held| held - count)
        });
        assert!(world.permits_held.get() <= PERMITS && world.mutex_holders.get() <= 1);
        assert!(world.writers.get() + u32::from(world.readers.get() > 0) <= 1);
        self.fork(Rc::clone(&self.region)).steps(2);
    }

    /// Takes steps in a region that `enter` sets up, and that it says is to blame or not.
    fn within(&mut self, own: Flag, enter: impl FnOnce(&mut dyn FnMut()) -> bool) {
        let mut inside = self.fork(self.region.inner(own));
        let is_blamed = enter(&mut || inside.steps(3));
        let region = &inside.region;
        if is_blamed {
            assert!(region.has_failure.get() && region.own.get() != Cancelled::No, "wrong blame");
        }
    }

    fn deadline(&mut self) {
        let limit = self.rng.choice([Duration::ZERO, MS, LONG]).unwrap();
        let own = flag(if limit == LONG { Cancelled::No } else { Cancelled::Perhaps });
        self.within(own, |steps| timeout(limit, steps).is_err());
    }

    fn cancel_scope(&mut self, world: &World) {
        let (scope, own) = self.rng.choice(&world.cancel_scopes).unwrap();
        self.within(Rc::clone(own), |steps| scope.run(steps).is_err());
    }

    fn shield(&mut self) {
        let mut inside = Self { fuel: self.fuel, ..self.fork(Region::root()) };
        shield(|| inside.within(flag(Cancelled::Perhaps), |steps| timeout(MS, steps).is_err()));
    }

    fn scope(&mut self) {
        let region = self.region.inner(flag(Cancelled::No));
        let (children, ended) = (self.rng.usize(1..4), Cell::new(0));
        let _all_have_ended = defer(|| assert_eq!(ended.get(), children));
        let may_cancel = || {
            if std::thread::panicking() {
                region.own.update(|own| own.max(Cancelled::Perhaps));
            }
        };
        scope(|scope| {
            for _ in 0..children {
                let (body, ends) = (
                    self.fork(Rc::clone(&region)).into_body(),
                    defer(|| ended.update(|it| it + 1)),
                );
                scope.spawn(move || {
                    let _guards = (ends, defer(may_cancel));
                    body();
                });
            }
            let _guard = defer(may_cancel);
            self.fork(Rc::clone(&region)).steps(2);
            if self.rng.u32(..4) == 0 {
                region.own.set(Cancelled::Yes);
                scope.cancel();
            }
        });
    }
}
