//! The model of cancellation: a tree of regions, in which a shield or a spawned task is a root.

use std::cell::Cell;
use std::rc::Rc;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Cancelled {
    No,
    /// A timer or a child's panic will do it, at a moment that the model does not know.
    Perhaps,
    Yes,
}

pub type Flag = Rc<Cell<Cancelled>>;

pub fn flag(initial: Cancelled) -> Flag {
    Rc::new(Cell::new(initial))
}

pub struct Region {
    pub own: Flag,
    outer: Option<Rc<Region>>,
    /// Whether a wait has failed inside it.
    pub has_failure: Cell<bool>,
}

impl Region {
    pub fn root() -> Rc<Self> {
        Rc::new(Self { own: flag(Cancelled::No), outer: None, has_failure: Cell::new(false) })
    }

    pub fn inner(self: &Rc<Self>, own: Flag) -> Rc<Self> {
        Rc::new(Self { own, outer: Some(Rc::clone(self)), has_failure: Cell::new(false) })
    }

    pub fn cancelled(&self) -> Cancelled {
        self.own.get().max(self.outer.as_ref().map_or(Cancelled::No, |outer| outer.cancelled()))
    }

    pub fn note_failure(&self) {
        self.has_failure.set(true);
        self.outer.iter().for_each(|outer| outer.note_failure());
    }
}
