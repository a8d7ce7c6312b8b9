//! Which OS user is at the other end of a TCP connection within this machine. The kernel says so,
//! not the caller.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

const ROOT: u32 = 0;
const TCP_LISTEN: u8 = 10;

/// Whether the peer of a connection that we accepted belongs to `owner` or to root. It does not
/// if it is on another machine, has closed its socket, or the kernel will not say.
///
/// Ask while the connection is open: the addresses of one that was reset may be another's by now.
/// So a yes holds only if the socket's `peer_addr` still succeeds afterwards.
pub fn is_owner(owner: u32, local: SocketAddr, peer: SocketAddr) -> bool {
    peer_uid(local, peer).is_some_and(|uid| uid == owner || uid == ROOT)
}

fn peer_uid(local: SocketAddr, peer: SocketAddr) -> Option<u32> {
    let ends = Ends { from: plain(peer), to: plain(local) };
    // Some kernels and sandboxes lack sock_diag. The tables are slower: they list every socket.
    ask_kernel(ends).unwrap_or_else(|_| search_tables(ends))?.user()
}

/// Without the IPv6 wrapping in which dual-stack sockets, such as Java's, hold IPv4 addresses.
fn plain(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

/// A connection as the peer's socket sees it.
#[derive(Clone, Copy, PartialEq)]
struct Ends {
    from: SocketAddr,
    to: SocketAddr,
}

struct Socket {
    state: u8,
    uid: u32,
    inode: u64,
}

impl Socket {
    /// A closed socket lingers with no inode and may then read as root's. And when no connection
    /// matches, sock_diag answers with whichever socket listens on that port.
    fn user(self) -> Option<u32> {
        (self.inode != 0 && self.state != TCP_LISTEN).then_some(self.uid)
    }
}

/// One exact look-up; sock_diag(7) has the layouts.
fn ask_kernel(ends: Ends) -> io::Result<Option<Socket>> {
    const SOCK_DIAG_BY_FAMILY: u16 = 20;
    const NLM_F_REQUEST: u16 = 1;
    const IPPROTO_TCP: u8 = 6;
    const HEADER: usize = 16;
    const REQUEST: u32 = 72;
    const REPLY: usize = 88;

    let octets = |address: SocketAddr| match address.ip() {
        IpAddr::V4(ip) => (u128::from(ip.to_bits()) << 96).to_be_bytes(),
        IpAddr::V6(ip) => ip.octets(),
    };
    let family = if ends.from.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let (sequence_and_sender, any_state, any_interface, no_cookie) =
        ([0; 8], [0xFF; 4], [0; 4], [0xFF; 8]);
    let request = [
        &REQUEST.to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &sequence_and_sender,
        &[family.as_raw() as u8, IPPROTO_TCP, 0, 0],
        &any_state,
        &ends.from.port().to_be_bytes(),
        &ends.to.port().to_be_bytes(),
        &octets(ends.from),
        &octets(ends.to),
        &any_interface,
        &no_cookie,
    ];
    let (kind, protocol) = (SocketType::DGRAM, Some(netlink::SOCK_DIAG));
    let kernel = net::socket_with(AddressFamily::NETLINK, kind, SocketFlags::CLOEXEC, protocol)?;
    // Connected, so that no one but the kernel can answer.
    net::connect(&kernel, &netlink::SocketAddrNetlink::new(0, 0))?;
    net::send(&kernel, &request.concat(), SendFlags::empty())?;
    let mut reply = [0; REPLY];
    let (length, _) = net::recv(&kernel, &mut reply, RecvFlags::DONTWAIT)?;
    if reply[4..6] != SOCK_DIAG_BY_FAMILY.to_ne_bytes() || length < REPLY {
        // "No such socket" and "no tcp_diag module" are the same error.
        return Err(io::ErrorKind::NotFound.into());
    }
    let body = &reply[HEADER..];
    let word = |at: usize| u32::from_ne_bytes(std::array::from_fn(|byte| body[at + byte]));
    Ok(Some(Socket { state: body[1], uid: word(64), inode: word(68).into() }))
}

fn search_tables(ends: Ends) -> Option<Socket> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(File::open);
    let mut rows = tables.flat_map(|table| BufReader::new(table).lines().map_while(Result::ok));
    rows.find_map(|row| {
        let cells: Vec<_> = row.split_whitespace().collect();
        let [_, from, to, state, _, _, _, uid, _, inode, ..] = cells[..] else { return None };
        (Ends { from: table_address(from)?, to: table_address(to)? } == ends).then_some(Socket {
            state: u8::from_str_radix(state, 16).ok()?,
            uid: uid.parse().ok()?,
            inode: inode.parse().ok()?,
        })
    })
}

/// `0100007F:1F60`: the address is in 32-bit words of the machine's byte order.
fn table_address(cell: &str) -> Option<SocketAddr> {
    let (words, port) = cell.split_once(':')?;
    let mut bytes = Vec::new();
    for at in (0..words.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(words.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    }
    let ip = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(ip) => IpAddr::from(ip),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some(plain(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?)))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    /// What each source says. They must agree.
    fn user_of(accepted: &TcpStream, peer: SocketAddr) -> Option<u32> {
        let local = accepted.local_addr().unwrap();
        let listed = search_tables(Ends { from: plain(peer), to: plain(local) });
        assert_eq!(peer_uid(local, peer), listed.and_then(Socket::user));
        peer_uid(local, peer)
    }

    #[test]
    fn a_peer_has_a_user_until_it_closes() {
        let me = rustix::process::geteuid().as_raw();
        for (listen, call) in [
            ("127.0.0.1", "127.0.0.1"),
            ("127.0.0.2", "::ffff:127.0.0.2"),
            ("::ffff:127.0.0.1", "127.0.0.1"),
            ("::1", "::1"),
        ] {
            let connect = || {
                let listener = TcpListener::bind((listen, 0))?;
                let caller = TcpStream::connect((call, listener.local_addr()?.port()))?;
                io::Result::Ok((caller, listener.accept()?))
            };
            let Ok((caller, (accepted, peer))) = connect() else {
                assert!(listen.contains(':') || call.contains(':'), "only IPv6 may be missing");
                continue;
            };
            assert_eq!(user_of(&accepted, peer), Some(me), "{call} to {listen}");
            drop(caller);
            assert_eq!(user_of(&accepted, peer), None, "{call} to {listen}");
        }
    }

    #[test]
    fn a_listener_on_the_peers_port_is_not_taken_for_the_peer() {
        let [ours, theirs] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        assert_eq!(peer_uid(ours.local_addr().unwrap(), theirs.local_addr().unwrap()), None);
    }
}
