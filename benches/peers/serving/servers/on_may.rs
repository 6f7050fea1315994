use std::io;
use std::net::Shutdown;
use std::os::fd::{FromRawFd, IntoRawFd};

use may::net::{TcpListener, TcpStream, UdpSocket};
use may::os::unix::net::UnixListener;
use socket2::Socket;

use super::{LARGE_BUFFER, SMALL_BUFFER, Service, answer_http, echo, pump, upstream_of};
use crate::measure::{on_may, spawn_on_may};

pub fn serve(service: Service, socket: Socket) -> io::Result<()> {
    on_may(move || match service {
        Service::Echo => accept_all(socket, |it| echo(it, &mut [0; SMALL_BUFFER])),
        Service::Stream => accept_all(socket, |it| echo(it, &mut vec![0; LARGE_BUFFER])),
        Service::Http => accept_all(socket, answer_http),
        Service::Proxy => accept_all(socket, proxy),
        Service::Unix => {
            let listener: UnixListener = adopt(socket);
            loop {
                let (stream, _) = listener.accept()?;
                spawn_on_may(move || echo(stream, &mut [0; SMALL_BUFFER]));
            }
        }
        Service::Udp => {
            let (socket, mut buffer) = (adopt::<UdpSocket>(socket), [0; SMALL_BUFFER]);
            loop {
                let (len, sender) = socket.recv_from(&mut buffer)?;
                socket.send_to(&buffer[..len], sender)?;
            }
        }
    })
}

fn adopt<T: FromRawFd>(socket: Socket) -> T {
    // SAFETY: `into_raw_fd` gives up the descriptor.
    unsafe { T::from_raw_fd(socket.into_raw_fd()) }
}

fn accept_all(
    listener: Socket,
    serve: impl Fn(TcpStream) -> io::Result<()> + Copy + Send + 'static,
) -> io::Result<()> {
    let listener: TcpListener = adopt(listener);
    loop {
        let (stream, _) = listener.accept()?;
        spawn_on_may(move || serve(stream));
    }
}

fn proxy(client: TcpStream) -> io::Result<()> {
    let direction = |from, mut to: TcpStream| pump(from, &mut to).and(to.shutdown(Shutdown::Write));
    let server = TcpStream::connect(upstream_of(client.local_addr()?))?;
    server.set_nodelay(true)?;
    let (from, to) = (server.try_clone()?, client.try_clone()?);
    spawn_on_may(move || direction(from, to));
    direction(client, server)
}
