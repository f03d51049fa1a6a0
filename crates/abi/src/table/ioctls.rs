//! `ioctl`: the requests for any descriptor, those for terminals, and the sets of requests that share a shape.
//!
//! The sets come from the kernel's headers (`canon-gen/src/requests.rs`). For a request that
//! answers in place, the kernel gets a copy that holds only the compared fields and ends in a fault.

super::calls! {
    ioctl(fd: Fd, request: Is(&[TCGETS, TIOCGLCKTRMIOS]), termios: Out(one(TERMIOS))) => Input;
    ioctl(fd: Fd, request: Is(&[FIONBIO, FIOASYNC]), arg: In(INT)) => Output, by(OpenFileState);
    ioctl(fd: Fd, request: Is(&[FIOCLEX, FIONCLEX])) => Input;
    ioctl(fd: Fd, request: Is(&[FIONREAD, TIOCOUTQ, SIOCOUTQNSD, SIOCATMARK]), arg: Out(INT)) => Input;
    ioctl(fd: Fd, request: Is(&[TCSETS, TCSETSW, TCSETSF]), termios: In(one(TERMIOS))) => Output, blocks;
    ioctl(fd: Fd, request: Is(&[TCGETS2]), termios: Out(one(TERMIOS2))) => Input;
    ioctl(fd: Fd, request: Is(&[TCSETS2, TCSETSW2, TCSETSF2]), termios: In(one(TERMIOS2))) => Output, blocks;
    ioctl(fd: Fd, request: Is(&[TIOCGWINSZ]), size: Out(one(WINDOW_SIZE))) => Input;
    ioctl(fd: Fd, request: Is(&[TIOCSWINSZ]), size: In(one(WINDOW_SIZE))) => Output;
    ioctl(fd: Fd, request: Is(&[TCSBRK, TCSBRKP, TCXONC, TCFLSH]), arg: Size) => Output, blocks;

    ioctl(fd: Fd, request: Is(INT_QUERIES.constants), arg: Out(INT)) => Input;
    ioctl(fd: Fd, request: Is(BYTE_QUERIES.constants), arg: Out(plain(1))) => Input;
    ioctl(fd: Fd, request: Is(SHORT_QUERIES.constants), arg: Out(plain(2))) => Input;
    ioctl(fd: Fd, request: Is(LONG_QUERIES.constants), arg: Out(one(LONG))) => Input;
    ioctl(fd: Fd, request: Is(&[BLKGETSIZE64, FIOQSIZE]), arg: Out(INT64)) => Input;
    ioctl(fd: Fd, request: Is(SIZED_QUERIES.constants), arg: Out(bytes(Encoded(request)))) => Input;
    ioctl(fd: Fd, request: Is(BARE_QUERIES.constants)) => Input;
    ioctl(fd: Fd, request: Is(BARE_COMMANDS.constants)) => Critical;
    ioctl(fd: Fd, request: Is(SLOW_COMMANDS.constants)) => Critical, blocks;
    ioctl(fd: Fd, request: Is(VALUE_COMMANDS.constants), arg: Size) => Critical;
    ioctl(fd: Fd, request: Is(INT_COMMANDS.constants), arg: In(INT)) => Critical;
    ioctl(fd: Fd, request: Is(SIZED_COMMANDS.constants), arg: In(bytes(Encoded(request)))) => Critical;

    ioctl(fd: Fd, request: Is(&[TIOCSIG]), signal: Named(SIGNALS)) => Critical;
    // Programs often leave the argument out, so it is taken as 0 unless it is 1.
    ioctl(fd: Fd, request: Is(&[TIOCSCTTY]), steal: Int) => Critical, by(TakeTerminal);
    ioctl(fd: Fd, request: Is(&[TIOCGPTPEER]), flags: Flags(OPEN_FLAGS)) => Critical, opens;
    ioctl(fd: Fd, request: Is(&[TCGETA]), termio: Out(one(TERMIO))) => Input;
    ioctl(fd: Fd, request: Is(&[TCSETA, TCSETAW, TCSETAF]), termio: In(one(TERMIO))) => Output, blocks;
    ioctl(fd: Fd, request: Is(&[TIOCSLCKTRMIOS]), termios: In(one(TERMIOS))) => Critical;
    ioctl(fd: Fd, request: Is(&[TIOCSTI]), character: In(plain(1))) => Critical;
    ioctl(fd: Fd, request: Is(&[TIOCGSERIAL]), port: Out(one(SERIAL_PORT))) => Input;
    ioctl(fd: Fd, request: Is(&[TIOCSSERIAL]), port: In(one(SERIAL_PORT))) => Critical;
    ioctl(fd: Fd, request: Is(&[TIOCGICOUNT]), counts: Out(plain(80))) => Input;
    ioctl(fd: Fd, request: Is(&[TIOCGRS485]), settings: Out(plain(32))) => Input;
    ioctl(fd: Fd, request: Is(&[TIOCSRS485]), settings: InOut(plain(32))) => Critical;
    ioctl(fd: Fd, request: Is(&[TIOCMIWAIT, VT_WAITACTIVE]), arg: Size) => Input, blocks;

    ioctl(fd: Fd, request: Is(&[VT_GETMODE]), mode: Out(plain(8))) => Input;
    ioctl(fd: Fd, request: Is(&[VT_SETMODE]), mode: In(one(CONSOLE_MODE))) => Critical;
    ioctl(fd: Fd, request: Is(&[VT_GETSTATE]), state: Update(NOTHING, one(CONSOLE_STATE))) => Input;
    ioctl(fd: Fd, request: Is(&[VT_RESIZE, KDSKBENT]), arg: In(plain(4))) => Critical;
    ioctl(fd: Fd, request: Is(&[KDGKBENT]), entry: Update(plain(2), plain(4))) => Input;
    ioctl(fd: Fd, request: Is(&[KDGKBSENT]), entry: InPlace(&answered(KEY_NUMBER).with_list(Length::Bytes(512), Length::Overwritten))) => Input;
    ioctl(fd: Fd, request: Is(&[KDSKBSENT]), entry: InPlace(&given(FUNCTION_KEY))) => Critical;
    ioctl(fd: Fd, request: Is(&[KDGETKEYCODE]), code: Update(INT, plain(8))) => Input;
    ioctl(fd: Fd, request: Is(&[KDSETKEYCODE]), code: In(plain(8))) => Critical;
    ioctl(fd: Fd, request: Is(&[KDGKBDIACR]), accents: InPlace(&answered(ACCENTS).with_list(Length::Bytes(256 * 3), Length::Each(&ACCENT_COUNT.fields[0], 3)))) => Input;
    ioctl(fd: Fd, request: Is(&[KDGKBDIACRUC]), accents: InPlace(&answered(ACCENTS).with_list(Length::Bytes(256 * 12), Length::Each(&ACCENT_COUNT.fields[0], 12)))) => Input;
    ioctl(fd: Fd, request: Is(&[GIO_CMAP]), colours: Out(plain(48))) => Input;
    ioctl(fd: Fd, request: Is(&[PIO_CMAP]), colours: In(plain(48))) => Critical;
    ioctl(fd: Fd, request: Is(&[GIO_SCRNMAP]), map: Out(plain(256))) => Input;
    ioctl(fd: Fd, request: Is(&[PIO_SCRNMAP]), map: In(plain(256))) => Critical;
    ioctl(fd: Fd, request: Is(&[GIO_UNISCRNMAP]), map: Out(plain(512))) => Input;
    ioctl(fd: Fd, request: Is(&[PIO_UNISCRNMAP]), map: In(plain(512))) => Critical;
}
