// test: warns
// An unknown call gives ENOSYS, and one warning however often it is made.
#include "check.h"

int main(void) {
    for (int i = 0; i < 3; i++) FAILS(syscall(999), ENOSYS);
}
