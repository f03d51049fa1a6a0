//! `ioctl` on sockets and network interfaces.

use super::exchanges::Length;
use crate::arch::{Arch, Constant};
use crate::generated::constants::*;
use crate::generated::structs::{IFREQ_NAME, NIC_HASHING, NIC_STRING_SETS};

const IFREQ_SIZE: usize = IFREQ_NAME.size(Arch::CANONICAL);
const RXNFC_SIZE: usize = SIZEOF_ETHTOOL_RXNFC.canonical() as usize;
const SET_SIZES: Length = Length::EachBit(NIC_STRING_SETS.field("sset_mask"), 4);
const HASH_SETTINGS: Length = Length::WordsAndBytes(NIC_HASHING.field("indir_size"), NIC_HASHING.field("key_size"));
const ADDRESS_CHANGES: &[Constant] = &[SIOCSIFADDR, SIOCDIFADDR, SIOCSIFDSTADDR, SIOCSIFBRDADDR, SIOCSIFNETMASK];
const OTHER_FAMILY: &str = "mvx does not know this request for the socket's family";

super::calls! {
    ioctl(fd: Fd, request: Is(&[SIOCGSTAMP_OLD]), time: Out(one(TIMEVAL))) => Input;
    ioctl(fd: Fd, request: Is(&[SIOCGSTAMPNS_OLD]), time: Out(one(OLD_TIMESPEC))) => Input;

    ioctl(fd: Fd, request: Is(&[SIOCGIFCONF]), list: OutThrough(IFCONF)) => Input;
    ioctl(fd: Fd, request: Is(&[SIOCGIFNAME]), ifreq: Update(one(IFREQ_INDEX), one(IFREQ_WHOLE_NAME))) => Input;
    ioctl(fd: Fd, request: Is(&[SIOCGIFINDEX, SIOCGIFMETRIC, SIOCGIFMTU, SIOCGIFTXQLEN]), ifreq: Update(one(IFREQ_NAME), one(IFREQ_NUMBER))) => Input;
    ioctl(fd: Fd, request: Is(&[SIOCGIFFLAGS, SIOCGIFPFLAGS]), ifreq: Update(one(IFREQ_NAME), one(IFREQ_SHORT))) => Input;
    ioctl(fd: Fd, request: Is(&[SIOCGIFADDR, SIOCGIFDSTADDR, SIOCGIFBRDADDR, SIOCGIFNETMASK, SIOCGIFHWADDR]), ifreq: Update(one(IFREQ_NAME), one(IFREQ_ADDRESS))) => Input;
    ioctl(fd: Fd, request: Is(&[SIOCGIFMAP]), ifreq: Update(one(IFREQ_NAME), one(IFREQ_MAP))) => Input;
    ioctl(fd: Fd, request: Is(WIRELESS_QUERIES.constants), iwreq: InPlace(&answered(WIRELESS_NAME))) => Input;
    ioctl(fd: Fd, request: Is(&[SIOCSIFFLAGS, SIOCSIFPFLAGS]), ifreq: In(one(IFREQ_FLAGS))) => Critical;
    ioctl(fd: Fd, request: Is(&[SIOCSIFMTU, SIOCSIFTXQLEN, SIOCSIFMETRIC, SIOCBRADDIF, SIOCBRDELIF]), ifreq: In(one(IFREQ_INT))) => Critical;
    ioctl(fd: Fd, request: Is(&[SIOCSIFNAME, SIOCBONDENSLAVE, SIOCBONDRELEASE, SIOCBONDSETHWADDR, SIOCBONDCHANGEACTIVE]), ifreq: In(one(IFREQ_TWO_NAMES))) => Critical;
    ioctl(fd: Fd, request: Is(&[SIOCSIFMAP]), ifreq: In(one(IFREQ_NEW_MAP))) => Critical;
    ioctl(fd: Fd, request: Is(&[SIOCBRADDBR, SIOCBRDELBR]), name: Text(15)) => Critical;
    // The kernel takes the address only if its family is the device's, and then as much as the device's has.
    ioctl(fd: Fd, request: Is(&[SIOCSIFHWADDR, SIOCSIFHWBROADCAST]), ifreq: In(one(IFREQ_ETHERNET)), sa_family: Is(&[ARPHRD_ETHER, ARPHRD_LOOPBACK])) => Critical, by(Unpack);
    ioctl(fd: Fd, request: Is(&[SIOCSIFHWADDR, SIOCSIFHWBROADCAST, SIOCADDMULTI, SIOCDELMULTI]), ifreq: In(one(IFREQ_HARDWARE)), sa_family: Int) => Critical, by(Unpack);
    ioctl(fd: Fd, request: Is(&[SIOCGHWTSTAMP]), ifreq: In(one(IFREQ_DATA)), data: Out(plain(12))) => Input, by(Unpack);
    ioctl(fd: Fd, request: Is(&[SIOCSHWTSTAMP]), ifreq: In(one(IFREQ_DATA)), data: InOut(plain(12))) => Critical, by(Unpack);
    // Reading a register may clear it.
    ioctl(fd: Fd, request: Is(&[SIOCGMIIPHY]), ifreq: InPlace(&answered(MII_NAME).start_of(IFREQ_SIZE))) => Critical;
    ioctl(fd: Fd, request: Is(&[SIOCGMIIREG]), ifreq: InPlace(&answered(MII_REGISTER).start_of(IFREQ_SIZE))) => Critical;
    ioctl(fd: Fd, request: Is(&[SIOCSMIIREG]), ifreq: InPlace(&given(MII_VALUE).start_of(IFREQ_SIZE))) => Critical;

    ioctl(fd: Fd, request: Is(ADDRESS_CHANGES), ifreq: In(one(IFREQ_HOST)), socket: Is(&[AF_INET, AF_PACKET])) => Critical, by(ByFamily);
    ioctl(fd: Fd, request: Is(&[SIOCSIFADDR, SIOCDIFADDR, SIOCSIFDSTADDR]), ifreq: In(plain(24)), socket: Is(&[AF_INET6])) => Critical, by(ByFamily);
    ioctl(fd: Fd, request: Is(ADDRESS_CHANGES), ifreq: Any, socket: Named(FAMILIES)) => Refused, with(ENOTTY, OTHER_FAMILY), by(ByFamily);
    ioctl(fd: Fd, request: Is(&[SIOCADDRT, SIOCDELRT]), route: In(one(ROUTE)), socket: Is(&[AF_INET, AF_PACKET]), device: Text(15)) => Critical, by(ByFamily);
    ioctl(fd: Fd, request: Is(&[SIOCADDRT, SIOCDELRT]), route: In(one(ROUTE6)), socket: Is(&[AF_INET6])) => Critical, by(ByFamily);
    ioctl(fd: Fd, request: Is(&[SIOCADDRT, SIOCDELRT]), route: Any, socket: Named(FAMILIES)) => Refused, with(ENOTTY, OTHER_FAMILY), by(ByFamily);
    ioctl(fd: Fd, request: Is(&[SIOCGARP]), entry: InPlace(&answered(ARP_HOST))) => Input;
    ioctl(fd: Fd, request: Is(&[SIOCSARP, SIOCDARP]), entry: In(one(ARP_ENTRY)), arp_flags: Has(ARP_FLAGS, &[ATF_PUBL]), sa_family: Int) => Critical, by(Unpack);
    ioctl(fd: Fd, request: Is(&[SIOCDARP]), entry: In(one(ARP_HOST)), arp_flags: Bits) => Critical, by(Unpack);
    ioctl(fd: Fd, request: Is(&[SIOCSARP]), entry: In(one(ARP_ETHERNET)), arp_flags: Bits, sa_family: Is(&[ARPHRD_ETHER, ARPHRD_LOOPBACK])) => Critical, by(Unpack);
    ioctl(fd: Fd, request: Is(&[SIOCSARP]), entry: In(one(ARP_ENTRY)), arp_flags: Bits, sa_family: Int) => Critical, by(Unpack);

    ioctl(fd: Fd, request: Is(&[TUNSETIFF]), ifreq: InPlace(&answered(TUN_INTERFACE).start_of(IFREQ_SIZE))) => Critical;
    ioctl(fd: Fd, request: Is(&[TUNGETIFF]), ifreq: Out(one(IFREQ_FLAGS))) => Input;
    ioctl(fd: Fd, request: Is(&[TUNSETQUEUE]), ifreq: In(one(TUN_QUEUE))) => Critical;
    ioctl(fd: Fd, request: Is(&[TUNSETTXFILTER]), filter: InPlace(&given(TUN_FILTER).reading("count", 6))) => Critical;

    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(ETHTOOL_VALUE_QUERIES.constants), data: InPlace(&answered(NIC_VALUE))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GSET]), data: InPlace(&answered(NIC_SETTINGS))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GDRVINFO]), data: InPlace(&answered(NIC_DRIVER))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GWOL]), data: InPlace(&answered(NIC_WAKING))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GCOALESCE]), data: InPlace(&answered(NIC_COALESCING))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GRINGPARAM]), data: InPlace(&answered(NIC_RINGS))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GCHANNELS]), data: InPlace(&answered(NIC_CHANNELS))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GPAUSEPARAM]), data: InPlace(&answered(NIC_PAUSING))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GET_TS_INFO]), data: InPlace(&answered(NIC_TIME_STAMPS))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GMODULEINFO]), data: InPlace(&answered(NIC_MODULE))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GEEE]), data: InPlace(&answered(NIC_ENERGY))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GFECPARAM]), data: InPlace(&answered(NIC_CORRECTION))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GET_DUMP_FLAG]), data: InPlace(&answered(NIC_DUMP))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GLINKSETTINGS]), data: InPlace(&answered(NIC_LINK).filling("link_mode_masks_nwords", 12))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GPERMADDR]), data: InPlace(&answered(NIC_ADDRESS).filling("size", 1))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GSSET_INFO]), data: InPlace(&answered(NIC_STRING_SETS).with_list(SET_SIZES, SET_SIZES))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GSTRINGS]), data: InPlace(&answered(NIC_STRINGS).filling("len", 32))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GSTATS, ETHTOOL_GPHYSTATS]), data: InPlace(&answered(NIC_STATISTICS).filling("n_stats", 8))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GFEATURES]), data: InPlace(&answered(NIC_FEATURES).filling("size", 16))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GTUNABLE, ETHTOOL_PHY_GTUNABLE]), data: InPlace(&answered(NIC_TUNABLE).filling("len", 1))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GRXRINGS]), data: InPlace(&answered(NIC_RING_COUNT).start_of(RXNFC_SIZE))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GRXFH]), data: InPlace(&answered(NIC_FLOW))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GRXFHINDIR]), data: InPlace(&answered(NIC_INDIRECTION).filling("size", 4))) => Input, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GRSSH]), data: InPlace(&answered(NIC_HASHING).with_list(HASH_SETTINGS, HASH_SETTINGS))) => Input, by(Ethtool);
    // Reading the hardware may change it.
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GREGS]), data: InPlace(&answered(NIC_REGISTERS).filling("len", 1))) => Critical, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_GEEPROM, ETHTOOL_GMODULEEEPROM]), data: InPlace(&answered(NIC_EEPROM).filling("len", 1))) => Critical, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_TEST]), data: InPlace(&answered(NIC_TEST).filling("len", 8))) => Critical, blocks, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_RESET]), data: InPlace(&answered(NIC_NEW_VALUE))) => Critical, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(ETHTOOL_VALUE_COMMANDS.constants), data: InPlace(&given(NIC_NEW_VALUE))) => Critical, blocks, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_NWAY_RST]), data: InPlace(&given(NIC_COMMAND))) => Critical, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_SSET]), data: InPlace(&given(NIC_NEW_SETTINGS))) => Critical, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_SWOL]), data: InPlace(&given(NIC_NEW_WAKING))) => Critical, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_SRINGPARAM]), data: InPlace(&given(NIC_NEW_RINGS))) => Critical, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_SCHANNELS]), data: InPlace(&given(NIC_NEW_CHANNELS))) => Critical, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_SEEE]), data: InPlace(&given(NIC_NEW_ENERGY))) => Critical, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_SFECPARAM]), data: InPlace(&given(NIC_NEW_CORRECTION))) => Critical, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_SRXFH]), data: InPlace(&given(NIC_NEW_FLOW))) => Critical, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_SLINKSETTINGS]), data: InPlace(&given(NIC_NEW_LINK).reading("link_mode_masks_nwords", 12))) => Critical, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_SFEATURES]), data: InPlace(&given(NIC_FEATURES).reading("size", 8))) => Critical, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_STUNABLE, ETHTOOL_PHY_STUNABLE]), data: InPlace(&given(NIC_TUNABLE).reading("len", 1))) => Critical, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_SRXFHINDIR]), data: InPlace(&given(NIC_INDIRECTION).reading("size", 4))) => Critical, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_SCOALESCE]), data: In(plain(NIC_COALESCING.sizes[0] as usize))) => Critical, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Is(&[ETHTOOL_SPAUSEPARAM]), data: In(plain(NIC_PAUSING.sizes[0] as usize))) => Critical, by(Ethtool);
    ioctl(fd: Fd, request: Is(&[SIOCETHTOOL]), ifreq: In(one(IFREQ_DATA)), command: Bits) => Refused, with(EOPNOTSUPP, "mvx does not know this command of ethtool"), by(Ethtool);

    ioctl(fd: Fd, request: Bits) => Refused, with(ENOTTY, "mvx does not know this request");
}
