//! coloop inside a host's loop. The host, on mio, accepts connections as it always has, and serves
//! each with a coroutine. Three threads are its clients.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::thread;
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

const LISTENER: Token = Token(0);
const COLOOP: Token = Token(1);
const NAMES: [&str; 3] = ["north", "east", "west"];

fn main() -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    let clients = NAMES.map(|name| thread::spawn(move || ask(address, name)));

    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(16));
    let event_loop = coloop::EventLoop::current()?;
    for (fd, token) in [(listener.as_raw_fd(), LISTENER), (event_loop.as_raw_fd(), COLOOP)] {
        poll.registry().register(&mut SourceFd(&fd), token, Interest::READABLE)?;
    }

    let mut tasks: Vec<coloop::JoinHandle<_>> = Vec::new();
    while tasks.len() < NAMES.len() || !tasks.iter().all(|task| task.is_finished()) {
        // 1. Sleep no longer than coloop can wait.
        let deadline = event_loop.next_deadline();
        poll.poll(&mut events, deadline.map(|it| it.saturating_duration_since(Instant::now())))?;

        // 2. Do the host's own work, which may spawn and wake coroutines.
        if events.iter().any(|event| event.token() == LISTENER) {
            while let Ok((stream, _)) = listener.accept() {
                tasks.push(coloop::spawn(move || greet(stream)));
            }
        }

        // 3. Give coloop a turn.
        event_loop.turn(Some(Duration::ZERO))?;
    }

    tasks.into_iter().try_for_each(|task| task.join()?)?;
    for client in clients {
        print!("{}", client.join().expect("a client has panicked")?);
    }
    Ok(())
}

fn greet(stream: TcpStream) -> io::Result<()> {
    let (mut stream, mut name) = (&coloop::net::TcpStream::from_std(stream)?, String::new());
    BufReader::new(stream).read_line(&mut name)?;
    coloop::sleep(Duration::from_millis(10))?;
    write!(stream, "hello, {name}")
}

fn ask(server: SocketAddr, name: &str) -> io::Result<String> {
    let mut stream = TcpStream::connect(server)?;
    writeln!(stream, "{name}")?;
    io::read_to_string(stream)
}
