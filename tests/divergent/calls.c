// One variant makes a call that the other does not, crashes, or makes no call at all.
#include "cases.h"

// The pointer is volatile, or the compiler would drop a store that it knows to be undefined.
static int *volatile nowhere;

static void crash(void) { *nowhere = 0; }

static void spin(void) {
    for (;;) __asm__ volatile("");
}

CASE(extra_call) {
    umask(022);
    if (ROGUE) unlinkat(AT_FDCWD, "data", 0);
}

CASE(extra_input) { if (ROGUE) open("data", O_RDONLY); }
CASE(missing_call) { if (!ROGUE) access("data", R_OK); }
CASE(extra_fork) { if (ROGUE) CHILD(create("new", "")); }
CASE(executable_memory) { if (ROGUE) mprotect(map(PAGE, MAP_PRIVATE, -1), PAGE, PROT_READ | PROT_EXEC); }
CASE(early_exit) { if (ROGUE) _exit(0); }

CASE(leader_crashes) { if (ROGUE) crash(); }
CASE(follower_crashes) { if (!ROGUE) crash(); }
CASE(leader_stays_away) { if (ROGUE) spin(); }
CASE(follower_stays_away) { if (!ROGUE) spin(); }
