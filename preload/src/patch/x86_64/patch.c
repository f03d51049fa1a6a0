/* Drives syscall_intercept's analysis and patcher in the place of its own constructor, which obeys INTERCEPT_*
 * variables and aborts at a call that it cannot patch. Such a call is left to the backstop here. */

#include <stdarg.h>

/* For its static functions. Its own `find_syscalls` reads libc's file, which may be out of reach or replaced by now. */
#include "intercept_desc.c"
#include "intercept_log.h"

extern long mvx_syscall_from_c(long number, const long *arguments);
extern void mvx_patch_failed(const char *message) __attribute__((noreturn));
extern void mvx_patched(const void *call, const void *resume, size_t before, size_t after);

static struct intercept_desc libc;

void mvx_mark_jump(const unsigned char *target) { mark_jump(&libc, target); }

static unsigned movable(const struct intercept_disasm_result *instruction, unsigned char *seam) {
    return instruction->is_set && !instruction->is_jump && !has_jump(&libc, seam) ? instruction->length : 0;
}

/* Keeps the calls that have room for a jump, and hides the neighbours that need not move. */
static void choose_sites(void) {
    unsigned kept = 0;
    const unsigned char *taken = NULL;
    for (unsigned i = 0; i < libc.count; i++) {
        struct patch_desc site = libc.items[i];
        unsigned before = movable(&site.preceding_ins, site.syscall_addr);
        unsigned after = movable(&site.following_ins, site.syscall_addr + SYSCALL_INS_SIZE);
        if (before + SYSCALL_INS_SIZE >= JUMP_INS_SIZE) after = 0;
        if (before + SYSCALL_INS_SIZE + after < JUMP_INS_SIZE || site.syscall_addr - before < taken) continue;
        site.preceding_ins_2.is_set = false;
        site.preceding_ins.is_set = before != 0;
        site.following_ins.is_set = after != 0;
        taken = site.syscall_addr + SYSCALL_INS_SIZE + after;
        libc.items[kept++] = site;
    }
    libc.count = kept;
}

/* Returns how much room the wrappers need. */
size_t mvx_find_calls(unsigned char *start, unsigned char *end) {
    libc.path = "libc";
    libc.text_start = start;
    libc.text_end = end - 1;
    init_patcher();
    allocate_jump_table(&libc);
    allocate_nop_table(&libc);
    crawl_text(&libc);
    choose_sites();
    return libc.count * (asm_wrapper_tmpl_size + 48);
}

void mvx_write_wrappers(unsigned char *room) {
    create_patch_wrappers(&libc, &room);
    for (const struct patch_desc *site = libc.items; site < libc.items + libc.count; site++) {
        size_t moved = site->syscall_addr - site->dst_jmp_patch;
        size_t after = site->return_address - site->syscall_addr - SYSCALL_INS_SIZE;
        mvx_patched(site->syscall_addr, site->asm_wrapper + moved + asm_wrapper_tmpl_size, moved, after);
    }
}

void mvx_activate(void) { activate_patches(&libc); }

/* What the library expects of the files that are left out. */

long syscall_no_intercept(long number, ...) {
    long arguments[6];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++) arguments[i] = va_arg(list, long);
    va_end(list);
    return mvx_syscall_from_c(number, arguments);
}

void xabort(const char *message) { mvx_patch_failed(message); }
void xabort_errno(int error, const char *message) { mvx_patch_failed(message); }
void xabort_on_syserror(long result, const char *message) { if (result < 0 && result > -4096) xabort(message); }
void debug_dump(const char *format, ...) {}
void intercept_log(const char *text, size_t length) {}
bool has_ymm_registers(void) { return false; }
