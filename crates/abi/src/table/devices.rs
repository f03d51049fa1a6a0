//! `ioctl` on disks, clocks and other devices.

super::calls! {
    ioctl(fd: Fd, request: Is(&[BLKDISCARD, BLKSECDISCARD, BLKZEROOUT]), range: In(plain(16))) => Critical, blocks;
    ioctl(fd: Fd, request: Is(&[BLKREPORTZONE]), report: InPlace(&answered(ZONE_REPORT).filling("nr_zones", 64))) => Input;
    ioctl(fd: Fd, request: Is(&[BLKPG]), change: In(one(PARTITION_CHANGE)), op: Is(&[BLKPG_DEL_PARTITION]), data: In(one(PARTITION_NUMBER))) => Critical, by(Unpack);
    ioctl(fd: Fd, request: Is(&[BLKPG]), change: In(one(PARTITION_CHANGE)), op: Int, data: In(one(PARTITION))) => Critical, by(Unpack);
    ioctl(fd: Fd, request: Is(&[HDIO_GETGEO]), geometry: Out(one(DISK_GEOMETRY))) => Input;
    ioctl(fd: Fd, request: Is(&[HDIO_GET_IDENTITY]), identity: Out(plain(512))) => Input;
    ioctl(fd: Fd, request: Is(&[CDROMMULTISESSION]), session: InPlace(&answered(CD_SESSION))) => Input;

    ioctl(fd: Fd, request: Is(&[LOOP_SET_FD, LOOP_CHANGE_FD]), file: Fd) => Critical;
    ioctl(fd: Fd, request: Is(&[LOOP_CONFIGURE]), settings: InPlace(&given(LOOP_SETTINGS))) => Critical;
    ioctl(fd: Fd, request: Is(&[LOOP_SET_STATUS64]), status: InPlace(&given(LOOP_STATUS))) => Critical;
    ioctl(fd: Fd, request: Is(&[LOOP_GET_STATUS64]), status: Out(plain(LOOP_STATUS.sizes[0] as usize))) => Input;
    ioctl(fd: Fd, request: Is(&[LOOP_GET_STATUS]), status: Out(one(OLD_LOOP_STATUS))) => Input;

    ioctl(fd: Fd, request: Is(&[RTC_SET_TIME]), time: InPlace(&given(RTC_DATE))) => Critical;
    ioctl(fd: Fd, request: Is(&[RTC_ALM_SET]), time: InPlace(&given(RTC_TIME_OF_DAY))) => Critical;
    ioctl(fd: Fd, request: Is(&[RTC_WKALM_SET]), alarm: InPlace(&given(RTC_ALARM))) => Critical;
    ioctl(fd: Fd, request: Is(&[RTC_PARAM_GET]), parameter: InPlace(&answered(RTC_PARAMETER))) => Input;
    ioctl(fd: Fd, request: Is(&[RNDADDENTROPY]), entropy: InPlace(&given(ENTROPY).reading("buf_size", 1))) => Critical;
    ioctl(fd: Fd, request: Is(&[WDIOC_SETTIMEOUT, WDIOC_SETPRETIMEOUT]), seconds: InOut(INT)) => Critical;
}
