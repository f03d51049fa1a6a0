//! `getsockopt` and `setsockopt`, option by option.

use super::refused::UNSEEN;

const POINTERS: &str = "its value holds pointers, which the kernel would follow unchecked";

super::calls! {
    // The options that only fill `optval`.
    getsockopt(fd: Fd, level: Is(&[SOL_SOCKET]), optname: Is(SOCKET_GETTERS.constants), optval: Out(bytes(Pointed(optlen))), optlen: InOut(INT)) => Input;
    getsockopt(fd: Fd, level: Is(&[SOL_TCP]), optname: Is(TCP_GETTERS.constants), optval: Out(bytes(Pointed(optlen))), optlen: InOut(INT)) => Input;
    getsockopt(fd: Fd, level: Is(&[SOL_IP]), optname: Is(IP_GETTERS.constants), optval: Out(bytes(Pointed(optlen))), optlen: InOut(INT)) => Input;
    getsockopt(fd: Fd, level: Is(&[SOL_IPV6]), optname: Is(IPV6_GETTERS.constants), optval: Out(bytes(Pointed(optlen))), optlen: InOut(INT)) => Input;
    getsockopt(fd: Fd, level: Is(&[SOL_UDP, SOL_UDPLITE]), optname: Is(UDP_GETTERS.constants), optval: Out(bytes(Pointed(optlen))), optlen: InOut(INT)) => Input;
    getsockopt(fd: Fd, level: Is(&[SOL_NETLINK]), optname: Is(NETLINK_GETTERS.constants), optval: Out(bytes(Pointed(optlen))), optlen: InOut(INT)) => Input;
    getsockopt(fd: Fd, level: Is(&[SOL_PACKET]), optname: Is(PACKET_GETTERS.constants), optval: Out(bytes(Pointed(optlen))), optlen: InOut(INT)) => Input;
    getsockopt(fd: Fd, level: Is(&[SOL_TLS]), optname: Is(TLS_GETTERS.constants), optval: Out(bytes(Pointed(optlen))), optlen: InOut(INT)) => Input;
    getsockopt(fd: Fd, level: Is(&[SOL_MPTCP]), optname: Is(&[MPTCP_INFO]), optval: Out(bytes(Pointed(optlen))), optlen: InOut(INT)) => Input;
    getsockopt(fd: Fd, level: Is(&[SOL_RAW, SOL_ICMPV6]), optname: Is(&[ICMP_FILTER]), optval: Out(bytes(Pointed(optlen))), optlen: InOut(INT)) => Input;
    getsockopt(fd: Fd, level: Is(&[SOL_UDP, SOL_UDPLITE]), optname: Is(UDPLITE_GETTERS.constants), optval: Out(bytes(Pointed(optlen))), optlen: InOut(INT)) => Input;
    getsockopt(fd: Fd, level: Is(&[SOL_SCTP]), optname: Is(SCTP_GETTERS.constants), optval: Out(bytes(Pointed(optlen))), optlen: InOut(INT)) => Input;
    getsockopt(fd: Fd, level: Is(&[SOL_DCCP]), optname: Is(DCCP_GETTERS.constants), optval: Out(bytes(Pointed(optlen))), optlen: InOut(INT)) => Input;
    getsockopt(fd: Fd, level: Is(&[SOL_CAN_RAW]), optname: Is(CAN_GETTERS.constants), optval: Out(bytes(Pointed(optlen))), optlen: InOut(INT)) => Input;
    getsockopt(fd: Fd, level: Is(&[AF_VSOCK]), optname: Is(VSOCK_GETTERS.constants), optval: Out(bytes(Pointed(optlen))), optlen: InOut(INT)) => Input;
    getsockopt(fd: Fd, level: Is(&[SOL_TIPC]), optname: Is(TIPC_GETTERS.constants), optval: Out(bytes(Pointed(optlen))), optlen: InOut(INT)) => Input;
    // Its length counts instructions.
    getsockopt(fd: Fd, level: Is(&[SOL_SOCKET]), optname: Is(&[SO_GET_FILTER]), optval: Out(each(8, Pointed(optlen))), optlen: InOut(INT)) => Input;
    // These read a request from the start of `optval`.
    getsockopt(fd: Fd, level: Is(&[SOL_IP]), optname: Is(&[IP_MSFILTER]), optval: Update(one(IP_FILTER_REQUEST), bytes(Pointed(optlen))), optlen: InOut(INT)) => Input, by(SourceFilter);
    getsockopt(fd: Fd, level: Is(&[SOL_IP]), optname: Is(&[MCAST_MSFILTER]), optval: Update(one(GROUP_FILTER_REQUEST), bytes(Pointed(optlen))), optlen: InOut(INT)) => Input, by(SourceFilter);
    getsockopt(fd: Fd, level: Is(&[SOL_IPV6]), optname: Is(&[MCAST_MSFILTER]), optval: Update(one(GROUP6_FILTER_REQUEST), bytes(Pointed(optlen))), optlen: InOut(INT)) => Input, by(SourceFilter);
    getsockopt(fd: Fd, level: Is(&[SOL_SCTP]), optname: Is(ASSOCIATION_GETTERS.constants), optval: Update(INT, bytes(Pointed(optlen))), optlen: InOut(INT)) => Input;
    getsockopt(fd: Fd, level: Is(&[SOL_PACKET]), optname: Is(&[PACKET_HDRLEN]), optval: Update(INT, bytes(Pointed(optlen))), optlen: InOut(INT)) => Input;
    getsockopt(fd: Fd, level: Is(&[SOL_MPTCP]), optname: Is(&[MPTCP_TCPINFO, MPTCP_SUBFLOW_ADDRS]), optval: Update(plain(16), bytes(Pointed(optlen))), optlen: InOut(INT)) => Input;
    getsockopt(fd: Fd, level: Is(&[SOL_TCP]), optname: Is(&[TCP_ZEROCOPY_RECEIVE])) => Refused, with(ENOPROTOOPT, POINTERS);
    getsockopt(fd: Fd, level: Is(&[SOL_TCP]), optname: Is(&[TCP_AO_GET_KEYS])) => Refused, with(ENOPROTOOPT, "the kernel would write more than its length says");
    getsockopt(fd: Fd, level: Is(&[SOL_MPTCP]), optname: Is(&[MPTCP_FULL_INFO])) => Refused, with(EOPNOTSUPP, POINTERS);
    getsockopt(fd: Fd, level: Is(&[SOL_SCTP]), optname: Is(&[SCTP_SOCKOPT_CONNECTX3])) => Refused, with(ENOPROTOOPT, POINTERS);
    getsockopt(fd: Fd, level: Is(&[SOL_IP]), optname: Is(&[EBT_SO_GET_ENTRIES, EBT_SO_GET_INIT_ENTRIES])) => Refused, with(ENOPROTOOPT, POINTERS);
    // Any other may read all of `optval`, and act on it.
    getsockopt(fd: Fd, level: Int, optname: Int, optval: InOut(bytes(Pointed(optlen))), optlen: InOut(INT)) => Critical;

    setsockopt(fd: Fd, level: Is(&[SOL_SOCKET]), optname: Is(&[SO_ATTACH_FILTER, SO_ATTACH_REUSEPORT_CBPF]), optval: InThrough(FILTER_PROGRAM, 8), optlen: Int) => Critical;
    setsockopt(fd: Fd, level: Is(&[SOL_SOCKET]), optname: Is(&[SO_RCVTIMEO, SO_SNDTIMEO]), optval: In(bytes(Given(optlen))), optlen: Int) => Output, by(OpenFileState);
    // What servers set for each connection. As output, these can join the held queue.
    setsockopt(fd: Fd, level: Is(&[SOL_SOCKET]), optname: Is(&[SO_KEEPALIVE, SO_LINGER, SO_SNDBUF, SO_RCVBUF]), optval: In(bytes(Given(optlen))), optlen: Int) => Output;
    setsockopt(fd: Fd, level: Is(&[SOL_TCP]), optname: Is(&[TCP_NODELAY, TCP_CORK, TCP_QUICKACK, TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_KEEPCNT, TCP_USER_TIMEOUT, TCP_NOTSENT_LOWAT]), optval: In(bytes(Given(optlen))), optlen: Int) => Output;
    setsockopt(fd: Fd, level: Is(&[SOL_IP]), optname: Is(&[IP_TOS]), optval: In(bytes(Given(optlen))), optlen: Int) => Output;
    // Values with padding, or with parts that the kernel ignores.
    setsockopt(fd: Fd, level: Is(&[SOL_IP]), optname: Is(GROUP_OPTIONS.constants), optval: In(one(GROUP_REQUEST)), optlen: Is(&[SIZEOF_GROUP_REQ])) => Critical;
    setsockopt(fd: Fd, level: Is(&[SOL_IPV6]), optname: Is(GROUP_OPTIONS.constants), optval: In(one(GROUP6_REQUEST)), optlen: Is(&[SIZEOF_GROUP_REQ])) => Critical;
    setsockopt(fd: Fd, level: Is(&[SOL_IP]), optname: Is(SOURCE_OPTIONS.constants), optval: In(one(SOURCE_REQUEST)), optlen: Is(&[SIZEOF_GROUP_SOURCE_REQ])) => Critical;
    setsockopt(fd: Fd, level: Is(&[SOL_IPV6]), optname: Is(SOURCE_OPTIONS.constants), optval: In(one(SOURCE6_REQUEST)), optlen: Is(&[SIZEOF_GROUP_SOURCE_REQ])) => Critical;
    setsockopt(fd: Fd, level: Is(&[SOL_IP]), optname: Is(&[IP_MULTICAST_IF]), optval: In(one(INTERFACE_REQUEST)), optlen: Is(&[SIZEOF_IP_MREQN])) => Critical;
    setsockopt(fd: Fd, level: Is(&[SOL_IP, SOL_IPV6]), optname: Is(&[MCAST_MSFILTER]), optval: In(bytes(Given(optlen))), optlen: Int) => Critical, by(GroupFilter);
    setsockopt(fd: Fd, level: Is(&[SOL_TCP]), optname: Is(&[TCP_MD5SIG, TCP_MD5SIG_EXT]), optval: In(bytes(Given(optlen))), optlen: Int) => Critical, by(SignatureKey);
    setsockopt(fd: Fd, level: Is(&[SOL_PACKET]), optname: Is(&[PACKET_ADD_MEMBERSHIP, PACKET_DROP_MEMBERSHIP]), optval: In(bytes(Given(optlen))), optlen: Int) => Critical, by(PacketMembership);
    setsockopt(fd: Fd, level: Is(&[SOL_SOCKET]), optname: Is(&[SO_BINDTODEVICE]), optval: In(bytes(Given(optlen))), optlen: Int) => Critical, by(NameOption);
    setsockopt(fd: Fd, level: Is(&[SOL_TCP]), optname: Is(&[TCP_CONGESTION, TCP_ULP]), optval: In(bytes(Given(optlen))), optlen: Int) => Critical, by(NameOption);
    setsockopt(fd: Fd, level: Is(&[SOL_PACKET]), optname: Is(&[PACKET_FANOUT_DATA]), optval: InThrough(FILTER_PROGRAM, 8), optlen: Is(&[SIZEOF_SOCK_FPROG])) => Critical;
    // The kernel writes the label that it has chosen into the request.
    setsockopt(fd: Fd, level: Is(&[SOL_IPV6]), optname: Is(&[IPV6_FLOWLABEL_MGR]), optval: InOut(bytes(Given(optlen))), optlen: Int) => Critical;
    setsockopt(fd: Fd, level: Is(&[SOL_PACKET]), optname: Is(&[PACKET_RX_RING, PACKET_TX_RING])) => Refused, with(ENOPROTOOPT, UNSEEN);
    setsockopt(fd: Fd, level: Is(&[SOL_XDP, SOL_RDS])) => Refused, with(ENOPROTOOPT, UNSEEN);
    setsockopt(fd: Fd, level: Is(&[SOL_IP]), optname: Is(&[IPT_SO_SET_REPLACE, ARPT_SO_SET_REPLACE, EBT_SO_SET_ENTRIES, EBT_SO_SET_COUNTERS])) => Refused, with(ENOPROTOOPT, POINTERS);
    setsockopt(fd: Fd, level: Is(&[SOL_IPV6]), optname: Is(&[IPT_SO_SET_REPLACE])) => Refused, with(ENOPROTOOPT, POINTERS);
    setsockopt(fd: Fd, level: Int, optname: Int, optval: In(bytes(Given(optlen))), optlen: Int) => Critical;
}
