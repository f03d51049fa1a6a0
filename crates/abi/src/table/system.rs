//! The host: what it is, its randomness, and its administration.

super::calls! {
    getrandom(buf: Out(bytes(Returned(count))), count: Size, flags: Bits) => Input;
    uname(buf: Out(plain(390))) => Input;
    sysinfo(info: Out(one(SYSINFO))) => Input;
    sethostname(name: In(bytes(Given(length))), length: Int) => Critical;
    setdomainname(name: In(bytes(Given(length))), length: Int) => Critical;
    syslog(action: Is(LOG_READS.constants), buf: Out(bytes(Returned(length))), length: Int) => Critical, blocks;
    syslog(action: Int, buf: Any, length: Int) => Critical;
    vhangup() => Critical;
    reboot(magic: Bits, magic2: Bits, command: Is(&[LINUX_REBOOT_CMD_RESTART2]), argument: Text(255)) => Critical;
    reboot(magic: Bits, magic2: Bits, command: Bits) => Critical;
    lsm_list_modules(ids: Out(bytes(Pointed(size))), size: InOut(INT), flags: Bits) => Input;
    // With `LSM_FLAG_SINGLE` the context starts with the id of the module to ask.
    lsm_get_self_attr(attribute: Uint, context: Update(INT64, bytes(Pointed(size))), size: InOut(INT), flags: Is(&[LSM_FLAG_SINGLE])) => Input;
    lsm_get_self_attr(attribute: Uint, context: Out(bytes(Pointed(size))), size: InOut(INT), flags: Is(&[LSM_FLAG_NONE])) => Input;
    lsm_get_self_attr(attribute: Uint, context: Any, size: Any, flags: Bits) => Refused, with(EINVAL, "mvx does not know these flags");
}
