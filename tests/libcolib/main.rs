//! `libcolib`, as C and C++ programs use it.

mod conformance;
mod linking;
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use support::programs::{libcolib, stdout_of};

/// Its folder.
static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    // Most of this program's time is the compilers'. Each case has a watchdog of its own.
    nix::unistd::alarm::set(900);
    libcolib()
});

fn link_to_libcolib(compiler: &mut Command) -> &mut Command {
    let folder = LIBRARY.display();
    compiler.args([format!("-L{folder}"), "-lcolib".into(), format!("-Wl,-rpath,{folder}")])
}

/// The dynamic symbols of `file` that `nm` lists with `filter`, without their versions.
fn symbols(file: &Path, filter: &str) -> BTreeSet<String> {
    let listing = stdout_of(Command::new("nm").args(["--dynamic", filter]).arg(file));
    listing
        .lines()
        .filter_map(|it| it.rsplit(' ').next()?.split('@').next())
        .map(Into::into)
        .collect()
}
