// Code that runs before the shim has started: a resolver of the program's, and a library that asks to come first.
#include "check.h"

static void write_early(void) { raw_call(SYS_write, 1, (long)"early\n", 6); }

#ifdef LIBRARY
__attribute__((constructor)) static void first(void) { write_early(); }
#else
static void nothing(void) {}

static void *resolve(void) { return write_early(), nothing; }

void resolved(void) __attribute__((ifunc("resolve")));

int main(void) {
    resolved();
    put(1, "held\n");
}
#endif
