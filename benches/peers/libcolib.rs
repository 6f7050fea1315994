//! The C interface, beside Tencent's libco if `LIBCO_DIR` is a folder with its `libcolib.so`. One
//! program, `benches/libcolib/api.cpp`, runs on both.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use crate::Result;
use crate::child::{Child, Core};
use crate::programs::{built, compiler, in_project, libcolib, stdout_of};
use crate::report::{Row, Target, heading};
use crate::serving::rates::echo_beside_native;

const RUNS: usize = 5;
const HALF: Option<Target> = Some(Target::AtMost(0.5));

struct Libraries {
    program: PathBuf,
    folders: Vec<(&'static str, PathBuf)>,
}

pub fn run() -> Result {
    let (ours, program) = (libcolib(), built("api"));
    let source = in_project("benches/libcolib/api.cpp");
    stdout_of(compiler("c++", &program).arg("-O2").arg(source).arg("-L").arg(&ours).arg("-lcolib"));
    let theirs = env::var_os("LIBCO_DIR").map(|folder| ("libco", folder.into()));
    let libraries =
        Libraries { program, folders: [("libcolib", ours)].into_iter().chain(theirs).collect() };

    heading("The C interface, nanoseconds or bytes");
    let quicker = Some(Target::AtMost(1.0));
    for (work, arguments, target) in [
        ("resume + yield", "resume 1", HALF),
        ("among 1,000", "resume 1000", None),
        ("two on a shared stack", "resume-shared 2", HALF),
        ("1,000 on a shared stack", "resume-shared 1000", None),
        ("create + run + release, 1 at a time", "create 1", HALF),
        ("100 at a time", "create 100", HALF),
        ("released in co_yield_ct, 1 at a time", "create-suspended 1", None),
        ("round trip over two conditions", "cond -1", HALF),
        ("timed", "cond 5000", HALF),
        ("bytes for each of 30,000 sleepers", "sleeper 30000", HALF),
        ("on a shared stack", "sleeper-shared 30000", HALF),
        ("co_poll on 1 descriptor", "poll 1", quicker),
        ("on 16", "poll 16", quicker),
        ("on 1,000", "poll 1000", quicker),
        ("its epoll_ctl calls, on 1 descriptor", "poll-calls 1", HALF),
        ("on 16", "poll-calls 16", HALF),
        ("on 1,000", "poll-calls 1000", HALF),
    ] {
        let row = libraries.row(work, arguments)?;
        if libraries.folders.len() > 1 { row.against("libco", target) } else { row }.print();
    }
    for call in ["read", "write", "close", "getnameinfo", "getenv"] {
        libraries
            .row(&format!("what the hook of {call} adds when off"), call)?
            .within(Target::AtMost(5.0))
            .print();
    }

    for (work, kind) in [
        ("a write to a file", "file"),
        ("a write to a pipe and a read", "pipe"),
        ("connect + accept + close", "connection"),
    ] {
        let time = |hooks| libraries.figure(0, &format!("{kind} {hooks}"));
        Row::new(work, [("hooks on", time(1)?), ("off", time(0)?)]).against("off", None).print();
    }

    let start = |index: usize, buffer: usize| {
        Child::of(Core::Measured, &mut libraries.command(index, &format!("echo {buffer}")))
    };
    echo_beside_native(&libraries.folders.iter().map(|(name, _)| *name).collect::<Vec<_>>(), &start)
}

impl Libraries {
    fn command(&self, index: usize, arguments: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args(arguments.split(' ')).env("LD_LIBRARY_PATH", &self.folders[index].1);
        command
    }

    fn figure(&self, index: usize, arguments: &str) -> Result<f64> {
        Ok(stdout_of(&mut self.command(index, arguments)).trim().parse()?)
    }

    /// The median of a few runs, in which the libraries take turns.
    fn row(&self, work: &str, arguments: &str) -> Result<Row> {
        let mut figures = vec![Vec::new(); self.folders.len()];
        for index in (0..self.folders.len()).cycle().take(RUNS * self.folders.len()) {
            figures[index].push(self.figure(index, arguments)?);
        }
        let names = self.folders.iter().map(|(name, _)| *name);
        Ok(Row::new(work, names.zip(figures.into_iter().map(crate::measure::median))))
    }
}
