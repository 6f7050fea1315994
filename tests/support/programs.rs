//! Building `libcolib`, the examples, and programs in C and C++.
#![allow(dead_code, reason = "each test program uses a part")]

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A place for something that this test program builds.
pub fn built(name: &str) -> PathBuf {
    let profile = if cfg!(debug_assertions) { "debug" } else { "optimised" };
    let folder =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(profile).join(env!("CARGO_CRATE_NAME"));
    std::fs::create_dir_all(&folder).unwrap();
    folder.join(name)
}

#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{command:?}: {}\n{stdout}{stderr}", output.status);
    stdout
}

/// Runs `cargo build`, and returns the path that follows the last `key` in its report.
pub fn cargo_build(arguments: &[&str], key: &str) -> PathBuf {
    // Build scripts watch some of the variables that cargo gives a test, and would run again.
    let is_own = |name: &str| {
        ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"].iter().any(|it| name.starts_with(it))
    };
    let report = stdout_of(
        Command::new(env!("CARGO"))
            .env_clear()
            .envs(env::vars_os().filter(|(name, _)| !name.to_str().is_some_and(is_own)))
            .args(["build", "--quiet", "--message-format=json"])
            .args(arguments),
    );
    report.rsplit_once(key).unwrap().1.split('"').next().unwrap().into()
}

/// Builds it, optimised if the caller is, and returns its folder.
pub fn libcolib() -> PathBuf {
    let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
    let arguments = ["--package", "coloop-capi", "--profile", profile];
    cargo_build(&arguments, r#""filenames":[""#).parent().unwrap().into()
}

/// `cc` or `c++`, to write `output`. It finds libcolib's headers, and takes no warning lightly.
pub fn compiler(name: &str, output: &Path) -> Command {
    let mut command = Command::new(name);
    command.args(["-pthread", "-Wall", "-Wextra", "-Werror", "-o"]).arg(output);
    command.arg("-I").arg(in_project("capi/include"));
    command
}

/// Builds `library` from the project's C file `source`, and returns it.
pub fn shared_library(source: &str, library: PathBuf) -> PathBuf {
    let name = format!("-Wl,-soname,{}", library.file_name().unwrap().display());
    stdout_of(compiler("cc", &library).args(["-shared", "-fPIC", &name]).arg(in_project(source)));
    library
}
