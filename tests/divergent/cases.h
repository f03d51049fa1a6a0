// Each file here is built twice, with ROGUE as 1 and as 0, and runs the case that its first argument names.
#pragma once

#include "check.h"

#define PICK(rogue, honest) (ROGUE ? (rogue) : (honest))

static char **arguments;

struct named_case {
    const char *name;
    void (*run)(void);
};

#define CASE(name)                                                                                                    \
    static void name(void);                                                                                           \
    static const struct named_case case_##name __attribute__((used, section("cases"))) = {#name, name};               \
    static void name(void)

extern const struct named_case __start_cases[], __stop_cases[];

int main(int argc, char **argv) {
    arguments = argv;
    for (const struct named_case *each = __start_cases; each < __stop_cases; each++)
        if (!strcmp(each->name, argv[1])) {
            each->run();
            put(1, "went on\n");
            return 0;
        }
    CHECK(!"the case exists");
}
