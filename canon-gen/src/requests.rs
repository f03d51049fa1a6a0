//! What to take from the headers of devices, file systems and protocols: their requests, by shape, and their structs.

use crate::spec::Headers;

pub const REQUESTS: Headers = Headers {
    includes: "sys/socket.h netinet/in.h net/if.h asm/termios.h asm/sockios.h linux/sockios.h linux/if_arp.h \
        linux/route.h linux/ipv6_route.h linux/ethtool.h linux/mii.h linux/wireless.h linux/if_tun.h \
        linux/net_tstamp.h linux/vm_sockets.h linux/sctp.h linux/dccp.h linux/tipc.h linux/serial.h linux/vt.h \
        linux/kd.h linux/fs.h linux/fiemap.h linux/fsmap.h linux/fsverity.h linux/btrfs.h linux/msdos_fs.h \
        linux/nsfs.h linux/rtc.h linux/random.h linux/watchdog.h linux/blkpg.h linux/blkzoned.h linux/hdreg.h \
        linux/loop.h linux/fd.h linux/cdrom.h linux/sed-opal.h linux/keyctl.h",
    additions: include_str!("requests.h"),
    constants: &[
        // Queries, by what they fill. Many numbers state no size, or a wrong one.
        ("BYTE_QUERIES", "KDGETLED KDGKBTYPE KDGKBLED"),
        ("SHORT_QUERIES", "BLKSECTGET BLKROTATIONAL VT_GETHIFONTMASK"),
        (
            "INT_QUERIES",
            "TIOCGPGRP TIOCGSID TIOCGPTN TIOCGPTLCK TIOCGPKT TIOCGETD TIOCGDEV TIOCGEXCL TIOCMGET TIOCGSOFTCAR \
            TIOCSERGETLSR VT_OPENQRY KDGETMODE KDGKBMODE KDGKBMETA FS_IOC_GETFLAGS FS_IOC_GETVERSION FIGETBSZ \
            EXT4_IOC_GETVERSION BLKSSZGET BLKPBSZGET BLKBSZGET BLKROGET BLKIOMIN BLKIOOPT BLKALIGNOFF \
            BLKDISCARDZEROES SG_GET_VERSION_NUM SIOCGPGRP FIOGETOWN NS_GET_OWNER_UID IOCTL_VM_SOCKETS_GET_LOCAL_CID",
        ),
        ("LONG_QUERIES", "BLKGETSIZE BLKRAGET BLKFRAGET CDROM_LAST_WRITTEN RTC_IRQP_READ RTC_EPOCH_READ"),
        (
            "SIZED_QUERIES",
            "FS_IOC_FSGETXATTR FS_IOC_GETFSUUID FS_IOC_GETFSSYSFSPATH FS_IOC_GET_ENCRYPTION_POLICY \
            FS_IOC_GET_ENCRYPTION_NONCE EXT4_IOC_GETSTATE XFS_IOC_DIOINFO XFS_IOC_FSGETXATTRA XFS_IOC_FSGEOMETRY* \
            XFS_IOC_FSCOUNTS XFS_IOC_GET_RESBLKS BTRFS_IOC_GET_FEATURES BTRFS_IOC_GET_SUPPORTED_FEATURES \
            BTRFS_IOC_SUBVOL_GETFLAGS BTRFS_IOC_GET_SUBVOL_INFO BTRFS_IOC_QUOTA_RESCAN_STATUS FAT_IOCTL_GET_* \
            BLKGETDISKSEQ BLKGETZONESZ BLKGETNRZONES IOC_OPAL_GET_STATUS FDGETPRM FDGETDRVPRM FDGETDRVSTAT \
            FDGETFDCSTAT NS_GET_MNTNS_ID NS_GET_ID NS_MNT_GET_INFO EPIOCGPARAMS RTC_RD_TIME RTC_ALM_READ \
            RTC_WKALM_RD RTC_VL_READ RNDGETENTCNT WDIOC_GET* SIOCGSTAMP_NEW SIOCGSTAMPNS_NEW TUNGETFEATURES \
            TUNGETSNDBUF TUNGETVNET*",
        ),
        ("BARE_QUERIES", "NS_GET_NSTYPE CDROM_GET_CAPABILITY NVME_IOCTL_ID"),
        ("PID_QUERIES", "NS_GET_PID_* NS_GET_TGID_*"),
        ("PROCESS_QUERIES", "PIDFD_GET_INFO_*"),
        ("PROCESS_NAMESPACES", "PIDFD_GET_* !PIDFD_GET_INFO_*"),
        (
            "WIRELESS_QUERIES",
            "SIOCGIWNAME SIOCGIWFREQ SIOCGIWMODE SIOCGIWSENS SIOCGIWAP SIOCGIWRATE SIOCGIWRTS SIOCGIWFRAG SIOCGIWTXPOW",
        ),
        // Commands, by what they read.
        (
            "BARE_COMMANDS",
            "TIOCNOTTY TIOCEXCL TIOCNXCL TIOCSBRK TIOCCBRK TIOCCONS TIOCVHANGUP VT_LOCKSWITCH VT_UNLOCKSWITCH \
            LOOP_CLR_FD LOOP_SET_CAPACITY LOOP_CTL_GET_FREE RTC_AIE_* RTC_UIE_* RTC_PIE_* RTC_VL_CLR RNDZAPENTCNT \
            RNDCLEARPOOL RNDRESEEDCRNG WDIOC_KEEPALIVE TUNDETACHFILTER",
        ),
        (
            "SLOW_COMMANDS",
            "FIFREEZE FITHAW EXT4_IOC_MIGRATE EXT4_IOC_ALLOC_DA_BLKS EXT4_IOC_PRECACHE_EXTENTS \
            EXT4_IOC_CLEAR_ES_CACHE BTRFS_IOC_SYNC BTRFS_IOC_DEFRAG BTRFS_IOC_SCRUB_CANCEL \
            BTRFS_IOC_QUOTA_RESCAN_WAIT BLKRRPART BLKFLSBUF FDFLUSH FDEJECT CDROMEJECT CDROMCLOSETRAY \
            CDROM_DISC_STATUS",
        ),
        (
            "VALUE_COMMANDS",
            "KDSETMODE KDSKBMODE KDSKBMETA KDSKBLED KDSETLED KIOCSOUND KDMKTONE VT_ACTIVATE VT_RELDISP \
            VT_DISALLOCATE BLKRASET BLKFRASET LOOP_SET_DIRECT_IO LOOP_SET_BLOCK_SIZE LOOP_CTL_ADD LOOP_CTL_REMOVE \
            CDROM_DRIVE_STATUS CDROM_MEDIA_CHANGED CDROM_LOCKDOOR CDROM_SET_OPTIONS CDROM_CLEAR_OPTIONS RTC_IRQP_SET \
            RTC_EPOCH_SET INOTIFY_IOC_SETNEXTWD TUNSETNOCSUM TUNSETDEBUG TUNSETPERSIST TUNSETOWNER TUNSETGROUP \
            TUNSETLINK TUNSETOFFLOAD",
        ),
        (
            "INT_COMMANDS",
            "TIOCSPGRP TIOCSPTLCK TIOCPKT TIOCSETD TIOCMSET TIOCMBIS TIOCMBIC TIOCSSOFTCAR FS_IOC_SETFLAGS \
            FS_IOC_SETVERSION EXT4_IOC_SETVERSION EXT4_IOC_GROUP_EXTEND BLKROSET BLKBSZSET SIOCSPGRP FIOSETOWN",
        ),
        (
            "SIZED_COMMANDS",
            "FS_IOC_SHUTDOWN EXT4_IOC_RESIZE_FS EXT4_IOC_CHECKPOINT BTRFS_IOC_SUBVOL_SETFLAGS BTRFS_IOC_WAIT_SYNC \
            BTRFS_IOC_DEFAULT_SUBVOL BTRFS_IOC_DEFRAG_RANGE BTRFS_IOC_SET_FEATURES FAT_IOCTL_SET_ATTRIBUTES \
            BLKRESETZONE BLKOPENZONE BLKCLOSEZONE BLKFINISHZONE EPIOCSPARAMS TFD_IOC_SET_TICKS RNDADDTOENTCNT \
            WDIOC_SETOPTIONS TUNSETSNDBUF TUNSETVNET* TUNSETIFINDEX TUNSETCARRIER",
        ),
        (
            "ETHTOOL_VALUE_QUERIES",
            "ETHTOOL_GLINK ETHTOOL_GMSGLVL ETHTOOL_GRXCSUM ETHTOOL_GTXCSUM ETHTOOL_GSG ETHTOOL_GTSO ETHTOOL_GUFO \
            ETHTOOL_GGSO ETHTOOL_GGRO ETHTOOL_GFLAGS ETHTOOL_GPFLAGS",
        ),
        (
            "ETHTOOL_VALUE_COMMANDS",
            "ETHTOOL_SMSGLVL ETHTOOL_SRXCSUM ETHTOOL_STXCSUM ETHTOOL_SSG ETHTOOL_STSO ETHTOOL_SUFO ETHTOOL_SGSO \
            ETHTOOL_SGRO ETHTOOL_SFLAGS ETHTOOL_SPFLAGS ETHTOOL_PHYS_ID",
        ),
        ("ARP_FLAGS", "ATF_*"),
        ("HANDLE_FLAGS", "AT_HANDLE_MNT_ID_UNIQUE"),
        ("", "ETHTOOL_G* ETHTOOL_S* ETHTOOL_PHY_G* ETHTOOL_PHY_STUNABLE ETHTOOL_NWAY_RST ETHTOOL_RESET ETHTOOL_TEST"),
        ("", "SIOCETHTOOL SIOCGSKNS SIOCGSTAMP_OLD SIOCGSTAMPNS_OLD SIOCGARP SIOCSARP SIOCDARP SIOCADDRT SIOCDELRT"),
        ("", "SIOCDIFADDR SIOCADDMULTI SIOCDELMULTI SIOCGMII* SIOCSMIIREG SIOCBR* SIOCBOND* SIOCGHWTSTAMP"),
        ("", "SIOCSHWTSTAMP TUNSETIFF TUNGETIFF TUNSETQUEUE TUNSETTXFILTER TUNGETDEVNETNS"),
        ("", "ARPHRD_ETHER ARPHRD_LOOPBACK TCGETA TCSETA* VT_GETMODE VT_SETMODE VT_GETSTATE VT_WAITACTIVE VT_RESIZE"),
        ("", "GIO_CMAP PIO_CMAP GIO_SCRNMAP PIO_SCRNMAP GIO_UNISCRNMAP PIO_UNISCRNMAP KDGKBENT KDSKBENT KDGKBSENT"),
        ("", "KDSKBSENT KDGKBDIACR KDGKBDIACRUC KDGETKEYCODE KDSETKEYCODE FITRIM FIDEDUPERANGE FS_IOC_* EXT4_IOC_*"),
        ("", "XFS_IOC_AG_GEOMETRY BTRFS_IOC_FS_INFO BTRFS_IOC_DEV_INFO BTRFS_IOC_INO_LOOKUP BTRFS_IOC_SPACE_INFO"),
        ("", "BTRFS_IOC_TREE_SEARCH* BTRFS_IOC_GET_DEV_STATS BTRFS_IOC_START_SYNC BTRFS_IOC_SUBVOL_CREATE*"),
        ("", "BTRFS_IOC_SNAP_CREATE* BTRFS_IOC_SNAP_DESTROY BTRFS_IOC_RESIZE FSCRYPT_POLICY_V2 NS_GET_* NS_MNT_*"),
        ("", "BLKDISCARD BLKSECDISCARD BLKZEROOUT BLKREPORTZONE BLKPG BLKPG_DEL_PARTITION HDIO_GETGEO"),
        ("", "HDIO_GET_IDENTITY LOOP_SET_FD LOOP_CHANGE_FD LOOP_GET_STATUS* LOOP_SET_STATUS64 LOOP_CONFIGURE"),
        ("", "CDROMMULTISESSION RTC_SET_TIME RTC_ALM_SET RTC_WKALM_SET RTC_PARAM_GET RNDADDENTROPY WDIOC_SET*"),
        ("", "KEYCTL_* !KEYCTL_CAPS* !KEYCTL_SUPPORTS_* !KEYCTL_PKEY_* SIZEOF_*"),
        // As the getters of `spec::LIBC`.
        (
            "SCTP_GETTERS",
            "SCTP_NODELAY SCTP_INITMSG SCTP_AUTOCLOSE SCTP_ADAPTATION_LAYER SCTP_DISABLE_FRAGMENTS SCTP_EVENTS \
            SCTP_I_WANT_MAPPED_V4_ADDR SCTP_FRAGMENT_INTERLEAVE SCTP_PARTIAL_DELIVERY_POINT SCTP_HMAC_IDENT \
            SCTP_GET_ASSOC_NUMBER SCTP_GET_ASSOC_ID_LIST SCTP_AUTO_ASCONF SCTP_RECVRCVINFO SCTP_RECVNXTINFO \
            SCTP_REUSE_PORT",
        ),
        // These read only the id of an association, which comes first.
        (
            "ASSOCIATION_GETTERS",
            "SCTP_GET_PEER_ADDRS SCTP_GET_LOCAL_ADDRS SCTP_RTOINFO SCTP_ASSOCINFO SCTP_STATUS SCTP_PRIMARY_ADDR \
            SCTP_CONTEXT SCTP_AUTH_ACTIVE_KEY SCTP_PEER_AUTH_CHUNKS SCTP_LOCAL_AUTH_CHUNKS SCTP_PR_SUPPORTED \
            SCTP_DEFAULT_PRINFO SCTP_RECONFIG_SUPPORTED SCTP_ENABLE_STREAM_RESET SCTP_STREAM_SCHEDULER \
            SCTP_INTERLEAVING_SUPPORTED SCTP_ASCONF_SUPPORTED SCTP_AUTH_SUPPORTED SCTP_ECN_SUPPORTED",
        ),
        ("DCCP_GETTERS", "DCCP_SOCKOPT_* !DCCP_SOCKOPT_CHANGE_*"),
        ("UDPLITE_GETTERS", "UDPLITE_*"),
        ("CAN_GETTERS", "CAN_RAW_*"),
        ("VSOCK_GETTERS", "SO_VM_SOCKETS_BUFFER_* SO_VM_SOCKETS_CONNECT_TIMEOUT_*"),
        (
            "TIPC_GETTERS",
            "TIPC_IMPORTANCE TIPC_SRC_DROPPABLE TIPC_DEST_DROPPABLE TIPC_CONN_TIMEOUT TIPC_NODE_RECVQ_DEPTH \
            TIPC_SOCK_RECVQ_* TIPC_GROUP_JOIN",
        ),
        ("", "SOL_UDPLITE SOL_DCCP SOL_CAN_RAW SOL_TIPC AF_VSOCK"),
    ],
    structs: &[
        ("NO_FIELDS", "struct nothing", ""),
        ("TERMIO", "struct termio", "c_iflag c_oflag c_cflag c_lflag c_line #c_cc"),
        (
            "SERIAL_PORT",
            "struct serial_struct",
            "type line port irq flags xmit_fifo_size custom_divisor baud_base close_delay #io_type hub6 closing_wait \
            closing_wait2 iomem_base iomem_reg_shift port_high iomap_base",
        ),
        ("CONSOLE_MODE", "struct vt_mode", "#mode #waitv relsig acqsig"),
        ("CONSOLE_STATE", "struct vt_stat", "v_active v_state"),
        ("ACCENTS", "struct accents", ""),
        ("ACCENT_COUNT", "struct accents", "count"),
        ("KEY_NUMBER", "struct key_number", "number"),
        ("FUNCTION_KEY", "struct kbsentry", "kb_func $kb_string"),
        ("FILE_ATTRIBUTES", "struct fsxattr", "fsx_xflags fsx_extsize fsx_projid fsx_cowextsize"),
        ("LABEL", "struct label", "$name"),
        ("EXTENT_MAP", "struct fiemap", "fm_start fm_length fm_flags fm_extent_count"),
        ("EXTENTS_MAPPED", "struct fiemap", "fm_mapped_extents"),
        ("SPACE_MAP", "struct fsmap_head", "fmh_iflags fmh_count #fmh_reserved #fmh_keys"),
        ("SPACE_MAPPED", "struct fsmap_head", "fmh_entries"),
        ("DEDUPE_SOURCE", "struct file_dedupe_range", "src_offset src_length dest_count reserved1 reserved2"),
        ("DEDUPE_TARGET", "struct file_dedupe_range_info", "dest_fd dest_offset reserved"),
        ("VERITY_DIGEST", "struct fsverity_digest", "digest_size"),
        ("VERITY_METADATA", "struct fsverity_read_metadata_arg", "metadata_type offset length *buf_ptr __reserved"),
        (
            "VERITY_SETTINGS",
            "struct fsverity_enable_arg",
            "version hash_algorithm block_size salt_size *salt_ptr sig_size __reserved1 *sig_ptr #__reserved2",
        ),
        (
            "POLICY_V1",
            "struct fscrypt_policy_v1",
            "version contents_encryption_mode filenames_encryption_mode flags #master_key_descriptor",
        ),
        (
            "POLICY_V2",
            "struct fscrypt_policy_v2",
            "version contents_encryption_mode filenames_encryption_mode flags #__reserved #master_key_identifier",
        ),
        ("POLICY_SIZE", "struct policy_size", "size"),
        ("KEY_STATUS", "struct fscrypt_get_key_status_arg", "#key_spec #__reserved"),
        ("KEY_ADDITION", "struct fscrypt_add_key_arg", "#key_spec raw_size key_id #__reserved"),
        ("KEY_REMOVAL", "struct fscrypt_remove_key_arg", "#key_spec #__reserved"),
        ("EXT4_UUID", "struct fsuuid", "fsu_len fsu_flags"),
        ("EXT4_MOVE", "struct move_extent", "donor_fd orig_start donor_start len"),
        ("XFS_GROUP", "struct xfs_ag_geometry", "ag_number ag_flags #ag_reserved"),
        ("BTRFS_INFO", "struct btrfs_ioctl_fs_info_args", "flags"),
        ("BTRFS_DEVICE", "struct btrfs_ioctl_dev_info_args", "devid #uuid"),
        ("BTRFS_ERRORS", "struct btrfs_ioctl_get_dev_stats", "devid nr_items flags"),
        ("BTRFS_INODE", "struct btrfs_ioctl_ino_lookup_args", "treeid objectid"),
        ("BTRFS_SPACES", "struct btrfs_ioctl_space_args", "space_slots"),
        ("BTRFS_SPACES_FOUND", "struct btrfs_ioctl_space_args", "total_spaces"),
        (
            "BTRFS_SEARCH",
            "struct btrfs_ioctl_search_args",
            "key.tree_id key.min_objectid key.max_objectid key.min_offset key.max_offset key.min_transid \
            key.max_transid key.min_type key.max_type key.nr_items",
        ),
        (
            "BTRFS_LONG_SEARCH",
            "struct btrfs_ioctl_search_args_v2",
            "key.tree_id key.min_objectid key.max_objectid key.min_offset key.max_offset key.min_transid \
            key.max_transid key.min_type key.max_type key.nr_items buf_size",
        ),
        ("BTRFS_NAME", "struct btrfs_ioctl_vol_args", "$name"),
        ("BTRFS_SNAPSHOT", "struct btrfs_ioctl_vol_args", "fd $name"),
        ("BTRFS_NAME_V2", "struct btrfs_ioctl_vol_args_v2", "flags $name"),
        ("BTRFS_SNAPSHOT_V2", "struct btrfs_ioctl_vol_args_v2", "fd flags $name"),
        ("FILE_HANDLE_ROOM", "struct handle_head", "handle_bytes"),
        ("FILE_HANDLE", "struct handle_head", "handle_bytes handle_type"),
        ("XATTR_VALUE", "struct xattr_args", "*value size flags"),
        ("DISK_GEOMETRY", "struct hd_geometry", "heads sectors cylinders start"),
        ("ZONE_REPORT", "struct blk_zone_report", "sector nr_zones"),
        ("PARTITION_CHANGE", "struct blkpg_ioctl_arg", "op *data"),
        ("PARTITION", "struct blkpg_partition", "start length pno"),
        ("PARTITION_NUMBER", "struct blkpg_partition", "pno"),
        (
            "OLD_LOOP_STATUS",
            "struct loop_info",
            "lo_number lo_device lo_inode lo_rdevice lo_offset lo_encrypt_type lo_encrypt_key_size lo_flags #lo_name",
        ),
        (
            "LOOP_STATUS",
            "struct loop_info64",
            "lo_offset lo_sizelimit lo_encrypt_type lo_encrypt_key_size lo_flags $lo_file_name",
        ),
        (
            "LOOP_SETTINGS",
            "struct loop_config",
            "fd block_size info.lo_offset info.lo_sizelimit info.lo_encrypt_type info.lo_encrypt_key_size \
            info.lo_flags $info.lo_file_name",
        ),
        ("CD_SESSION", "struct cdrom_multisession", "addr_format"),
        ("RTC_DATE", "struct rtc_time", "tm_sec tm_min tm_hour tm_mday tm_mon tm_year"),
        ("RTC_TIME_OF_DAY", "struct rtc_time", "tm_sec tm_min tm_hour"),
        (
            "RTC_ALARM",
            "struct rtc_wkalrm",
            "enabled time.tm_sec time.tm_min time.tm_hour time.tm_mday time.tm_mon time.tm_year",
        ),
        ("RTC_PARAMETER", "struct rtc_param", "param index"),
        ("ENTROPY", "struct rand_pool_info", "entropy_count buf_size"),
        ("IFREQ_DATA", "struct ifreq", "$ifr_ifrn.ifrn_name *ifr_ifru.ifru_data"),
        ("IFREQ_TWO_NAMES", "struct ifreq", "$ifr_ifrn.ifrn_name $ifr_ifru.ifru_newname"),
        ("IFREQ_HOST", "struct named_host", "$name host.sin_family #host.sin_addr"),
        ("IFREQ_ETHERNET", "struct named_ethernet", "$name sa_family #address"),
        (
            "IFREQ_HARDWARE",
            "struct ifreq",
            "$ifr_ifrn.ifrn_name ifr_ifru.ifru_hwaddr.sa_family #ifr_ifru.ifru_hwaddr.sa_data",
        ),
        (
            "IFREQ_NEW_MAP",
            "struct ifreq",
            "$ifr_ifrn.ifrn_name ifr_ifru.ifru_map.mem_start ifr_ifru.ifru_map.mem_end ifr_ifru.ifru_map.base_addr \
            ifr_ifru.ifru_map.irq ifr_ifru.ifru_map.dma ifr_ifru.ifru_map.port",
        ),
        ("WIRELESS_NAME", "struct iwreq", "$ifr_ifrn.ifrn_name"),
        ("TUN_INTERFACE", "struct named_flags", "$name flags"),
        ("TUN_QUEUE", "struct ifreq", "ifr_ifru.ifru_flags"),
        ("TUN_FILTER", "struct tun_filter", "flags count"),
        ("MII_NAME", "struct named_register", "$name"),
        ("MII_REGISTER", "struct named_register", "$name mii.phy_id mii.reg_num"),
        ("MII_VALUE", "struct named_register", "$name mii.phy_id mii.reg_num mii.val_in"),
        ("ARP_HOST", "struct inet_arpreq", "host.sin_family #host.sin_addr arp_flags $device"),
        ("ARP_ETHERNET", "struct inet_arpreq", "host.sin_family #host.sin_addr sa_family #address arp_flags $device"),
        (
            "ARP_ENTRY",
            "struct inet_arpreq",
            "host.sin_family #host.sin_addr sa_family #address #longer_address arp_flags #mask.sin_addr $device",
        ),
        (
            "ROUTE",
            "struct inet_rtentry",
            "to.sin_family #to.sin_addr gateway.sin_family #gateway.sin_addr mask.sin_family #mask.sin_addr flags \
            metric *device mtu window irtt",
        ),
        (
            "ROUTE6",
            "struct in6_rtmsg",
            "#rtmsg_dst #rtmsg_src #rtmsg_gateway rtmsg_type rtmsg_dst_len rtmsg_src_len rtmsg_metric rtmsg_info \
            rtmsg_flags rtmsg_ifindex",
        ),
        ("NIC_COMMAND", "struct ethtool_command", "cmd"),
        ("NIC_VALUE", "struct ethtool_value", "cmd"),
        ("NIC_NEW_VALUE", "struct ethtool_value", "cmd data"),
        ("NIC_SETTINGS", "struct ethtool_cmd", "cmd"),
        (
            "NIC_NEW_SETTINGS",
            "struct ethtool_cmd",
            "cmd supported advertising speed duplex port phy_address autoneg mdio_support maxtxpkt maxrxpkt speed_hi \
            eth_tp_mdix eth_tp_mdix_ctrl lp_advertising",
        ),
        ("NIC_LINK", "struct ethtool_link_settings", "cmd link_mode_masks_nwords"),
        (
            "NIC_NEW_LINK",
            "struct ethtool_link_settings",
            "cmd speed duplex port phy_address autoneg mdio_support eth_tp_mdix eth_tp_mdix_ctrl \
            link_mode_masks_nwords transceiver master_slave_cfg master_slave_state rate_matching",
        ),
        ("NIC_DRIVER", "struct ethtool_drvinfo", "cmd"),
        ("NIC_DRIVER_COUNTS", "struct ethtool_drvinfo", "testinfo_len n_stats n_priv_flags"),
        ("NIC_WAKING", "struct ethtool_wolinfo", "cmd"),
        ("NIC_NEW_WAKING", "struct ethtool_wolinfo", "cmd wolopts #sopass"),
        ("NIC_COALESCING", "struct ethtool_coalesce", "cmd"),
        ("NIC_RINGS", "struct ethtool_ringparam", "cmd"),
        ("NIC_NEW_RINGS", "struct ethtool_ringparam", "cmd rx_pending rx_mini_pending rx_jumbo_pending tx_pending"),
        ("NIC_CHANNELS", "struct ethtool_channels", "cmd"),
        ("NIC_NEW_CHANNELS", "struct ethtool_channels", "cmd rx_count tx_count other_count combined_count"),
        ("NIC_PAUSING", "struct ethtool_pauseparam", "cmd"),
        ("NIC_TIME_STAMPS", "struct ethtool_ts_info", "cmd"),
        ("NIC_MODULE", "struct ethtool_modinfo", "cmd"),
        ("NIC_ENERGY", "struct ethtool_eee", "cmd"),
        ("NIC_NEW_ENERGY", "struct ethtool_eee", "cmd advertised eee_enabled tx_lpi_enabled tx_lpi_timer"),
        ("NIC_CORRECTION", "struct ethtool_fecparam", "cmd"),
        ("NIC_NEW_CORRECTION", "struct ethtool_fecparam", "cmd fec"),
        ("NIC_DUMP", "struct ethtool_dump", "cmd"),
        ("NIC_REGISTERS", "struct ethtool_regs", "cmd len"),
        ("NIC_EEPROM", "struct ethtool_eeprom", "cmd offset len"),
        ("NIC_ADDRESS", "struct ethtool_perm_addr", "cmd size"),
        ("NIC_STRING_SETS", "struct ethtool_sset_info", "cmd sset_mask"),
        ("NIC_STRINGS", "struct ethtool_gstrings", "cmd string_set len"),
        ("NIC_STATISTICS", "struct ethtool_stats", "cmd n_stats"),
        ("NIC_TEST", "struct ethtool_test", "cmd flags len"),
        ("NIC_FEATURES", "struct ethtool_gfeatures", "cmd size"),
        ("NIC_TUNABLE", "struct ethtool_tunable", "cmd id type_id len"),
        ("NIC_RING_COUNT", "struct ethtool_flow", "cmd"),
        ("NIC_FLOW", "struct ethtool_flow", "cmd flow_type"),
        ("NIC_NEW_FLOW", "struct ethtool_flow", "cmd flow_type data"),
        ("NIC_INDIRECTION", "struct ethtool_rxfh_indir", "cmd size"),
        ("NIC_HASHING", "struct ethtool_rxfh", "cmd rss_context indir_size key_size #rsvd8 rsvd32"),
    ],
};
