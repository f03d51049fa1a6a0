// test: not arm64 armhf i386: its instructions and its distances are those of x86-64; not musl static: it uses getcontext, and room below its libraries
// What language runtimes do: scan all data, make code near their own, ask the processor for randomness, and handle
// a full stack.
#include "check.h"

#include <cpuid.h>
#include <dlfcn.h>
#include <link.h>
#include <ucontext.h>

static int scan(struct dl_phdr_info *object, size_t size, void *unused) {
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W)) continue;
        for (size_t at = 0; at < segment->p_memsz; at += 64) ((volatile char *)object->dlpi_addr)[segment->p_vaddr + at];
    }
    return 0;
}

static void make_code_near(void *code) {
    char *hint = (char *)((uintptr_t)code & -PAGE) - (512L << 20);
    char *page = OK(mmap(hint, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    CHECK(page == hint);
    *page = 0xc3;
    OK(mprotect(page, PAGE, PROT_READ | PROT_EXEC));
    ((void (*)(void))page)();
}

static void leave(int signal) { _exit(signal); }
static void raise_with_no_room(void) { raw_call(SYS_kill, raw_call(SYS_getpid, 0, 0, 0), SIGUSR1, 0); }

static void overflow(void) {
    static char other[1 << 16];
    ucontext_t small;
    char *stack = map(4 * PAGE, MAP_PRIVATE, -1);
    OK(mprotect(stack, 3 * PAGE, PROT_NONE));
    OK(sigaltstack(&(stack_t){.ss_sp = other, .ss_size = sizeof other}, NULL));
    handle(SIGSEGV, leave, SA_ONSTACK);
    handle(SIGUSR1, leave, 0);
    OK(getcontext(&small));
    small.uc_stack = (stack_t){.ss_sp = stack + 3 * PAGE, .ss_size = 400};
    makecontext(&small, raise_with_no_room, 0);
    setcontext(&small);
}

int main(void) {
    dl_iterate_phdr(scan, NULL);
    make_code_near(main);
    make_code_near(dlsym(RTLD_DEFAULT, "puts"));
    unsigned a, b, features, d;
    if (__get_cpuid(1, &a, &b, &features, &d) && features & bit_RDRND) {
        uint64_t wide, other;
        uint16_t narrow;
        __asm__ volatile("rdrand %0; rdrand %1; rdrand %2" : "=r"(wide), "=r"(other), "=r"(narrow) : : "cc");
        CHECK(wide != other);
        AGREE(wide, narrow);
    }
    EXITS(CHILD(overflow()), SIGSEGV);
}
