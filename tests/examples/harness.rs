//! Building and running an example.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpStream;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use crate::support::programs::cargo_build;
pub use crate::support::programs::stdout_of;
use crate::support::*;

/// Builds the example first, so that this works when it is the only test that was asked for.
pub fn example(name: &str) -> Command {
    Command::new(cargo_build(&["--example", name], r#""executable":""#))
}

pub fn first_line(output: impl Read) -> String {
    BufReader::new(output).lines().next().unwrap().unwrap()
}

pub fn reset(stream: TcpStream) {
    socket2::SockRef::from(&stream).set_linger(Some(Duration::ZERO)).unwrap();
}

pub struct Server {
    pub process: Child,
    pub output: BufReader<ChildStdout>,
    pub address: String,
    descriptors: usize,
}

impl Server {
    /// On a free port, with room for `descriptors`, and for the loops of `http_server` besides.
    pub fn start(name: &str, descriptors: usize, args: &[&str]) -> Self {
        let descriptors = descriptors + 3 * thread::available_parallelism().unwrap().get();
        let mut process = Command::new("sh")
            .args(["-c", &format!("ulimit -n {descriptors} && exec \"$0\" 127.0.0.1:0 \"$@\"")])
            .arg(example(name).get_program())
            .args(args)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut output = BufReader::new(process.stdout.take().unwrap());
        let line = (&mut output).lines().next().unwrap().unwrap();
        let address = line.strip_prefix("listening on ").unwrap().into();
        Self { process, output, address, descriptors }
    }

    pub fn connect(&self) -> TcpStream {
        TcpStream::connect(&self.address).unwrap()
    }

    /// Connects more often than it has descriptors.
    pub fn exhaust(&mut self) -> Vec<TcpStream> {
        let clients = (0..self.descriptors + 4).map(|_| self.connect()).collect();
        assert_contains(first_line(self.process.stderr.as_mut().unwrap()), "RLIMIT_NOFILE");
        clients
    }

    /// Fills its descriptor table, checks that it does not spin, and connects once it has emptied.
    pub fn connect_after_exhaustion(&mut self) -> TcpStream {
        let idle = self.open_descriptors();
        let clients = self.exhaust();
        eventually(|| {
            let before = self.ticks();
            thread::sleep(300 * MS);
            self.ticks() - before <= 1
        });
        drop(clients);
        // The second look comes after it has taken what was in its backlog.
        eventually(|| {
            (0..2).all(|_| {
                thread::sleep(150 * MS);
                self.open_descriptors() <= idle + 3 * thread::available_parallelism().unwrap().get()
            })
        });
        self.connect()
    }

    pub fn open_descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.process.id())).unwrap().count()
    }

    /// Its processor time, in hundredths of a second.
    fn ticks(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/stat", self.process.id())).unwrap();
        status.split(' ').skip(13).take(2).map(|it| it.parse::<u64>().unwrap()).sum()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}
