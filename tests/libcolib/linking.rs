//! The ways in which a program comes by the library.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::support::Scratch;
use crate::support::programs::*;
use crate::{LIBRARY, link_to_libcolib, symbols};

const ANSWERED: &str = "100 clients were answered\n";

fn source(name: &str) -> PathBuf {
    in_project("tests/libcolib/linking").join(name)
}

/// As `nm` lists them in Tencent's own `libcolib.so`, at dc6aafc.
fn libco_symbols() -> BTreeSet<String> {
    fs::read_to_string(source("libco_symbols.txt")).unwrap().lines().map(Into::into).collect()
}

#[test]
fn the_example_is_strict_c() {
    let program = built("echo");
    let mut cc = compiler("cc", &program);
    stdout_of(link_to_libcolib(
        cc.args(["-std=c99", "-pedantic"]).arg(in_project("capi/example/echo.c")),
    ));
    assert_eq!(stdout_of(&mut Command::new(program)), ANSWERED);
}

#[test]
fn every_function_has_libcos_name_and_a_plain_one() {
    let exported = symbols(&LIBRARY.join("libcolib.so"), "--defined-only");
    assert_eq!(&libco_symbols() - &exported, BTreeSet::new());
    for function in libco_symbols().iter().filter(|name| !name.starts_with("_ZN")) {
        let (length, rest) =
            function[2..].split_at(function[2..].find(char::is_alphabetic).unwrap());
        assert!(exported.contains(&rest[..length.parse().unwrap()]), "{function}");
    }
}

#[test]
fn the_headers_ask_for_libcos_names_in_any_version_of_cxx() {
    for version in ["98", "20"] {
        let program = built(&format!("every_function_{version}"));
        let mut cxx = compiler("c++", &program);
        stdout_of(link_to_libcolib(
            cxx.arg(format!("-std=gnu++{version}")).arg(source("every_function.cpp")),
        ));
        stdout_of(&mut Command::new(&program));
        let unused = &libco_symbols() - &symbols(&program, "--undefined-only");
        // These two serve classes that derive from the mutex.
        let is_expected = |name: &String| {
            name.ends_with("2Ev") || (version == "20" && name.contains("8co_yield"))
        };
        assert!(unused.iter().all(is_expected), "{unused:?}");
    }
}

#[test]
fn either_library_hooks_another_librarys_calls_from_before_main_to_after_it() {
    let client = shared_library("tests/libcolib/linking/client_library.c", built("libclient.so"));
    for file in ["libcolib.so", "libcolib.a"] {
        let program = built(&format!("with_{file}.out"));
        let mut cc = compiler("cc", &program);
        cc.arg(source("uses_client_library.c")).arg(LIBRARY.join(file)).arg(&client);
        stdout_of(cc.args(["-ldl", "-lrt", "-lm", "-Wl,-rpath,$ORIGIN"]));
        assert_eq!(stdout_of(&mut Command::new(program)), "y!\n", "{file}");
    }
}

#[test]
fn co_poll_needs_no_hook() {
    let program = built("opens_library");
    stdout_of(compiler("cc", &program).arg(source("opens_library.c")).arg("-ldl"));
    assert_eq!(stdout_of(Command::new(program).arg(LIBRARY.join("libcolib.so"))), "1\n");
}

#[test]
#[ignore = "needs cmake and pkg-config"]
fn cmake_finds_an_installed_library() {
    let prefix = Scratch::new();
    let (lib, build) = (prefix.0.join("lib"), prefix.0.join("build"));
    stdout_of(Command::new(in_project("capi/install.sh")).args([&prefix.0, &*LIBRARY]));
    let mut configure = Command::new("cmake");
    configure.arg("-S").arg(in_project("capi/example")).arg("-B").arg(&build);
    stdout_of(configure.env("PKG_CONFIG_PATH", lib.join("pkgconfig")));
    stdout_of(Command::new("cmake").arg("--build").arg(&build));
    assert_eq!(stdout_of(Command::new(build.join("echo")).env_remove("LD_LIBRARY_PATH")), ANSWERED);
    assert!(lib.join("libcolib.so.0.5").exists());

    let mut version = Command::new("pkg-config");
    version.arg("--modversion").arg(lib.join("pkgconfig/colib.pc"));
    assert_eq!(stdout_of(&mut version).trim(), env!("CARGO_PKG_VERSION"));
}
