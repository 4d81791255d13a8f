//! A real S3 server on loopback.

use std::net::TcpListener;

use crate::harness::{Background, Sandbox};

pub struct Seaweed<'a> {
    pub port: u16,
    _server: Background<'a>,
}

/// The variables that lead a client to a port on loopback, and nowhere else.
pub fn variables(port: u16) -> String {
    let credentials = "AWS_ACCESS_KEY_ID=test-id AWS_SECRET_ACCESS_KEY=test-secret";
    format!("AWS_ENDPOINT_URL=http://127.0.0.1:{port} {credentials}")
}

impl<'a> Seaweed<'a> {
    /// It has the bucket `bucket`.
    pub fn start(sandbox: &'a Sandbox) -> Self {
        let free = [(); 8].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports = free.map(|listener| listener.local_addr().unwrap().port());
        let (project, words) =
            (env!("CARGO_MANIFEST_DIR"), ports.map(|it| it.to_string()).join(" "));
        let script = format!("exec '{project}/scripts/s3-server' {words}");
        let mut server = sandbox.spawn_in(&sandbox.mkdir("seaweed"), &script);
        assert_eq!(server.line(), "ready");
        Self { port: ports[0], _server: server }
    }
}
