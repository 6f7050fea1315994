//! What a select asks of its arms.

use std::time::Duration;

use crate::coroutine::{Place, Reason};
use crate::time::{Moment, Timeout};

/// Something to [`wait`](super::wait) for: an arm from [this module](super), an `Option` or a
/// `&mut` slice of such arms, or a pair of any of these. It cannot be implemented elsewhere.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not something that a select can wait for",
    note = "make arms with the functions of `coloop::select`, such as `select::recv(&receiver)`"
)]
#[expect(private_bounds, reason = "this seals the trait")]
pub trait Arms: Group<Gives = <Self as Arms>::Output> {
    /// What the arm that takes effect gives.
    type Output;
}

/// One arm. It is as it was after `withdraw` and after `take_effect`, and can be used again.
pub(crate) trait Arm {
    type Gives;

    fn is_ready(&mut self) -> bool;

    /// Comes after `is_ready` has said yes. False if another thread has been quicker.
    #[inline(always)]
    fn claim(&mut self) -> bool {
        true
    }

    /// Comes after `claim` has said yes, after a grant, or after the arm's own timeout.
    fn take_effect(&mut self, was_granted: bool) -> Self::Gives;

    /// Gets ready to wait. `index` is the arm's, for `plan`.
    #[inline(always)]
    fn prepare(&mut self, _plan: &mut Plan, _index: usize) {}

    #[inline(always)]
    fn place(&self) -> Option<Place<'_>> {
        None
    }

    /// Undoes `prepare`, if that has been called.
    #[inline(always)]
    fn withdraw(&mut self) {}

    /// For a grant that the caller will never take.
    fn pass_grant_on(&self) {}
}

/// Arms, numbered from zero. The methods are those of [`Arm`].
pub(crate) trait Group {
    type Gives;

    fn count(&self) -> usize;
    fn is_ready_at(&mut self, index: usize) -> bool;
    /// Calls `f` with `first` plus the number of each arm that is ready.
    fn for_each_ready(&mut self, first: usize, f: &mut impl FnMut(usize));
    fn claim_at(&mut self, index: usize) -> bool;
    fn take_effect_at(&mut self, index: usize, was_granted: bool) -> Self::Gives;
    fn prepare_all(&mut self, plan: &mut Plan, first: usize);
    fn place_at(&self, index: usize) -> Option<Place<'_>>;
    fn withdraw_all(&mut self);
    fn pass_grant_on_at(&self, index: usize);
}

/// What the arms need of a wait, besides their places.
pub(crate) struct Plan {
    /// The earliest of the arms' timeouts, and whose it is.
    pub(super) timeout: Timeout,
    pub(super) timed_arm: usize,
    /// If something outside the loop may end the wait.
    pub(super) external: Option<Reason>,
    /// An arm has become ready in `prepare`.
    pub(super) must_look_again: bool,
}

impl Plan {
    #[inline(always)]
    pub(super) fn new() -> Self {
        Self { timeout: Timeout::Never, timed_arm: 0, external: None, must_look_again: false }
    }

    #[inline]
    pub(super) fn time_out(&mut self, timeout: Timeout, index: usize) {
        let is_earliest = match (timeout, self.timeout) {
            (Timeout::Never, _) | (_, Timeout::After(Duration::ZERO)) => false,
            (_, Timeout::Never) | (Timeout::After(Duration::ZERO), _) => true,
            (Timeout::After(new), Timeout::After(old)) => new < old,
            (Timeout::At(new), Timeout::At(old)) => new < old,
            (Timeout::After(new), Timeout::At(old)) => Moment::now().plus(new) < old,
            (Timeout::At(new), Timeout::After(old)) => new < Moment::now().plus(old),
        };
        if is_earliest {
            (self.timeout, self.timed_arm) = (timeout, index);
        }
    }
}

/// For arms that show only their names.
macro_rules! impl_debug {
    ($($arm:ident),+) => {$(
        impl<T> std::fmt::Debug for $arm<'_, T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($arm)).finish_non_exhaustive()
            }
        }
    )+};
}

pub(super) use impl_debug;
