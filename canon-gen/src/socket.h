// What libc's socket headers leave unsaid, or are too old to have.

#define SO_PASSPIDFD 76
#define SO_PEERPIDFD 77
#define SO_RCVPRIORITY 82
#define SO_PASSRIGHTS 83
#define SO_INQ 84
#define IP_LOCAL_PORT_RANGE 51
#define IP_PROTOCOL 52
#define IPV6_FLOWINFO 11
#define IPV6_FLOWLABEL_MGR 32
#define IPV6_FLOWINFO_SEND 33
#define TCP_AO_GET_KEYS 41
#define TCP_IS_MPTCP 43
#define TCP_RTO_MAX_MS 44
#define TCP_RTO_MIN_US 45
#define TCP_DELACK_MAX_US 46
#define MPTCP_INFO 1
#define MPTCP_TCPINFO 2
#define MPTCP_SUBFLOW_ADDRS 3
#define MPTCP_FULL_INFO 4
#define PACKET_VNET_HDR_SZ 24
#define TLS_TX_MAX_PAYLOAD_LEN 5
#define IPPROTO_L2TP 115

// The headers of these cannot be included beside libc's.
#define SOL_SCTP 132
#define SCTP_SOCKOPT_CONNECTX3 111
#define ICMP_FILTER 1
#define SO_ORIGINAL_DST 80
#define IPT_SO_SET_REPLACE 64
#define ARPT_SO_SET_REPLACE 96
#define EBT_SO_SET_ENTRIES 128
#define EBT_SO_SET_COUNTERS 129
#define EBT_SO_GET_ENTRIES 129
#define EBT_SO_GET_INIT_ENTRIES 131

// Lengths that choose a line of the table.
#define SIZEOF_GROUP_REQ sizeof(struct group_req)
#define SIZEOF_GROUP_SOURCE_REQ sizeof(struct group_source_req)
#define SIZEOF_IP_MREQN sizeof(struct ip_mreqn)
#define SIZEOF_SOCK_FPROG sizeof(struct sock_fprog)

// The multicast requests, with their addresses by family.
union any_address {
    struct sockaddr_storage storage;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct any_group_req {
    uint32_t interface;
    union any_address group;
};

struct any_group_source_req {
    uint32_t interface;
    union any_address group, source;
};

// These two end where their lists of sources start.
struct any_group_filter {
    uint32_t interface;
    union any_address group;
    uint32_t mode, sources;
};

struct bare_ip_msfilter {
    uint32_t group, interface, mode, sources;
};
