//! The host: what it is, its randomness, and its administration.

super::calls! {
    getrandom(buf: Out(bytes(Returned(count))), count: Size, flags: Bits) => Input;
    uname(buf: Out(plain(390))) => Input;
    sysinfo(info: Out(one(SYSINFO))) => Input;
    sethostname(name: In(bytes(Given(length))), length: Int) => Critical;
    setdomainname(name: In(bytes(Given(length))), length: Int) => Critical;
    syslog(action: Int, buf: Out(bytes(Returned(length))), length: Int) => Critical, blocks;
    vhangup() => Critical;
    reboot(magic: Bits, magic2: Bits, command: Bits) => Critical;
    add_key(kind: Text(32), description: Path, payload: In(bytes(Given(length))), length: Size, keyring: Int) => Critical;
    request_key(kind: Text(32), description: Path, callout: Path, keyring: Int) => Critical, blocks;
    lsm_list_modules(ids: Out(bytes(Pointed(size))), size: InOut(INT), flags: Bits) => Input;
    lsm_get_self_attr(attribute: Uint, context: Out(bytes(Pointed(size))), size: InOut(INT), flags: Bits) => Input;
}
