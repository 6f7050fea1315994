//! A WebSocket echo server over TLS. rustls and tungstenite take any `Read + Write`, so they run on
//! our `TcpStream` as they are, and obey its deadlines.
//!
//! ```text
//! cargo run --release --example tls          # talks to itself, from 100 coroutines
//! cargo run --release --example tls ADDR     # serves, and prints its certificate for clients
//! ```

mod common;

use std::env;
use std::error::Error;
use std::io::Write;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use coloop::net::{TcpListener, TcpStream};
use coloop::{Builder, timeout};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, ServerConfig, ServerConnection, StreamOwned,
};
use tungstenite::Message;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const CLIENTS: usize = 100;
const DEADLINE: Duration = Duration::from_secs(30);

fn main() -> ExitCode {
    common::exit_code(|| {
        common::raise_descriptor_limit()?;
        let identity = rcgen::generate_simple_self_signed(["localhost".into()])?;
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let chain = vec![identity.cert.der().clone()];
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds quickly")]
        let crypto = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(Arc::clone(&crypto))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth();
        let config = Arc::new(config.with_single_cert(chain, key.into())?);

        let wanted = env::args().nth(1);
        let address = wanted.as_deref().unwrap_or("127.0.0.1:0");
        let listener = TcpListener::bind(address)
            .map_err(|error| format!("cannot listen on {address}: {error}"))?;
        let address = listener.local_addr()?;
        println!("listening on {address}");
        let server = coloop::spawn(move || {
            common::accept_each(&listener, |stream| {
                let config = Arc::clone(&config);
                Builder::new().spawn(move || echo(stream, config))
            })
        });
        if wanted.is_some() {
            print!("{}", identity.cert.pem());
            return Ok(coloop::run(|| server.join())??);
        }

        let mut roots = RootCertStore::empty();
        roots.add(identity.cert.der().clone())?;
        let config =
            ClientConfig::builder_with_provider(crypto).with_safe_default_protocol_versions()?;
        let config = Arc::new(config.with_root_certificates(roots).with_no_client_auth());
        coloop::run(|| {
            let start = |number| {
                let config = Arc::clone(&config);
                coloop::spawn(move || timeout(DEADLINE, || call(address, config, number))?)
            };
            let clients: Vec<_> = (0..CLIENTS).map(start).collect();
            clients.into_iter().try_for_each(|client| client.join()?)
        })?;
        println!("{CLIENTS} clients had their echo");
        Ok(())
    })
}

fn echo(stream: TcpStream, config: Arc<ServerConfig>) -> Result {
    stream.set_nodelay(true)?;
    let stream = StreamOwned::new(ServerConnection::new(config)?, stream);
    // This covers both handshakes.
    let mut socket = timeout(DEADLINE, || tungstenite::accept(stream).map_err(Box::new))??;
    let mut echo_one = || match socket.read()? {
        message @ (Message::Text(_) | Message::Binary(_)) => socket.send(message),
        _ => Ok(()),
    };
    while timeout(DEADLINE, &mut echo_one)?.is_ok() {}
    socket.get_mut().conn.send_close_notify();
    Ok(timeout(DEADLINE, || socket.get_mut().flush())??)
}

fn call(server: SocketAddr, config: Arc<ClientConfig>, number: usize) -> Result {
    let connection = ClientConnection::new(config, "localhost".try_into()?)?;
    let stream = StreamOwned::new(connection, TcpStream::connect(server)?);
    let (mut socket, _) = tungstenite::client("wss://localhost/", stream)?;
    let message = Message::text(format!("hello from client {number}"));
    socket.send(message.clone())?;
    assert_eq!(socket.read()?, message);
    Ok(socket.close(None)?)
}
