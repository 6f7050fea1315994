//! The cases in `conformance/`, on threads and as coroutines.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::support::programs::*;
use crate::support::resolver;
use crate::{LIBRARY, link_to_libcolib, symbols};

/// These make the compiler call other functions of the C library.
const FORTIFIED: [&str; 4] =
    ["-O1", "-U_FORTIFY_SOURCE", "-D_FORTIFY_SOURCE=2", "-D_FILE_OFFSET_BITS=64"];

static RESOLVER: LazyLock<PathBuf> = LazyLock::new(resolver::build);
static RIVAL: LazyLock<PathBuf> =
    LazyLock::new(|| shared_library("tests/libcolib/conformance/rival.c", built("librival.so")));
static PLAIN_SUITE: LazyLock<PathBuf> = LazyLock::new(|| build("plain", &[]));
static FORTIFIED_SUITE: LazyLock<PathBuf> = LazyLock::new(|| build("fortified", &FORTIFIED));

/// As one unit, since each file would take seconds to read the same headers.
fn build(name: &str, flags: &[&str]) -> PathBuf {
    let (folder, suite) = (in_project("tests/libcolib/conformance"), built(name));
    let mut command = compiler("c++", &suite);
    let cases = fs::read_dir(folder.join("cases")).unwrap().map(|it| it.unwrap().path());
    for case in BTreeSet::from_iter(cases) {
        command.arg("-include").arg(case);
    }
    command.arg("-std=c++17").args(flags).arg(folder.join("runner.cpp")).arg(&*RESOLVER);
    command.arg("-Wl,-rpath,$ORIGIN").arg("-Wl,--no-as-needed");
    if !flags.contains(&"-DTHREADS_ONLY") {
        link_to_libcolib(&mut command).arg(&*RIVAL);
    }
    stdout_of(&mut command);
    suite
}

/// Fails with the whole report if a case does.
fn run(suite: &Path, mode: &str) {
    let report = stdout_of(Command::new(suite).arg(mode).env_remove("LD_LIBRARY_PATH"));
    println!("{mode}: {}", report.lines().last().unwrap());
}

#[test]
fn the_kernel_agrees_with_every_case() {
    run(&build("oracle", &["-DTHREADS_ONLY"]), "threads");
}

#[test]
fn coroutines_see_what_threads_do() {
    run(&PLAIN_SUITE, "coroutines");
}

#[test]
fn so_do_those_of_a_fortified_large_file_build() {
    run(&FORTIFIED_SUITE, "coroutines");
}

#[test]
fn threads_see_no_difference_through_hooks_that_are_off() {
    run(&FORTIFIED_SUITE, "threads");
}

#[test]
fn every_hook_is_called_by_a_case() {
    let libc = stdout_of(Command::new("cc").arg("-print-file-name=libc.so.6"));
    let defined = |path: &Path| symbols(path, "--defined-only");
    let hooks = &defined(&LIBRARY.join("libcolib.so")) & &defined(libc.trim().as_ref());
    let called =
        &symbols(&PLAIN_SUITE, "--undefined-only") | &symbols(&FORTIFIED_SUITE, "--undefined-only");
    assert!(hooks.contains("read"));
    assert_eq!(&hooks - &called, BTreeSet::new());
}
