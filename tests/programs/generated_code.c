// A call in code that the program has made itself, and made executable afterwards.
#include "check.h"

// Loads the number of getpid, makes the call, and returns.
#if defined(__x86_64__)
static const unsigned char CODE[] = {0xb8, SYS_getpid, 0, 0, 0, 0x0f, 0x05, 0xc3};
#elif defined(__i386__)
static const unsigned char CODE[] = {0xb8, SYS_getpid, 0, 0, 0, 0xcd, 0x80, 0xc3};
#elif defined(__aarch64__)
static const uint32_t CODE[] = {0xd2800008 | SYS_getpid << 5, 0xd4000001, 0xd65f03c0};
#elif defined(__arm__)
static const uint32_t CODE[] = {0xe92d4080, 0xe3a07000 | SYS_getpid, 0xef000000, 0xe8bd8080};
#endif

int main(void) {
    char *page = memcpy(map(PAGE, MAP_PRIVATE, -1), CODE, sizeof CODE);
    __builtin___clear_cache(page, page + sizeof CODE);
    OK(mprotect(page, PAGE, PROT_READ | PROT_EXEC));
    CHECK(((long (*)(void))page)() == getpid());
    EXITS(CHILD(CHECK(((long (*)(void))page)() == getpid())), 0);
}
