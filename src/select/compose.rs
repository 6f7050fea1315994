//! Making groups of arms.

use super::protocol::{Arm, Arms, Group, Plan};
use crate::coroutine::Place;

/// What one side of a pair of [`Arms`] gave.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Either<L, R> {
    /// The first took effect.
    Left(L),
    /// The second took effect.
    Right(R),
}

impl<A: Arm> Group for A {
    type Gives = A::Gives;

    #[inline(always)]
    fn count(&self) -> usize {
        1
    }

    #[inline(always)]
    fn is_ready_at(&mut self, _: usize) -> bool {
        self.is_ready()
    }

    #[inline(always)]
    fn for_each_ready(&mut self, first: usize, f: &mut impl FnMut(usize)) {
        if self.is_ready() {
            f(first);
        }
    }

    #[inline(always)]
    fn claim_at(&mut self, _: usize) -> bool {
        self.claim()
    }

    #[inline(always)]
    fn take_effect_at(&mut self, _: usize, was_granted: bool) -> A::Gives {
        self.take_effect(was_granted)
    }

    #[inline(always)]
    fn prepare_all(&mut self, plan: &mut Plan, first: usize) {
        self.prepare(plan, first);
    }

    #[inline(always)]
    fn place_at(&self, _: usize) -> Option<Place<'_>> {
        self.place()
    }

    #[inline(always)]
    fn withdraw_all(&mut self) {
        self.withdraw();
    }

    fn pass_grant_on_at(&self, _: usize) {
        self.pass_grant_on();
    }
}

impl<A: Arm + Arms<Output = <A as Arm>::Gives>> Arms for Option<A> {
    type Output = A::Output;
}

impl<A: Arm> Arm for Option<A> {
    type Gives = A::Gives;

    #[inline(always)]
    fn is_ready(&mut self) -> bool {
        self.as_mut().is_some_and(A::is_ready)
    }

    #[inline(always)]
    fn claim(&mut self) -> bool {
        self.as_mut().is_some_and(A::claim)
    }

    #[inline(always)]
    fn take_effect(&mut self, was_granted: bool) -> A::Gives {
        self.as_mut().expect("`None` is never ready").take_effect(was_granted)
    }

    #[inline(always)]
    fn prepare(&mut self, plan: &mut Plan, index: usize) {
        self.iter_mut().for_each(|arm| arm.prepare(plan, index));
    }

    #[inline(always)]
    fn place(&self) -> Option<Place<'_>> {
        self.as_ref()?.place()
    }

    #[inline(always)]
    fn withdraw(&mut self) {
        self.iter_mut().for_each(A::withdraw);
    }

    fn pass_grant_on(&self) {
        self.iter().for_each(A::pass_grant_on);
    }
}

impl<A: Arm + Arms<Output = <A as Arm>::Gives>> Arms for &mut [A] {
    type Output = (usize, A::Output);
}

impl<A: Arm> Group for &mut [A] {
    type Gives = (usize, A::Gives);

    #[inline(always)]
    fn count(&self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn is_ready_at(&mut self, index: usize) -> bool {
        self[index].is_ready()
    }

    #[inline(always)]
    fn for_each_ready(&mut self, first: usize, f: &mut impl FnMut(usize)) {
        (first..).zip(self.iter_mut()).for_each(|(index, arm)| arm.for_each_ready(index, f));
    }

    #[inline(always)]
    fn claim_at(&mut self, index: usize) -> bool {
        self[index].claim()
    }

    #[inline(always)]
    fn take_effect_at(&mut self, index: usize, was_granted: bool) -> Self::Gives {
        (index, self[index].take_effect(was_granted))
    }

    #[inline(always)]
    fn prepare_all(&mut self, plan: &mut Plan, first: usize) {
        (first..).zip(self.iter_mut()).for_each(|(index, arm)| arm.prepare(plan, index));
    }

    #[inline(always)]
    fn place_at(&self, index: usize) -> Option<Place<'_>> {
        self[index].place()
    }

    #[inline(always)]
    fn withdraw_all(&mut self) {
        self.iter_mut().for_each(A::withdraw);
    }

    fn pass_grant_on_at(&self, index: usize) {
        self[index].pass_grant_on();
    }
}

impl<L: Arms, R: Arms> Arms for (L, R) {
    type Output = Either<L::Output, R::Output>;
}

impl<L: Group, R: Group> Group for (L, R) {
    type Gives = Either<L::Gives, R::Gives>;

    #[inline(always)]
    fn count(&self) -> usize {
        self.0.count() + self.1.count()
    }

    #[inline(always)]
    fn is_ready_at(&mut self, index: usize) -> bool {
        match index.checked_sub(self.0.count()) {
            None => self.0.is_ready_at(index),
            Some(index) => self.1.is_ready_at(index),
        }
    }

    #[inline(always)]
    fn for_each_ready(&mut self, first: usize, f: &mut impl FnMut(usize)) {
        self.0.for_each_ready(first, f);
        self.1.for_each_ready(first + self.0.count(), f);
    }

    #[inline(always)]
    fn claim_at(&mut self, index: usize) -> bool {
        match index.checked_sub(self.0.count()) {
            None => self.0.claim_at(index),
            Some(index) => self.1.claim_at(index),
        }
    }

    #[inline(always)]
    fn take_effect_at(&mut self, index: usize, was_granted: bool) -> Self::Gives {
        match index.checked_sub(self.0.count()) {
            None => Either::Left(self.0.take_effect_at(index, was_granted)),
            Some(index) => Either::Right(self.1.take_effect_at(index, was_granted)),
        }
    }

    #[inline(always)]
    fn prepare_all(&mut self, plan: &mut Plan, first: usize) {
        self.0.prepare_all(plan, first);
        self.1.prepare_all(plan, first + self.0.count());
    }

    #[inline(always)]
    fn place_at(&self, index: usize) -> Option<Place<'_>> {
        match index.checked_sub(self.0.count()) {
            None => self.0.place_at(index),
            Some(index) => self.1.place_at(index),
        }
    }

    #[inline(always)]
    fn withdraw_all(&mut self) {
        self.0.withdraw_all();
        self.1.withdraw_all();
    }

    fn pass_grant_on_at(&self, index: usize) {
        match index.checked_sub(self.0.count()) {
            None => self.0.pass_grant_on_at(index),
            Some(index) => self.1.pass_grant_on_at(index),
        }
    }
}
