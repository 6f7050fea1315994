//! The HTTP server.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::process::Command;
use std::thread;

use nix::sys::signal::{SIGTERM, kill};
use nix::unistd::Pid;

use crate::harness::*;
use crate::support::*;

const GET: &str = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";
const HELLO: &str = "Hello, world!\n";

fn server(seconds: &str) -> Server {
    Server::start("http_server", 1024, &[seconds])
}

fn read_hello(mut stream: &TcpStream) -> String {
    let (mut answer, mut byte) = (String::new(), [0]);
    while !answer.ends_with(HELLO) {
        stream.read_exact(&mut byte).unwrap();
        answer.push(byte[0].into());
    }
    assert!(answer.starts_with("HTTP/1.1 200 OK\r\n"), "{answer}");
    answer
}

fn get(mut stream: &TcpStream) {
    stream.write_all(GET.as_bytes()).unwrap();
    read_hello(stream);
}

fn statuses(answers: &str) -> Vec<&str> {
    answers.split("HTTP/1.1 ").skip(1).map(|answer| &answer[..3]).collect()
}

#[test]
fn a_connection_is_kept_alive_and_a_pipeline_is_answered_in_order_however_it_is_cut() {
    let server = server("1000");
    let pipeline = format!(
        "{GET}POST / HTTP/1.1\r\nContent-Length: {}\r\n\r\n{GET}HEAD /?x HTTP/1.1\r\n\r\n\
         GET /x HTTP/1.1\r\n\r\n",
        GET.len()
    );
    for (piece, repeats) in [(1, 1), (50, 10), (usize::MAX, 100)] {
        let mut stream = server.connect();
        stream.set_nodelay(true).unwrap();
        (0..3).for_each(|_| get(&stream));
        pipeline
            .repeat(repeats)
            .as_bytes()
            .chunks(piece)
            .for_each(|it| stream.write_all(it).unwrap());
        stream.shutdown(Shutdown::Write).unwrap();
        let answers = io::read_to_string(stream).unwrap();
        assert_eq!(statuses(&answers), ["200", "405", "200", "404"].repeat(repeats));
        assert_eq!(answers.matches(HELLO).count(), repeats);
    }
}

#[test]
fn a_last_or_bad_request_is_answered_and_ends_the_connection() {
    let server = server("1000");
    let with_header = |header: &str| format!("GET / HTTP/1.1\r\n{header}\r\n\r\n");
    for (request, status) in [
        ("GET / HTTP/1.0\r\n\r\n".into(), "200"),
        (with_header("Connection: TE, Close"), "200"),
        ("\0nonsense\r\n\r\n".into(), "400"),
        (with_header("Content-Length: +1"), "400"),
        (with_header("Content-Length: 0\r\nContent-Length: 1"), "400"),
        (with_header("Content-Length: 99999999999999999999999"), "413"),
        (with_header(&format!("Cookie: {}", "x".repeat(100_000))), "431"),
        (with_header(&["A: b"; 100].join("\r\n")), "431"),
        (with_header("Transfer-Encoding: chunked"), "501"),
    ] {
        let mut stream = server.connect();
        stream.write_all((request + GET).as_bytes()).unwrap();
        assert_eq!(statuses(&io::read_to_string(stream).unwrap()), [status]);
    }
}

#[test]
fn clients_that_are_silent_trickle_or_never_read_meet_the_deadline() {
    let server = server("0.2");
    assert_eq!(io::read_to_string(server.connect()).unwrap(), "");

    let (mut trickler, mut sent) = (server.connect(), 0);
    trickler.write_all(b"GET /").unwrap();
    while trickler.write_all(b"x").is_ok() {
        sent += 1;
        thread::sleep(10 * MS);
    }
    assert!(sent < 8000);

    let (mut deaf, requests) = (server.connect(), GET.repeat(1000));
    while deaf.write_all(requests.as_bytes()).is_ok() {}
}

#[test]
fn clients_that_reset_or_never_read_hold_up_nobody() {
    let server = server("1000");
    let (mut deaf, requests) = (server.connect(), GET.repeat(1000));
    deaf.set_write_timeout(Some(200 * MS)).unwrap();
    while deaf.write_all(requests.as_bytes()).is_ok() {}
    for len in 0..=GET.len() {
        let mut stream = server.connect();
        stream.write_all(&GET.as_bytes()[..len]).unwrap();
        reset(stream);
        get(&server.connect());
    }
}

#[test]
fn it_recovers_from_a_full_descriptor_table() {
    get(&Server::start("http_server", 16, &[]).connect_after_exhaustion());
}

#[test]
fn sigterm_closes_idle_connections_and_lets_a_request_finish() {
    let mut server = server("1000");
    let (idle, mut busy) = (server.connect(), server.connect());
    get(&idle);
    busy.write_all(format!("{GET}GET / HTTP/1.1\r\n").as_bytes()).unwrap();
    read_hello(&busy);

    kill(Pid::from_raw(server.process.id() as i32), SIGTERM).unwrap();
    assert_eq!(io::read_to_string(idle).unwrap(), "");
    eventually(|| TcpStream::connect(&server.address).is_err());
    assert_eq!(server.process.try_wait().unwrap(), None);
    // Beginning another request does not keep it open.
    busy.write_all(b"\r\nGET /").unwrap();
    assert_contains(read_hello(&busy), "Connection: close");
    drop(busy);
    assert!(server.process.wait().unwrap().success());
    assert_eq!(first_line(&mut server.output), "drained");
}

#[test]
fn sigterm_with_a_full_descriptor_table_still_answers_the_backlog() {
    let mut server = Server::start("http_server", 16, &["1000"]);
    let clients = server.exhaust();
    clients.iter().for_each(|mut client| client.write_all(GET.as_bytes()).unwrap());
    kill(Pid::from_raw(server.process.id() as i32), SIGTERM).unwrap();
    clients.into_iter().for_each(|client| drop(read_hello(&client)));
    assert!(server.process.wait().unwrap().success());
}

#[test]
#[ignore = "needs curl"]
fn curl_reuses_its_connection() {
    let server = server("1000");
    let url = format!("http://{}/", server.address);
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--noproxy", "*", "--write-out", "%{http_code} %{num_connects}\n"]);
    assert_eq!(stdout_of(curl.args([&url, &url])), format!("{HELLO}200 1\n{HELLO}200 0\n"));
}

#[test]
#[ignore = "needs wrk"]
fn wrk_meets_no_error() {
    let server = server("1000");
    let url = format!("http://{}/", server.address);
    let report = stdout_of(Command::new("wrk").args(["-t1", "-c200", "-d1", "--timeout=60", &url]));
    assert_contains(&report, "Requests/sec");
    assert!(!report.contains("errors") && !report.contains("Non-2xx"), "{report}");
}
