// Stops a build against a glibc that is too old, where the linker would only name a missing symbol.
#include <features.h>

// Before 2.34, threads and `dlsym` are in libraries of their own, which a program need not load.
#if !defined __GLIBC__ || __GLIBC__ * 1000 + __GLIBC_MINOR__ < 2034
#error "mvx needs glibc 2.34 or later"
#endif
