//! The WebSocket server over TLS.

use std::io::{BufRead, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use tungstenite::Message;

use crate::harness::*;
use crate::support::*;

fn certificate_of(server: &mut Server) -> String {
    let mut text = String::new();
    while !text.ends_with("-----END CERTIFICATE-----\n") {
        assert_ne!(server.output.read_line(&mut text).unwrap(), 0);
    }
    text
}

#[test]
fn it_talks_to_itself() {
    assert_contains(stdout_of(&mut example("tls")), "100 clients had their echo");
}

#[test]
fn a_blocking_client_has_its_echo_after_others_have_misbehaved() {
    let mut server = Server::start("tls", 16, &[]);
    let certificate = CertificateDer::from_pem_slice(certificate_of(&mut server).as_bytes());
    let mut roots = RootCertStore::empty();
    roots.add(certificate.unwrap()).unwrap();
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds quickly")]
    let crypto = rustls::crypto::ring::default_provider();
    let config = ClientConfig::builder_with_provider(crypto.into());
    let config =
        config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let name = "localhost".try_into().unwrap();
    let connection = ClientConnection::new(Arc::new(config.with_no_client_auth()), name).unwrap();

    server.connect().write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    let stream = StreamOwned::new(connection, server.connect_after_exhaustion());
    let (mut socket, _) = tungstenite::client("wss://localhost/", stream).unwrap();
    for message in [Message::text("hello"), Message::binary(vec![7; 3 << 20])] {
        socket.send(message.clone()).unwrap();
        assert!(socket.read().unwrap() == message);
    }
    socket.close(None).unwrap();
    assert!(socket.read().unwrap().is_close());
}

#[test]
#[ignore = "needs curl"]
fn curl_completes_both_handshakes() {
    let (mut server, directory) = (Server::start("tls", 64, &[]), Scratch::new());
    let trusted = directory.0.join("certificate.pem");
    std::fs::write(&trusted, certificate_of(&mut server)).unwrap();
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--noproxy", "*", "--head", "--request", "GET", "--cacert"])
        .arg(trusted);
    for header in [
        "Connection: Upgrade",
        "Upgrade: websocket",
        "Sec-WebSocket-Version: 13",
        "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==",
    ] {
        curl.args(["--header", header]);
    }
    let url = format!("https://{}/", server.address.replace("127.0.0.1", "localhost"));
    let mut curl = curl.arg(url).stdout(Stdio::piped()).spawn().unwrap();
    assert_contains(first_line(curl.stdout.take().unwrap()), "HTTP/1.1 101");
    curl.kill().and_then(|()| curl.wait()).unwrap();
}
