//! Reaches a PostgreSQL whose certificate does not hold its name.
//!
//! sqlx always trusts the public authorities, so with no check of the name it would accept anyone's certificate. The
//! TLS is therefore done here, and sqlx speaks through a socket that only this process may use.

use std::{io, sync::Arc};

use rustls::{ClientConfig, pki_types::ServerName};
use sqlx::{
    ConnectOptions, PgConnection,
    postgres::{PgConnectOptions, PgSslMode},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy, split},
    net::{TcpStream, UnixListener},
};
use tokio_rustls::{TlsConnector, client::TlsStream};
use uuid::Uuid;

/// The protocol's SSLRequest: its length, and its code.
const ASK_FOR_TLS: [[u8; 4]; 2] = [8_u32.to_be_bytes(), 80_877_103_u32.to_be_bytes()];

pub(super) async fn connect(options: &PgConnectOptions, tls: Arc<ClientConfig>) -> sqlx::Result<PgConnection> {
    let host = options.get_host().trim_matches(['[', ']']);
    let port = options.get_port();
    let mut socket = TcpStream::connect((host, port)).await?;
    socket.set_nodelay(true)?;
    socket.write_all(ASK_FOR_TLS.as_flattened()).await?;
    if socket.read_u8().await? != b'S' {
        return Err(sqlx::Error::Tls("the server does not offer TLS".into()));
    }
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    let server = TlsConnector::from(tls).connect(name, socket).await?;

    // A name that starts with NUL is an abstract socket, so this works with a read-only file system.
    let folder = format!("\0custody-{}", Uuid::new_v4());
    let listener = UnixListener::bind(format!("{folder}/.s.PGSQL.{port}"))?;
    let plain = options.clone().socket(folder).ssl_mode(PgSslMode::Disable);
    Ok(tokio::try_join!(plain.connect(), relay(listener, server))?.0)
}

async fn relay(listener: UnixListener, server: TlsStream<TcpStream>) -> sqlx::Result<()> {
    let own = loop {
        let (socket, _) = listener.accept().await?;
        if socket.peer_cred()?.pid() == Some(std::process::id().cast_signed()) {
            break socket;
        }
    };
    tokio::spawn(async move {
        let (mut from_own, mut to_own) = own.into_split();
        let (mut from_server, mut to_server) = split(server);
        // Close both sides when either ends, since an unresponsive server would never close its side.
        tokio::select! {
            _ = copy(&mut from_own, &mut to_server) => {}
            _ = copy(&mut from_server, &mut to_own) => {}
        }
    });
    Ok(())
}
