// libc mixes addresses into temporary names, and now and then draws twice.
#include "check.h"

#include <semaphore.h>

int main(void) {
    for (int i = 0; i < 50; i++) {
        char file[] = "fXXXXXX", directory[] = "dXXXXXX", name[32];
        CHECK(!close(mkstemp(file)) && !unlink(file) && !rmdir(mkdtemp(directory)) && !fclose(tmpfile()));
        CHECK(tmpnam(name));
        agree(name, strlen(name));
        // libc writes a semaphore to its file as it lies in memory, and it is as wide as four pointers.
        if (NARROWEST == 32) continue;
        sprintf(name, "/names-%d", getpid());
        sem_t *semaphore = sem_open(name, O_CREAT | O_EXCL, 0600, 1);
        CHECK(semaphore != SEM_FAILED && !sem_unlink(name) && !sem_wait(semaphore) && !sem_close(semaphore));
    }
}
