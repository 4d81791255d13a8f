//! Stands between a client and a server on loopback, to stop a push at a chosen request.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

#[derive(Default)]
pub struct Traffic {
    /// The requests that are waiting, or did.
    pub held: AtomicUsize,
    pub is_released: AtomicBool,
    /// The writes of indexes that the server has answered.
    pub indexes: AtomicUsize,
    /// From clients.
    pub bytes: AtomicUsize,
    matched: AtomicUsize,
}

/// Holds the writes whose path has `part`, after the first `passing`. Returns its port.
pub fn start(server: u16, part: &'static str, passing: usize) -> (u16, Arc<Traffic>) {
    let (listener, traffic) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Traffic>::default());
    let started = (listener.local_addr().unwrap().port(), traffic.clone());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let Ok(server) = TcpStream::connect(("127.0.0.1", server)) else { return };
            let (up, down, is_index) =
                (traffic.clone(), traffic.clone(), Arc::new(AtomicBool::new(false)));
            let was_index = is_index.clone();
            forward(&server, &client, move |_| {
                down.indexes.fetch_add(was_index.swap(false, SeqCst).into(), SeqCst);
            });
            forward(&client, &server, move |bytes| {
                up.bytes.fetch_add(bytes.len(), SeqCst);
                let line = String::from_utf8_lossy(&bytes[..bytes.len().min(200)]);
                let writes = |part| line.starts_with("PUT /") && line.contains(part);
                is_index.fetch_or(writes("/index/"), SeqCst);
                if writes(part) && up.matched.fetch_add(1, SeqCst) >= passing {
                    up.held.fetch_add(1, SeqCst);
                    while !up.is_released.load(SeqCst) {
                        thread::sleep(Duration::from_millis(5));
                    }
                }
            });
        }
    });
    started
}

fn forward(from: &TcpStream, to: &TcpStream, before: impl Fn(&[u8]) + Send + 'static) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            before(&buffer[..length]);
            if to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        drop(to.shutdown(Shutdown::Write));
    });
}
