//! The process of a server.

use std::io::{self, Write};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::signal::{SigHandler, Signal, signal};

use super::servers::SERVERS;
use super::{Service, named};
use crate::Result;
use crate::allocations::allocations;

/// Prints its port, and then answers each line of input with its count of allocations.
pub fn serve(runtime: &str, service: &str) -> Result {
    let (_, server) =
        SERVERS.into_iter().find(|(name, _)| *name == runtime).ok_or("no such server")?;
    let service = named(Service::ALL, service)?;
    let (socket, pseudo_port) = (service.open()?, std::process::id() as u16);
    socket.bind(&service.address(if service == Service::Unix { pseudo_port } else { 0 }))?;
    if service != Service::Udp {
        socket.listen(i32::MAX)?;
    }
    answer_input_by_signal()?;
    println!("{}", socket.local_addr()?.as_socket().map_or(pseudo_port, |it| it.port()));
    Ok(server(service, socket)?)
}

/// A second thread would make each call into libc dearer than it is in a real one-thread server.
fn answer_input_by_signal() -> Result {
    extern "C" fn on_input(_: libc::c_int) {
        let mut line = io::Cursor::new([0; 32]);
        // SAFETY: these calls are async-signal-safe, and stay within `line`.
        unsafe {
            if libc::read(libc::STDIN_FILENO, line.get_mut().as_mut_ptr().cast(), 32) == 0 {
                libc::_exit(0);
            }
            _ = writeln!(line, "{}", allocations());
            libc::write(
                libc::STDOUT_FILENO,
                line.get_ref().as_ptr().cast(),
                line.position() as usize,
            );
        }
    }

    // SAFETY: the handler is async-signal-safe, and `F_SETOWN` takes a process id.
    unsafe {
        signal(Signal::SIGIO, SigHandler::Handler(on_input))?;
        Errno::result(libc::fcntl(libc::STDIN_FILENO, libc::F_SETOWN, libc::getpid()))?;
    }
    fcntl(io::stdin(), FcntlArg::F_SETFL(OFlag::O_ASYNC))?;
    Ok(())
}
