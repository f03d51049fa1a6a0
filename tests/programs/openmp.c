// test: cc -fopenmp; not arm64 armhf i386: the other roots have no libgomp; not musl: libgomp is built for glibc
// libgomp's threads sleep at a barrier instead of spinning, and the program's environment is unchanged.
#include "check.h"

int main(void) {
    long sum = 0;
    for (int round = 0; round < 500; round++) {
#pragma omp parallel for num_threads(2) reduction(+ : sum)
        for (int i = 1; i <= 10; i++) sum += i;
    }
    CHECK(sum == 500 * 55);
    OK(setenv("NAME", "value", 1));
    CHECK(!strcmp(getenv("NAME"), "value") && !getenv("NAM") && !getenv(""));
    for (char **entry = environ; *entry; entry++) CHECK(strncmp(*entry, "GOMP_", 5));
}
