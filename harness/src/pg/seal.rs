//! Keeps a server, and every program that it starts, from connecting to anything.
//!
//! A copy of someone's data knows its old neighbours: by foreign servers, and by connection strings in
//! functions, views and triggers, where no catalog lists them. So the kernel refuses the connection.
//! This guards against accidents, and is no sandbox.

use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::libc::{self, c_ulong, sock_filter, sock_fprog};

const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
const REFUSE: u32 = libc::SECCOMP_RET_ERRNO | libc::ENETUNREACH as u32;
/// The bits of a socket's type that are not flags.
const TYPE_MASK: u32 = 0xf;

fn step(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

/// From the kernel's `seccomp_data`: the call's number, or the low half of an argument.
fn load(argument: Option<u32>) -> sock_filter {
    let low = if cfg!(target_endian = "big") { 4 } else { 0 };
    step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, argument.map_or(0, |n| 16 + 8 * n + low))
}

fn end(verdict: u32) -> sock_filter {
    step(libc::BPF_RET | libc::BPF_K, verdict)
}

/// Takes the steps only if what was last loaded is `value`.
fn when(value: u32, steps: &[sock_filter]) -> Vec<sock_filter> {
    let test = step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, value);
    [&[sock_filter { jf: steps.len() as u8, ..test }], steps].concat()
}

/// Up to PostgreSQL 14, a server sends its statistics to itself by UDP. A filter cannot read an
/// address, but its length tells an internet one, for which only a datagram socket can be had.
fn filter(allows_udp: bool) -> Vec<sock_filter> {
    let allow = |value: u32| when(value, &[end(ALLOW)]);
    let mut socket =
        [vec![load(Some(0))], allow(libc::AF_UNIX as u32), allow(libc::AF_NETLINK as u32)].concat();
    let mut connect = Vec::new();
    if allows_udp {
        socket.extend([load(Some(1)), step(libc::BPF_ALU | libc::BPF_AND, TYPE_MASK)]);
        socket.extend(allow(libc::SOCK_DGRAM as u32));
        connect.push(load(Some(2)));
        connect.extend(allow(size_of::<libc::sockaddr_in>() as u32));
        connect.extend(allow(size_of::<libc::sockaddr_in6>() as u32));
    }
    let refusing = |call: i64, steps| when(call as u32, &[steps, vec![end(REFUSE)]].concat());
    let calls = [refusing(libc::SYS_socket, socket), refusing(libc::SYS_connect, connect)];
    [vec![load(None)], calls.concat(), vec![end(ALLOW)]].concat()
}

/// For a server of this major version. If the kernel cannot do it, the command does not start.
pub fn apply(command: &mut Command, major: u32) {
    let mut steps = filter(major < 15);
    let install = move || {
        let program = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        nix::sys::prctl::set_no_new_privs()?;
        // Without this flag, older kernels would also turn speculation off, which costs time.
        let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        let mode = c_ulong::from(libc::SECCOMP_SET_MODE_FILTER);
        // SAFETY: the kernel copies the program, which lives until the call returns.
        match unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) } {
            0 => Ok(()),
            _ => Err(std::io::Error::last_os_error()),
        }
    };
    // SAFETY: it makes two system calls and allocates nothing, which is safe between fork and exec.
    unsafe { command.pre_exec(install) };
}

pub fn is_available() -> bool {
    let mut trial = Command::new("true");
    apply(&mut trial, u32::MAX);
    trial.status().is_ok_and(|status| status.success())
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, UdpSocket};

    use super::*;

    #[test]
    fn only_an_old_server_keeps_udp_and_none_keeps_tcp() {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let ports = [("tcp", tcp.local_addr().unwrap()), ("udp", udp.local_addr().unwrap())];
        let reached = |major: Option<u32>| {
            ports.map(|(kind, at)| {
                let mut bash = Command::new("bash");
                bash.args(["-c", &format!(": >/dev/{kind}/127.0.0.1/{}", at.port())]);
                major.into_iter().for_each(|major| apply(&mut bash, major));
                bash.output().unwrap().status.success()
            })
        };
        assert_eq!(reached(None), [true, true]);
        assert_eq!(reached(Some(14)), [false, true]);
        assert_eq!(reached(Some(15)), [false, false]);
    }
}
