//! The fate of every message.

use std::cell::RefCell;
use std::rc::Rc;

#[derive(Default, Debug)]
struct Fate {
    /// What the send reported. `None` if its coroutine was unwound first.
    was_sent: Option<bool>,
    times_received: u32,
    times_dropped: u32,
}

#[derive(Default)]
pub struct Ledger(RefCell<Vec<Fate>>);

pub struct Message {
    pub id: usize,
    ledger: Rc<Ledger>,
}

impl Ledger {
    pub fn issue(self: &Rc<Self>) -> Message {
        let mut fates = self.0.borrow_mut();
        fates.push(Fate::default());
        Message { id: fates.len() - 1, ledger: Rc::clone(self) }
    }

    pub fn report(&self, id: usize, was_sent: bool) {
        self.0.borrow_mut()[id].was_sent = Some(was_sent);
    }

    /// Once the channels have been drained.
    pub fn assert_balanced(&self) {
        for fate in self.0.borrow().iter() {
            let is_right = match fate.was_sent {
                Some(was_sent) => fate.times_received == u32::from(was_sent),
                None => fate.times_received <= 1,
            };
            assert!(is_right && fate.times_dropped == 1, "{fate:?}");
        }
    }
}

impl Message {
    pub fn receive(self) {
        self.ledger.0.borrow_mut()[self.id].times_received += 1;
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        self.ledger.0.borrow_mut()[self.id].times_dropped += 1;
    }
}
