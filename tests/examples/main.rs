//! The examples, run as a user would run them.

mod support;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use support::*;

/// Builds the example first, so that this works when it is the only test that was asked for.
fn example(name: &str) -> Command {
    let build = Command::new(env!("CARGO"))
        .args(["build", "--quiet", "--message-format=json", "--example", name])
        .output()
        .unwrap();
    assert!(build.status.success(), "{}", String::from_utf8_lossy(&build.stderr));
    let messages = String::from_utf8(build.stdout).unwrap();
    let (_, rest) = messages.rsplit_once(r#""executable":""#).unwrap();
    Command::new(rest.split('"').next().unwrap())
}

fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

struct Server {
    process: Child,
    address: String,
}

impl Server {
    fn start(descriptors: u32) -> Self {
        let mut process = Command::new("sh")
            .args(["-c", &format!("ulimit -n {descriptors} && exec \"$0\" 127.0.0.1:0")])
            .arg(example("echo_server").get_program())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let line = first_line(process.stdout.as_mut().unwrap());
        Self { process, address: line.strip_prefix("listening on ").unwrap().into() }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn first_line(output: impl Read) -> String {
    BufReader::new(output).lines().next().unwrap().unwrap()
}

#[test]
fn demo() {
    assert_contains(stdout_of(&mut example("demo")), "all checked");
}

#[test]
fn echo_client_measures_echo_server() {
    let server = Server::start(1024);
    for [connections, bytes] in [["200", "64"], ["2", "8000000"]] {
        let report =
            stdout_of(example("echo_client").args([&server.address, connections, "0.1", bytes]));
        assert_contains(&report, &format!("of {bytes} bytes on {connections} connections"));
        assert_contains(&report, "p99.9");
    }
}

#[test]
fn echo_server_recovers_from_a_full_descriptor_table() {
    let mut server = Server::start(16);
    let mut clients: Vec<_> =
        (0..20).map(|_| TcpStream::connect(&server.address).unwrap()).collect();
    assert_contains(first_line(server.process.stderr.as_mut().unwrap()), "RLIMIT_NOFILE");
    let mut last = clients.pop().unwrap();
    drop(clients);
    last.write_all(b"hello\n").unwrap();
    assert_eq!(first_line(last), "hello");
}

#[test]
fn bad_arguments_are_named() {
    for (name, argument, complaint) in [
        ("echo_server", "127.0.0.1:x", "cannot listen on 127.0.0.1:x"),
        ("echo_client", "7000", "usage:"),
    ] {
        let output = example(name).arg(argument).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_contains(String::from_utf8_lossy(&output.stderr), complaint);
    }
}

#[test]
fn poll() {
    let report = stdout_of(&mut example("poll"));
    for line in ["open: connected", "closed: Connection refused", "full: no answer"] {
        assert_contains(&report, line);
    }
}

#[test]
fn callbacks() {
    let expected = "line \"one line\"\nline \"and another one\"\ntimed out after \"and half of\"\n";
    assert_eq!(stdout_of(&mut example("callbacks")), expected);
}

#[test]
fn producer_consumer() {
    let report = stdout_of(&mut example("producer_consumer"));
    for part in ["left did job 0 of producer 0", "right did", "job 3 of producer 2", "12 jobs done"]
    {
        assert_contains(&report, part);
    }
}

#[test]
fn fan_out() {
    let report = stdout_of(&mut example("fan_out"));
    for part in ["cache: answered", "database: answered", "archive: too late", "Err(Elapsed)"] {
        assert_contains(&report, part);
    }
}

#[test]
fn ten_million_scaled_down() {
    let report = stdout_of(example("ten_million").arg("20000"));
    for part in [" 2000 asleep", " 20000 asleep", "bytes each", "all cancelled"] {
        assert_contains(&report, part);
    }
}
