//! The examples, run as a user would run them.

mod harness;
mod http_server;
#[path = "../support/mod.rs"]
mod support;
mod tcp_proxy;
mod tls;

use std::io::Write;

use harness::*;
use support::*;

#[test]
fn demo() {
    assert_contains(stdout_of(&mut example("demo")), "all checked");
}

#[test]
fn echo_client_measures_echo_server() {
    let server = Server::start("echo_server", 1024, &[]);
    for [connections, bytes] in [["200", "64"], ["2", "8000000"]] {
        let report =
            stdout_of(example("echo_client").args([&server.address, connections, "0.1", bytes]));
        assert_contains(&report, &format!("of {bytes} bytes on {connections} connections"));
        assert_contains(&report, "p99.9");
    }
}

#[test]
fn echo_server_recovers_from_a_full_descriptor_table() {
    let mut server = Server::start("echo_server", 16, &[]);
    let mut last = server.connect_after_exhaustion();
    last.write_all(b"hello\n").unwrap();
    assert_eq!(first_line(last), "hello");
}

#[test]
fn bad_arguments_are_named() {
    for (name, argument, complaint) in [
        ("echo_server", "127.0.0.1:x", "cannot listen on 127.0.0.1:x"),
        ("http_server", "127.0.0.1:x", "cannot listen on 127.0.0.1:x"),
        ("tls", "127.0.0.1:x", "cannot listen on 127.0.0.1:x"),
        ("echo_client", "7000", "usage:"),
        ("tcp_proxy", "127.0.0.1:0", "usage:"),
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
fn embed() {
    assert_eq!(stdout_of(&mut example("embed")), "hello, north\nhello, east\nhello, west\n");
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
