//! `ioctl` on files and file systems, and on the descriptors of namespaces and processes.

super::calls! {
    ioctl(fd: Fd, request: Is(&[FICLONE]), source: Fd) => Critical;
    ioctl(fd: Fd, request: Is(&[FICLONERANGE]), range: In(one(CLONE_RANGE))) => Critical;
    ioctl(fd: Fd, request: Is(&[FIDEDUPERANGE]), range: InPlace(&answered(DEDUPE_SOURCE).updating("dest_count", DEDUPE_TARGET))) => Critical, blocks;
    ioctl(fd: Fd, request: Is(&[FIBMAP]), block: InOut(INT)) => Input;
    // A flag has these write the file back first.
    ioctl(fd: Fd, request: Is(&[FS_IOC_FIEMAP, EXT4_IOC_GET_ES_CACHE]), map: InPlace(&answered(EXTENT_MAP).filling_as("fm_extent_count", 56, EXTENTS_MAPPED).also_with(EBADR))) => Critical;
    ioctl(fd: Fd, request: Is(&[FS_IOC_GETFSMAP]), map: InPlace(&answered(SPACE_MAP).filling_as("fmh_count", 64, SPACE_MAPPED))) => Input;
    ioctl(fd: Fd, request: Is(&[FS_IOC_FSSETXATTR]), attributes: In(one(FILE_ATTRIBUTES))) => Critical;
    ioctl(fd: Fd, request: Is(&[FS_IOC_GETFSLABEL]), label: InPlace(&answered(NO_FIELDS).with_list(Length::Bytes(256), Length::Overwritten))) => Input;
    ioctl(fd: Fd, request: Is(&[FS_IOC_SETFSLABEL]), label: InPlace(&given(LABEL))) => Critical;
    ioctl(fd: Fd, request: Is(&[FITRIM]), range: InOut(plain(24))) => Critical, blocks;

    ioctl(fd: Fd, request: Is(&[FS_IOC_MEASURE_VERITY]), digest: InPlace(&answered(VERITY_DIGEST).filling("digest_size", 1))) => Input;
    ioctl(fd: Fd, request: Is(&[FS_IOC_READ_VERITY_METADATA]), part: In(one(VERITY_METADATA)), buf_ptr: Out(bytes(Returned(length))), length: Offset) => Input, by(Unpack);
    ioctl(fd: Fd, request: Is(&[FS_IOC_ENABLE_VERITY]), settings: In(one(VERITY_SETTINGS)), salt_ptr: In(bytes(Given(salt_size))), salt_size: Uint, sig_size: Null) => Critical, blocks, by(Unpack);
    ioctl(fd: Fd, request: Is(&[FS_IOC_ENABLE_VERITY]), settings: In(one(VERITY_SETTINGS)), salt_ptr: Any, salt_size: Uint, sig_size: Uint) => Refused, with(EINVAL, "mvx cannot compare its signature"), by(Unpack);
    ioctl(fd: Fd, request: Is(&[FS_IOC_GET_ENCRYPTION_POLICY_EX]), policy: InPlace(&answered(POLICY_SIZE).filling("size", 1))) => Input;
    ioctl(fd: Fd, request: Is(&[FS_IOC_SET_ENCRYPTION_POLICY]), policy: In(one(POLICY_V2)), version: Is(&[FSCRYPT_POLICY_V2])) => Critical, by(Unpack);
    ioctl(fd: Fd, request: Is(&[FS_IOC_SET_ENCRYPTION_POLICY]), policy: In(one(POLICY_V1)), version: Int) => Critical, by(Unpack);
    ioctl(fd: Fd, request: Is(&[FS_IOC_GET_ENCRYPTION_KEY_STATUS]), key: InPlace(&answered(KEY_STATUS))) => Input;
    ioctl(fd: Fd, request: Is(&[FS_IOC_ADD_ENCRYPTION_KEY]), key: InPlace(&answered(KEY_ADDITION).reading("raw_size", 1))) => Critical;
    ioctl(fd: Fd, request: Is(&[FS_IOC_REMOVE_ENCRYPTION_KEY, FS_IOC_REMOVE_ENCRYPTION_KEY_ALL_USERS]), key: InPlace(&answered(KEY_REMOVAL))) => Critical;
    // The first makes a salt if there is none.
    ioctl(fd: Fd, request: Is(&[FS_IOC_GET_ENCRYPTION_PWSALT, BTRFS_IOC_START_SYNC]), arg: Out(bytes(Encoded(request)))) => Critical;

    ioctl(fd: Fd, request: Is(&[EXT4_IOC_GETFSUUID]), uuid: InPlace(&answered(EXT4_UUID).filling("fsu_len", 1))) => Input;
    ioctl(fd: Fd, request: Is(&[EXT4_IOC_SETFSUUID]), uuid: InPlace(&given(EXT4_UUID).reading("fsu_len", 1))) => Critical;
    ioctl(fd: Fd, request: Is(&[EXT4_IOC_MOVE_EXT]), extents: InPlace(&answered(EXT4_MOVE))) => Critical, blocks;
    ioctl(fd: Fd, request: Is(&[XFS_IOC_AG_GEOMETRY]), group: InPlace(&answered(XFS_GROUP))) => Input;
    ioctl(fd: Fd, request: Is(&[BTRFS_IOC_FS_INFO]), info: InPlace(&answered(BTRFS_INFO))) => Input;
    ioctl(fd: Fd, request: Is(&[BTRFS_IOC_DEV_INFO]), device: InPlace(&answered(BTRFS_DEVICE))) => Input;
    ioctl(fd: Fd, request: Is(&[BTRFS_IOC_INO_LOOKUP]), inode: InPlace(&answered(BTRFS_INODE))) => Input;
    ioctl(fd: Fd, request: Is(&[BTRFS_IOC_SPACE_INFO]), spaces: InPlace(&answered(BTRFS_SPACES).filling_as("space_slots", 24, BTRFS_SPACES_FOUND))) => Input;
    ioctl(fd: Fd, request: Is(&[BTRFS_IOC_TREE_SEARCH]), search: InPlace(&answered(BTRFS_SEARCH))) => Input;
    ioctl(fd: Fd, request: Is(&[BTRFS_IOC_TREE_SEARCH_V2]), search: InPlace(&answered(BTRFS_LONG_SEARCH).filling("buf_size", 1).also_with(EOVERFLOW))) => Input;
    // A flag resets the counters.
    ioctl(fd: Fd, request: Is(&[BTRFS_IOC_GET_DEV_STATS]), errors: InPlace(&answered(BTRFS_ERRORS))) => Critical;
    ioctl(fd: Fd, request: Is(&[BTRFS_IOC_SUBVOL_CREATE, BTRFS_IOC_SNAP_DESTROY, BTRFS_IOC_RESIZE]), volume: InPlace(&given(BTRFS_NAME))) => Critical, blocks;
    ioctl(fd: Fd, request: Is(&[BTRFS_IOC_SNAP_CREATE]), volume: InPlace(&given(BTRFS_SNAPSHOT))) => Critical, blocks;
    // The pointer to quota groups is left out, so the kernel refuses a request that has some.
    ioctl(fd: Fd, request: Is(&[BTRFS_IOC_SUBVOL_CREATE_V2]), volume: InPlace(&given(BTRFS_NAME_V2))) => Critical, blocks;
    ioctl(fd: Fd, request: Is(&[BTRFS_IOC_SNAP_CREATE_V2]), volume: InPlace(&given(BTRFS_SNAPSHOT_V2))) => Critical, blocks;

    ioctl(fd: Fd, request: Is(&[NS_GET_USERNS, NS_GET_PARENT, SIOCGSKNS, TUNGETDEVNETNS])) => Input, opens;
    ioctl(fd: Fd, request: Is(&[NS_MNT_GET_NEXT, NS_MNT_GET_PREV]), info: Out(bytes(Encoded(request)))) => Input, opens;
    ioctl(fd: Fd, request: Is(PID_QUERIES.constants), pid: Int) => Input;
    ioctl(fd: Fd, request: Is(PROCESS_NAMESPACES.constants), zero: Size) => Input, opens;
    ioctl(fd: Fd, request: Is(PROCESS_QUERIES.constants), info: Update(INT64, bytes(Encoded(request)))) => Input;
}
