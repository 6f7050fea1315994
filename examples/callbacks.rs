//! `prepare` and `process` callbacks, with no coroutine: one item dribbles text into a pipe, and
//! another gathers whole lines from it until the writer falls silent.
//!
//! ```text
//! cargo run --example callbacks
//! ```

use std::cell::{Cell, RefCell};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::ops::ControlFlow;
use std::rc::Rc;
use std::time::Duration;

use coloop::{Events, Item, co_eventloop};

const PAUSE: Duration = Duration::from_millis(10);
const PATIENCE: Duration = Duration::from_millis(500);

fn main() -> io::Result<()> {
    let (reader, writer) = io::pipe()?;
    let done = Rc::new(Cell::new(false));
    dribble(writer.try_clone()?, &["one ", "line\n", "and ", "another", " one\n", "and half of"]);
    read_lines(reader, Rc::clone(&done))?;
    co_eventloop(|| if done.get() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
}

/// A timer that arms itself again. Once it does not, the loop drops it.
fn dribble(mut pipe: PipeWriter, pieces: &'static [&str]) {
    let mut pieces = pieces.iter();
    let item = Item::new(move |item, _| {
        if let Some(piece) = pieces.next() {
            pipe.write_all(piece.as_bytes()).expect("cannot write to the pipe");
            item.set_timeout(PAUSE);
        }
    });
    item.set_timeout(PAUSE);
}

struct Input {
    pipe: PipeReader,
    text: RefCell<Vec<u8>>,
}

impl Input {
    /// Gives the next line `PATIENCE` to arrive, in however many pieces.
    fn await_line(&self, item: &Item) -> io::Result<()> {
        item.set_timeout(PATIENCE);
        item.watch(&self.pipe, Events::IN)
    }
}

fn read_lines(pipe: PipeReader, done: Rc<Cell<bool>>) -> io::Result<()> {
    let input = Rc::new(Input { pipe, text: RefCell::default() });
    let (for_prepare, for_process) = (Rc::clone(&input), Rc::clone(&input));
    let item = Item::with_prepare(
        move |_, _| {
            let mut piece = [0; 256];
            let len = (&for_prepare.pipe).read(&mut piece).expect("cannot read from the pipe");
            for_prepare.text.borrow_mut().extend(&piece[..len]);
            // Only a whole line activates the item.
            piece[..len].ends_with(b"\n")
        },
        move |item, activation| {
            let text = for_process.text.take();
            let text = String::from_utf8_lossy(&text);
            if activation.timed_out {
                println!("timed out after {text:?}");
                done.set(true);
            } else {
                text.lines().for_each(|line| println!("line {line:?}"));
                for_process.await_line(item).expect("cannot watch the pipe");
            }
        },
    );
    input.await_line(&item)
}
