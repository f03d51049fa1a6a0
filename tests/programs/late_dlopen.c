// test: plugin; not static: it loads a library
// A library that is loaded late, by a relative path, and makes calls of its own.
#include "check.h"

#include <dlfcn.h>
#include <libgen.h>

// A variant on another architecture has a build of its own.
#ifndef PLUGIN_PATH
#define PLUGIN_PATH "./plugin.so"
#endif

#ifdef PLUGIN
__attribute__((constructor)) static void loaded(void) { raw_call(SYS_write, 1, (long)"loaded\n", 7); }
long own_pid(void) { return raw_call(SYS_getpid, 0, 0, 0); }
#else
int main(int argc, char **argv) {
    OK(chdir(dirname(argv[1])));
    void *plugin = dlopen(PLUGIN_PATH, RTLD_NOW);
    CHECK(plugin && ((long (*)(void))dlsym(plugin, "own_pid"))() == getpid() && !dlclose(plugin));
    CHECK(!dlopen("./absent.so", RTLD_NOW) && dlopen("libm.so.6", RTLD_NOW) && dup(0) == 3);
}
#endif
