//! Child processes.

mod support;

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::{fs, thread};

use coloop::process::{Child, Command, Stdio};
use coloop::signal::Signal;
use coloop::{Elapsed, run, scope, spawn, timeout};
use support::*;

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

fn cat() -> Child {
    Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

/// A zombie is still listed.
fn is_listed(id: u32) -> bool {
    Path::new(&format!("/proc/{id}")).exists()
}

#[test]
fn output_collects_both_pipes_however_full_they_get() {
    let check = || {
        let script = "head -c 300000 /dev/zero >&2; head -c 200000 /dev/zero; cat; exit $CODE";
        let output = shell(script).env("CODE", "3").output().unwrap();
        assert_eq!((output.stdout.len(), output.stderr.len()), (200_000, 300_000));
        assert_eq!(output.status.code(), Some(3));
    };
    check();
    run(check);
}

#[test]
fn output_keeps_the_streams_that_were_set_and_sets_none_for_good() {
    let mut command = shell("echo out; echo err >&2");
    let output = command.stderr(Stdio::null()).output().unwrap();
    assert_eq!((&output.stdout[..], &output.stderr[..]), (&b"out\n"[..], &b""[..]));
    let mut command = shell("true");
    command.output().unwrap();
    assert!(command.spawn().unwrap().stdout.is_none());
}

#[test]
fn a_pipeline_carries_more_than_its_pipes_hold() {
    run(|| {
        let mut first = cat();
        let mut second = Command::new("cat");
        let second = second.stdin(first.stdout.take().unwrap()).stdout(Stdio::piped()).spawn();
        let mut input = first.stdin.take().unwrap();
        spawn(move || input.write_all(&vec![b'x'; 1 << 20]).unwrap());
        assert_eq!(second.unwrap().wait_with_output().unwrap().stdout.len(), 1 << 20);
        assert!(first.wait().unwrap().success());
    });
}

#[test]
fn many_children_are_waited_for_at_once() {
    run(|| {
        // None ends before all have started.
        let (gate, opener) = io::pipe().unwrap();
        scope(|scope| {
            let start = |code: i32| {
                let mut command = shell(&format!("read line; exit {code}"));
                let mut child = command.stdin(gate.try_clone().unwrap()).spawn().unwrap();
                scope.spawn(move || assert_eq!(child.wait().unwrap().code(), Some(code)));
            };
            (0..30).for_each(start);
            coloop::yield_now();
            drop(opener);
        });
    });
}

#[test]
fn a_wait_that_is_cut_short_leaves_the_child_to_be_signalled() {
    run(|| {
        let mut child = Command::new("sleep").arg("100").spawn().unwrap();
        assert_eq!(timeout(2 * MS, || child.wait()).err(), Some(Elapsed));
        assert_eq!(child.try_wait().unwrap(), None);
        assert_eq!(child.signal(Signal::from_raw(99)).unwrap_err().kind(), ErrorKind::InvalidInput);
        child.signal(Signal::TERM).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
        child.kill().unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
    });
}

#[test]
fn a_wait_closes_the_input_unless_the_caller_is_cancelled_already() {
    run(|| {
        let mut child = cat();
        timeout(MS, || coloop::sleep(LONG).map_err(|_| assert_cancelled(child.wait())))
            .unwrap_err();
        assert!(child.stdin.is_some());
        child.kill().unwrap();
        eventually(|| child.try_wait().unwrap().is_some());
        child.wait().unwrap();
        assert!(child.stdin.is_none());
    });
}

#[test]
fn a_dropped_child_runs_on_and_is_reaped_even_after_its_loop_has_ended() {
    let start = || {
        let mut child = run(cat);
        (
            child.id(),
            child.stdin.take().unwrap().into_inner(),
            child.stdout.take().unwrap().into_inner(),
        )
    };
    let (id, mut input, output) = thread::spawn(start).join().unwrap();
    input.write_all(b"alive\n").unwrap();
    assert_eq!(BufReader::new(output).lines().next().unwrap().unwrap(), "alive");
    drop(input);
    eventually(|| !is_listed(id));
}

#[test]
fn a_child_is_killed_and_reaped_if_asked_or_if_nobody_could_have_its_handle() {
    let id = Command::new("sleep").arg("1000").kill_on_drop(true).spawn().unwrap().id();
    eventually(|| !is_listed(id));

    let directory = Scratch::new();
    run(|| {
        for (name, collects) in [("status", false), ("output", true)] {
            let mut command = shell(&format!("echo $$ > {name}; exec sleep 1000"));
            command.current_dir(&directory.0);
            let task = spawn(move || match collects {
                true => command.output().map(drop),
                false => command.status().map(drop),
            });
            let read_id = || fs::read_to_string(directory.0.join(name)).ok()?.trim().parse().ok();
            eventually(|| read_id().is_some());
            task.cancel();
            assert_cancelled(task.join().unwrap());
            eventually(|| !is_listed(read_id().unwrap()));
        }
    });
}

#[test]
fn failures_to_start_and_to_wait_name_their_cause() {
    assert_eq!(Command::new("/no/such/program").status().unwrap_err().kind(), ErrorKind::NotFound);
    in_own_process(|| {
        run(|| {
            let mut child = Command::new("sleep").arg("100").spawn().unwrap();
            let files = use_up_descriptors();
            assert_contains(shell("true").output().unwrap_err(), "RLIMIT_NOFILE");
            assert_contains(child.wait().unwrap_err(), "RLIMIT_NOFILE");
            drop(files);
            child.kill().unwrap();
            assert!(!child.wait().unwrap().success());
        });
    });
}
