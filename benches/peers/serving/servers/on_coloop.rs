use std::io;
use std::net::Shutdown;
use std::os::fd::OwnedFd;

use coloop::net::{TcpListener, TcpStream, UdpSocket, UnixListener};
use socket2::Socket;

use super::{LARGE_BUFFER, SMALL_BUFFER, Service, answer_http, echo, pump, upstream_of};

pub fn serve(service: Service, socket: Socket) -> io::Result<()> {
    coloop::run(|| match service {
        Service::Echo => accept_all(socket, |it| echo(it, &mut [0; SMALL_BUFFER])),
        Service::Stream => accept_all(socket, |it| echo(it, &mut vec![0; LARGE_BUFFER])),
        Service::Http => accept_all(socket, answer_http),
        Service::Proxy => accept_all(socket, proxy),
        Service::Unix => {
            let listener = UnixListener::from_std(OwnedFd::from(socket).into())?;
            loop {
                let (stream, _) = listener.accept()?;
                coloop::spawn(move || echo(stream, &mut [0; SMALL_BUFFER]));
            }
        }
        Service::Udp => {
            let (socket, mut buffer) = (UdpSocket::from_std(socket.into())?, [0; SMALL_BUFFER]);
            loop {
                let (len, sender) = socket.recv_from(&mut buffer)?;
                socket.send_to(&buffer[..len], sender)?;
            }
        }
    })
}

fn accept_all(
    listener: Socket,
    serve: impl Fn(TcpStream) -> io::Result<()> + Copy + 'static,
) -> io::Result<()> {
    let listener = TcpListener::from_std(listener.into())?;
    loop {
        let (stream, _) = listener.accept()?;
        coloop::spawn(move || serve(stream));
    }
}

fn proxy(client: TcpStream) -> io::Result<()> {
    let server = TcpStream::connect(upstream_of(client.local_addr()?))?;
    server.set_nodelay(true)?;
    coloop::scope(|scope| {
        scope.spawn(|| pump(&server, &client).and(client.shutdown(Shutdown::Write)));
        pump(&client, &server).and(server.shutdown(Shutdown::Write))
    })
}
