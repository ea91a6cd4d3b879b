//! A server that is not a bridge, and gives every request the same answer.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub struct Canned {
    /// `127.0.0.1:PORT`.
    pub address: String,
    connections: Arc<AtomicUsize>,
}

impl Canned {
    /// `head` is a status and any further header lines.
    pub fn http(head: &str, body: &str) -> Self {
        Self::raw(format!(
            "HTTP/1.1 {head}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        ))
    }

    pub fn raw(answer: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            address: listener.local_addr().unwrap().to_string(),
            connections: Arc::default(),
        };
        let connections = server.connections.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                connections.fetch_add(1, Ordering::SeqCst);
                _ = stream.read(&mut [0; 65536]).and_then(|_| stream.write_all(answer.as_bytes()));
            }
        });
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn port(&self) -> &str {
        self.address.trim_start_matches("127.0.0.1:")
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}
