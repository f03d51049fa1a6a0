# Builds login.c in several ways, into the current directory: make -f path/to/Makefile
VPATH := $(dir $(lastword $(MAKEFILE_LIST)))
# No stack protector and no _FORTIFY_SOURCE, which stop some overflows by themselves.
FLAGS := -g -O0 -fPIE -pie -fno-stack-protector -U_FORTIFY_SOURCE

all: gcc clang shuffled one-stack safe-stack

gcc: login.c
	gcc $(FLAGS) $< -o $@

clang: login.c
	clang $(FLAGS) $< -o $@

# The seed -1 reverses the order, and any positive one shuffles it.
shuffled: login.c
	gcc $(FLAGS) -ffunction-sections -fuse-ld=lld '-Wl,--shuffle-sections=.text.*=-1' $< -o $@

safe-stack: login.c
	clang $(FLAGS) -fsanitize=safe-stack $< -o $@

# The safe stack's runtime makes a system call as it starts, so its partner links it too, and does not use it.
one-stack: login.c
	gcc $(FLAGS) -c $< -o $@.o
	clang $(FLAGS) -fsanitize=safe-stack $@.o -o $@
