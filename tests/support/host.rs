//! This machine's ports and processes.

use std::net::{SocketAddr, TcpListener};

use rustix::process::{Pid, Signal, kill_process};

/// An address of `host` at which nothing listens just now.
pub fn free_address(host: &str) -> SocketAddr {
    TcpListener::bind((host, 0)).unwrap().local_addr().unwrap()
}

pub fn send_signal(pid: i32, signal: Signal) {
    kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
}

/// How many times longer than usual anything may take, as it does in an emulated machine.
pub fn slowdown() -> u32 {
    std::env::var("CAPDOCK_TEST_SLOWDOWN").map_or(1, |factor| factor.parse().unwrap())
}
