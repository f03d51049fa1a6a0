# shellcheck shell=bash
for name in one two three; do
    echo "int $name(void) { return sizeof \"$name\"; }" >"$name.c"
done
cat >main.c <<'C'
#include <stdio.h>
int one(void), two(void), three(void);
int main(void) { printf("%d\n", one() + two() + three()); }
C
printf 'CC = gcc\nCFLAGS = -O2\nmain: main.o one.o two.o three.o\n' >Makefile
monitored make -j2 | sort
./main
