// Holds a FIFO open and waits for a byte. Then it crashes, if it was built to, and else blocks or spins.
#include <fcntl.h>
#include <unistd.h>

int main(int count, char **arguments) {
    char byte = 0;
    if (write(open(arguments[1], O_WRONLY), &byte, 1) != 1 || read(0, &byte, 1) != 1) return 1;
    if (CRASHES) __builtin_trap();
    if (arguments[2][0] == 'b') pause();
    for (;;) __asm__ volatile("");
}
