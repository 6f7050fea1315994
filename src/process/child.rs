//! A process that has been started.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::process::{self, ExitStatus, Output, Stdio};

use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::orphans;
use crate::event_loop::{Cost, begin_operation, co_poll};
use crate::io::Adapter;
use crate::signal::Signal;
use crate::sys::limits;
use crate::sys::poll::{Events, PollFd};
use crate::sys::process::kill;

/// The pipe to a child's standard input. Dropping it ends that input.
pub type ChildStdin = Adapter<process::ChildStdin>;
/// The pipe from a child's standard output.
pub type ChildStdout = Adapter<process::ChildStdout>;
/// The pipe from a child's standard error.
pub type ChildStderr = Adapter<process::ChildStderr>;

/// As [`std::process::Child`].
#[derive(Debug)]
pub struct Child {
    /// If it is piped.
    pub stdin: Option<ChildStdin>,
    /// If it is piped.
    pub stdout: Option<ChildStdout>,
    /// If it is piped.
    pub stderr: Option<ChildStderr>,
    process: Process,
}

impl Child {
    pub(super) fn new(child: process::Child, kills_on_drop: bool) -> io::Result<Self> {
        let mut process = Process { child, kills_on_drop: true };
        let stdin = process.child.stdin.take().map(Adapter::new).transpose()?;
        let stdout = process.child.stdout.take().map(Adapter::new).transpose()?;
        let stderr = process.child.stderr.take().map(Adapter::new).transpose()?;
        process.kills_on_drop = kills_on_drop;
        Ok(Self { stdin, stdout, stderr, process })
    }

    pub(super) fn killed_on_drop(mut self) -> Self {
        self.process.kills_on_drop = true;
        self
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.process.child.id()
    }

    /// Sends `SIGKILL`, unless it has been waited for.
    pub fn kill(&mut self) -> io::Result<()> {
        self.signal(Signal::KILL)
    }

    /// Sends `signal`, unless it has ended.
    pub fn signal(&mut self, signal: Signal) -> io::Result<()> {
        // Until it is reaped, its id cannot be another's.
        match self.try_wait()? {
            None => kill(self.process.pid(), signal.as_raw()),
            Some(_) => Ok(()),
        }
    }

    /// Its status, if it has ended.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.process.child.try_wait()
    }

    /// Closes its input, and waits for it to end.
    ///
    /// # Errors
    ///
    /// If the caller is cancelled, or there is no descriptor left to wait with. The process runs
    /// on, and can be waited for again; once the wait has begun, its input stays closed.
    #[track_caller]
    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = self.try_wait()? {
                self.stdin = None;
                return Ok(status);
            }
            begin_operation(Cost::SystemCall)?;
            self.stdin = None;
            match pidfd_open(self.process.pid(), PidfdFlags::empty()) {
                Ok(end) => _ = co_poll(&mut [PollFd::new(&end, Events::IN)], None)?,
                Err(errno) => return Err(limits::explain_open(errno.into())),
            }
        }
    }

    /// Closes its input, collects what it writes to its pipes, and waits for it to end.
    ///
    /// # Errors
    ///
    /// As for [`wait`](Self::wait). The process is then killed.
    #[track_caller]
    pub fn wait_with_output(self) -> io::Result<Output> {
        let mut child = self.killed_on_drop();
        child.stdin = None;
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        // Both at once, since the process may fill either pipe.
        while child.stdout.is_some() || child.stderr.is_some() {
            let mut fds = [entry_for(&child.stdout), entry_for(&child.stderr)];
            co_poll(&mut fds, None)?;
            collect(&mut child.stdout, fds[0], &mut stdout)?;
            collect(&mut child.stderr, fds[1], &mut stderr)?;
        }
        Ok(Output { status: child.wait()?, stdout, stderr })
    }
}

fn entry_for(pipe: &Option<impl AsFd>) -> PollFd {
    pipe.as_ref().map_or(PollFd::from_raw(-1, Events::IN), |pipe| PollFd::new(pipe, Events::IN))
}

/// Reads once if `polled` says so, and closes the pipe at its end.
fn collect(pipe: &mut Option<impl Read>, polled: PollFd, output: &mut Vec<u8>) -> io::Result<()> {
    /// What a pipe holds.
    const CHUNK: usize = 64 << 10;
    if let Some(reader) = pipe.as_mut().filter(|_| !polled.revents.is_empty()) {
        let before = output.len();
        output.try_reserve(CHUNK)?;
        output.resize(before + CHUNK, 0);
        let len = reader.read(&mut output[before..])?;
        output.truncate(before + len);
        if len == 0 {
            *pipe = None;
            output.shrink_to_fit();
        }
    }
    Ok(())
}

/// So that one child can read what another writes.
impl<T: AsFd + Into<Stdio>> From<Adapter<T>> for Stdio {
    fn from(pipe: Adapter<T>) -> Self {
        pipe.into_inner().into()
    }
}

/// Apart from `Child`, so that users can move the pipes out of that.
#[derive(Debug)]
struct Process {
    child: process::Child,
    kills_on_drop: bool,
}

impl Process {
    fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // After a fork it is not our child, which is an error here.
        if matches!(self.child.try_wait(), Ok(None)) {
            if self.kills_on_drop {
                _ = self.child.kill();
            }
            orphans::attend(Some(self.pid()));
        }
    }
}
