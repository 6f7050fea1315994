//! Cores, and copies of this program that run on them and answer a line with a line.

use std::io::{BufRead, BufReader, Write};
use std::process::{self, ChildStdout, Command, Stdio};
use std::sync::LazyLock;
use std::{env, str::FromStr};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::Pid;

use crate::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Core {
    Measured,
    Client,
    Both,
}

static ALLOWED: LazyLock<Vec<usize>> = LazyLock::new(|| {
    let allowed = sched_getaffinity(Pid::this()).expect("a process has an affinity");
    (0..CpuSet::count()).filter(|&cpu| allowed.is_set(cpu) == Ok(true)).collect()
});

/// Threads and processes that the caller starts inherit the core.
fn pin_to(core: Core) -> Result {
    let mut set = CpuSet::new();
    if core != Core::Client {
        set.set(ALLOWED[ALLOWED.len() - 1])?;
    }
    if core != Core::Measured {
        set.set(ALLOWED[0])?;
    }
    Ok(sched_setaffinity(Pid::this(), &set)?)
}

pub fn prepare() -> Result {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    pin_to(Core::Measured)
}

/// Calls `f`, and has it and whatever it starts run on `core`.
pub fn on_core<T>(core: Core, f: impl FnOnce() -> T) -> T {
    pin_to(core).expect("the core is allowed");
    let value = f();
    pin_to(Core::Measured).expect("the core is allowed");
    value
}

pub struct Child {
    process: process::Child,
    answers: BufReader<ChildStdout>,
}

impl Child {
    /// Runs this program with `args`, under the command `wrapper` if that is not empty.
    pub fn start(core: Core, wrapper: &[&str], args: &[&str]) -> Result<Self> {
        let this = env::current_exe()?.to_string_lossy().into_owned();
        let words = [wrapper, &[&this], args].concat();
        Self::of(core, Command::new(words[0]).args(&words[1..]))
    }

    pub fn of(core: Core, command: &mut Command) -> Result<Self> {
        let process =
            on_core(core, || command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn());
        let mut process = process.map_err(|error| format!("cannot run {command:?}: {error}"))?;
        let answers = BufReader::new(process.stdout.take().expect("stdout is piped"));
        Ok(Self { process, answers })
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn answer<T: FromStr>(&mut self) -> Result<T> {
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        line.trim().parse().map_err(|_| format!("a child process answered {line:?}").into())
    }

    pub fn ask<T: FromStr>(&mut self, question: impl std::fmt::Display) -> Result<T> {
        writeln!(self.process.stdin.as_ref().expect("stdin is piped"), "{question}")?;
        self.answer()
    }
}

/// A child exits at the end of its input, so none outlives the benchmark.
impl Drop for Child {
    fn drop(&mut self) {
        _ = self.process.wait();
    }
}
