//! The kernel's keyrings.

super::calls! {
    add_key(kind: Text(32), description: Path, payload: In(bytes(Given(length))), length: Size, keyring: Int) => Critical;
    request_key(kind: Text(32), description: Path, callout: Path, keyring: Int) => Critical, blocks;
    keyctl(operation: Is(&[KEYCTL_DESCRIBE, KEYCTL_READ, KEYCTL_GET_SECURITY]), key: Int, buf: Out(bytes(Returned(size))), size: Size) => Input;
    keyctl(operation: Is(&[KEYCTL_CAPABILITIES]), buf: Out(bytes(Given(size))), size: Size) => Input;
    keyctl(operation: Is(&[KEYCTL_JOIN_SESSION_KEYRING]), name: Path) => Critical;
    keyctl(operation: Is(&[KEYCTL_REVOKE, KEYCTL_CLEAR, KEYCTL_INVALIDATE, KEYCTL_SET_REQKEY_KEYRING, KEYCTL_ASSUME_AUTHORITY]), key: Int) => Critical;
    keyctl(operation: Is(&[KEYCTL_GET_KEYRING_ID, KEYCTL_SETPERM, KEYCTL_LINK, KEYCTL_UNLINK, KEYCTL_SET_TIMEOUT, KEYCTL_GET_PERSISTENT]), key: Int, value: Int) => Critical;
    keyctl(operation: Is(&[KEYCTL_CHOWN, KEYCTL_NEGATE]), key: Int, first: Int, second: Int) => Critical;
    keyctl(operation: Is(&[KEYCTL_MOVE, KEYCTL_REJECT]), key: Int, first: Int, second: Int, third: Int) => Critical;
    keyctl(operation: Is(&[KEYCTL_UPDATE]), key: Int, payload: In(bytes(Given(length))), length: Size) => Critical;
    keyctl(operation: Is(&[KEYCTL_INSTANTIATE]), key: Int, payload: In(bytes(Given(length))), length: Size, keyring: Int) => Critical;
    keyctl(operation: Is(&[KEYCTL_SEARCH]), keyring: Int, kind: Text(32), description: Path, target: Int) => Critical;
    keyctl(operation: Is(&[KEYCTL_RESTRICT_KEYRING]), keyring: Int, kind: Text(32), restriction: Path) => Critical;
    keyctl(operation: Int) => Refused, with(EOPNOTSUPP, "mvx does not know this operation");
}
