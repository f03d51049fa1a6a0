//! The calls with which a program confines itself.

super::calls! {
    seccomp(operation: Is(&[SECCOMP_SET_MODE_FILTER]), flags: Bits, filter: InThrough(FILTER_PROGRAM, 8)) => Critical, gated, by(Seccomp);
    seccomp(operation: Is(&[SECCOMP_SET_MODE_STRICT]), flags: Bits, unused: Null) => Critical, gated, by(Seccomp);
    seccomp(operation: Is(&[SECCOMP_SET_MODE_STRICT])) => Refused, with(EINVAL, "this mode takes no argument");
    seccomp(operation: Is(&[SECCOMP_GET_ACTION_AVAIL]), flags: Bits, action: In(INT)) => Input;
    seccomp(operation: Is(&[SECCOMP_GET_NOTIF_SIZES]), flags: Bits, sizes: Out(plain(6))) => Input;
    seccomp(operation: Uint) => Refused, with(EINVAL, "mvx does not know this operation");

    landlock_create_ruleset(attr: Null, size: Size, flags: Bits) => Input;
    landlock_create_ruleset(attr: In(bytes(Given(size))), size: Size, flags: Bits) => Input, opens, by(Landlock);
    landlock_add_rule(ruleset: Fd, kind: Is(&[LANDLOCK_RULE_PATH_BENEATH]), attr: In(plain(12)), flags: Bits) => Critical, by(Landlock);
    landlock_add_rule(ruleset: Fd, kind: Is(&[LANDLOCK_RULE_NET_PORT]), attr: In(plain(16)), flags: Bits) => Critical, by(Landlock);
    landlock_add_rule(ruleset: Fd, kind: Uint) => Refused, with(EINVAL, "mvx does not know this kind of rule");
    landlock_restrict_self(ruleset: Fd, flags: Bits) => Critical, by(Landlock);
}
