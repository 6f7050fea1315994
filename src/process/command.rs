//! Starting a process.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{self, ExitStatus, Output, Stdio};
use std::{fmt, io};

use super::child::Child;
use super::orphans;
use crate::event_loop::{Cost, begin_operation};
use crate::sys::limits;
use crate::task::shield;

/// As [`std::process::Command`]. [`as_std_mut`](Self::as_std_mut) reaches the rest of its settings.
///
/// Starting a process holds the loop until the program has been loaded.
pub struct Command {
    command: process::Command,
    kills_on_drop: bool,
    /// Whether stdin, stdout and stderr have been set.
    is_set: [bool; 3],
}

/// Settings that only call their namesakes in std.
macro_rules! forward {
    ($($(#[$doc:meta])+ fn $name:ident($($argument:ident: $kind:ty),*);)+) => {$(
        $(#[$doc])+
        pub fn $name(&mut self, $($argument: $kind),*) -> &mut Self {
            self.command.$name($($argument),*);
            self
        }
    )+};
}

impl Command {
    /// A command to run `program`, which is looked for in `PATH`.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self { command: process::Command::new(program), kills_on_drop: false, is_set: [false; 3] }
    }

    forward! {
        /// Adds an argument.
        fn arg(argument: impl AsRef<OsStr>);
        /// Adds arguments.
        fn args(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>);
        /// Sets an environment variable.
        fn env(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>);
        /// Sets environment variables.
        fn envs(variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>);
        /// Removes an environment variable.
        fn env_remove(name: impl AsRef<OsStr>);
        /// Removes all environment variables.
        fn env_clear();
        /// Sets the working directory.
        fn current_dir(directory: impl AsRef<Path>);
    }

    /// Sets the standard input.
    pub fn stdin(&mut self, stdio: impl Into<Stdio>) -> &mut Self {
        self.is_set[0] = true;
        self.set_stream(0, stdio.into())
    }

    /// Sets the standard output.
    pub fn stdout(&mut self, stdio: impl Into<Stdio>) -> &mut Self {
        self.is_set[1] = true;
        self.set_stream(1, stdio.into())
    }

    /// Sets the standard error.
    pub fn stderr(&mut self, stdio: impl Into<Stdio>) -> &mut Self {
        self.is_set[2] = true;
        self.set_stream(2, stdio.into())
    }

    /// Whether dropping the [`Child`] kills the process. At first it does not, as in std.
    pub fn kill_on_drop(&mut self, kills: bool) -> &mut Self {
        self.kills_on_drop = kills;
        self
    }

    /// The command of std's, for its getters.
    pub fn as_std(&self) -> &process::Command {
        &self.command
    }

    /// The command of std's, for [`CommandExt`](std::os::unix::process::CommandExt). Set the three
    /// streams here and not there, where [`output`](Self::output) cannot see them.
    pub fn as_std_mut(&mut self) -> &mut process::Command {
        &mut self.command
    }

    /// Starts the process. It inherits the streams that have not been set.
    ///
    /// # Errors
    ///
    /// If the program cannot be run, a limit of the system is reached, or the caller is cancelled.
    pub fn spawn(&mut self) -> io::Result<Child> {
        begin_operation(Cost::Unknown)?;
        orphans::attend(None);
        // std may read a socket here, and panics if a hook makes that fail.
        let spawned = shield(|| self.command.spawn()).map_err(limits::explain_open);
        Child::new(spawned.map_err(limits::explain_thread)?, self.kills_on_drop)
    }

    /// Runs the process to its end.
    ///
    /// # Errors
    ///
    /// As for [`spawn`](Self::spawn) and [`Child::wait`]. The process is then killed.
    #[track_caller]
    pub fn status(&mut self) -> io::Result<ExitStatus> {
        self.spawn()?.killed_on_drop().wait()
    }

    /// Runs the process to its end and collects what it writes. Streams that have not been set are
    /// pipes, except for stdin, which is empty.
    ///
    /// # Errors
    ///
    /// As for [`status`](Self::status).
    #[track_caller]
    pub fn output(&mut self) -> io::Result<Output> {
        self.set_defaults([Stdio::null, Stdio::piped, Stdio::piped]);
        let child = self.spawn();
        self.set_defaults([Stdio::inherit; 3]);
        child?.wait_with_output()
    }

    fn set_defaults(&mut self, defaults: [fn() -> Stdio; 3]) {
        for (number, default) in defaults.into_iter().enumerate() {
            if !self.is_set[number] {
                self.set_stream(number, default());
            }
        }
    }

    fn set_stream(&mut self, number: usize, stdio: Stdio) -> &mut Self {
        match number {
            0 => self.command.stdin(stdio),
            1 => self.command.stdout(stdio),
            _ => self.command.stderr(stdio),
        };
        self
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.command.fmt(f)
    }
}
