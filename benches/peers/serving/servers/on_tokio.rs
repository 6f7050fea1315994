use std::io;
use std::os::fd::OwnedFd;

use socket2::Socket;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional_with_sizes};
use tokio::net::{TcpListener, TcpStream, UdpSocket, UnixListener};

use super::{LARGE_BUFFER, SMALL_BUFFER, Service, http, upstream_of};
use crate::measure::on_tokio;

pub fn serve(service: Service, socket: Socket) -> io::Result<()> {
    socket.set_nonblocking(true)?;
    match service {
        Service::Echo => accept_all(socket, |it| echo(it, || [0; SMALL_BUFFER])),
        Service::Stream => accept_all(socket, |it| echo(it, || vec![0; LARGE_BUFFER])),
        Service::Http => accept_all(socket, answer_http),
        Service::Proxy => accept_all(socket, proxy),
        Service::Unix => on_tokio(async {
            let listener = UnixListener::from_std(OwnedFd::from(socket).into())?;
            loop {
                tokio::spawn(echo(listener.accept().await?.0, || [0; SMALL_BUFFER]));
            }
        }),
        Service::Udp => on_tokio(async {
            let (socket, mut buffer) = (UdpSocket::from_std(socket.into())?, [0; SMALL_BUFFER]);
            loop {
                let (len, sender) = socket.recv_from(&mut buffer).await?;
                socket.send_to(&buffer[..len], sender).await?;
            }
        }),
    }
}

fn accept_all<F: Future<Output = io::Result<()>> + Send + 'static>(
    listener: Socket,
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> io::Result<()> {
    on_tokio(async move {
        let listener = TcpListener::from_std(listener.into())?;
        loop {
            let (stream, _) = listener.accept().await?;
            tokio::spawn(serve(stream));
        }
    })
}

async fn echo<B: AsMut<[u8]>>(
    mut stream: impl AsyncReadExt + AsyncWriteExt + Unpin,
    make_buffer: impl FnOnce() -> B,
) -> io::Result<()> {
    let mut buffer = make_buffer();
    while let len @ 1.. = stream.read(buffer.as_mut()).await? {
        stream.write_all(&buffer.as_mut()[..len]).await?;
    }
    Ok(())
}

async fn answer_http(mut stream: TcpStream) -> io::Result<()> {
    let mut connection = http::Connection::new();
    while let len @ 1.. = stream.read(connection.room()).await? {
        connection.receive(len, true);
        stream.write_all(&connection.output).await?;
        connection.output.clear();
    }
    Ok(())
}

async fn proxy(mut client: TcpStream) -> io::Result<()> {
    let mut server = TcpStream::connect(upstream_of(client.local_addr()?)).await?;
    server.set_nodelay(true)?;
    copy_bidirectional_with_sizes(&mut client, &mut server, LARGE_BUFFER, LARGE_BUFFER).await?;
    Ok(())
}
