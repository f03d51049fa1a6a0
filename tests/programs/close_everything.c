// Closing or replacing every descriptor above 2 leaves the monitor working.
#include "check.h"

int main(void) {
    for (int fd = 3; fd < getdtablesize() && fd < 1100; fd++) CHECK(dup2(0, fd) == fd && !close(fd));
    for (int back = 1; back <= 100; back++) FAILS(close(getdtablesize() - back), EBADF);
    OK(close_range(3, ~0U, 0));
    CHECK(create("file", "once") == 3);
    EXITS(CHILD(closefrom(3), execl("/bin/echo", "echo", "still here", NULL)), 0);
}
