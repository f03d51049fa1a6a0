// Memory that processes share: anonymous, of a file, and System V's, with its queues and semaphores.
#include "check.h"

#include <stdatomic.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

static void race(_Atomic int64_t *words) {
    pid_t child = OK(fork());
    // The order in which the two take turns ends up in the second word.
    for (int i = 0; i < 100; i++, sched_yield()) words[1] += words[0]++ * !child;
    if (!child) _exit(0);
    EXITS(child, 0);
    CHECK(words[0] == 200);
    agree(words, 2 * sizeof *words);
    words[1] = 0;
}

int main(void) {
    race(map(PAGE, MAP_SHARED, -1));
    int fd = create("file", "");
    OK(ftruncate(fd, PAGE));
    char *file = map(PAGE, MAP_SHARED, fd);
    race((_Atomic int64_t *)file);
    EXITS(CHILD(OK(pwrite(fd, "written", 7, 100)); strcpy((char *)map(PAGE, MAP_SHARED, fd) + 107, ", stored")), 0);
    CHECK(!strcmp(file + 100, "written, stored") && !msync(file, PAGE, MS_SYNC));

    int segment = OK(shmget(IPC_PRIVATE, PAGE, 0600));
    void *attached = OK(shmat(segment, NULL, 0));
    OK(shmctl(segment, IPC_RMID, NULL));
    race(attached);
    OK(shmdt(attached));
    int queue = OK(msgget(IPC_PRIVATE, 0600)), semaphore = OK(semget(IPC_PRIVATE, 1, 0600));
    struct { long type; char text[8]; } sent = {5, "message"}, got;
    CHECK(!msgsnd(queue, &sent, 8, 0) && msgrcv(queue, &got, 8, 0, 0) == 8 && !memcmp(&sent, &got, sizeof got));
    CHECK(!semop(semaphore, &(struct sembuf){0, 3, 0}, 1) && semctl(semaphore, 0, GETVAL) == 3);
    CHECK(!msgctl(queue, IPC_RMID, NULL) && !semctl(semaphore, 0, IPC_RMID));
}
