// Logs an address twice, in the LINE that it was built with.
#include <stdio.h>

int main(void) {
    for (int i = 0; i < 2; i++) dprintf(2, LINE, stderr);
}
