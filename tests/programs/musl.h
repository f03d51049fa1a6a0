// What the test programs take from glibc and musl lacks. It is included before each of them.
#include <sys/syscall.h>
#include <unistd.h>

#define W_EXITCODE(status, signal) ((status) << 8 | (signal))
#define WCOREFLAG 0x80
#define RENAME_NOREPLACE 1
#define close_range(...) syscall(SYS_close_range, __VA_ARGS__)
#define closefrom(first) close_range(first, ~0U, 0)
#define execveat(...) syscall(SYS_execveat, __VA_ARGS__)
#define pkey_alloc(...) syscall(SYS_pkey_alloc, __VA_ARGS__)
#define arc4random() ({ unsigned value_; syscall(SYS_getrandom, &value_, sizeof value_, 0); value_; })
