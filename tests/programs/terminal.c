// A pseudo-terminal's settings, size and line discipline.
#include "check.h"

#include <pty.h>

int main(void) {
    int master, slave;
    OK(openpty(&master, &slave, NULL, NULL, &(struct winsize){24, 80}));
    struct termios settings;
    OK(tcgetattr(slave, &settings));
    settings.c_lflag &= ~ECHO;
    OK(tcsetattr(slave, TCSANOW, &settings));
    struct winsize *size = guarded(sizeof *size);
    CHECK(!ioctl(master, TIOCGWINSZ, size) && size->ws_col == 80);
    const char *name = ttyname(slave);
    CHECK(!strcmp(name, ptsname(master)));
    RECEIVED(size, sizeof *size);
    put(master, "typo\177ed\n");
    READS(slave, "typed\n");
    EXITS(CHILD(OK(setsid()); OK(ioctl(slave, TIOCSCTTY, 0)); CHECK(tcgetpgrp(slave) == getpid())), 0);
}
