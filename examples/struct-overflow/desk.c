// A front desk with a bug: a long name runs on into the fields behind it, and can make a guest an administrator.
//
// The attack needs no address, so two x86-64 variants fall for it alike. But `visits` is half as wide in a 32-bit
// variant, where `is_admin` lies in what is its upper half on x86-64. No name makes the two agree on an administrator.
#include <stdio.h>

struct visitor {
    char name[16];
    unsigned long visits;
    int is_admin;
    char notes[64];
};

static struct visitor visitor;

static void read_line(char *line) {
    for (int byte; (byte = getchar()) != EOF && byte != '\n';) *line++ = byte; // The bug: there is no limit.
}

int main(void) {
    read_line(visitor.name);
    printf("hello %.16s, you have been here %lu times\n", visitor.name, visitor.visits);
    puts(visitor.is_admin ? "the safe's code is 4711" : "please take a seat");
}
