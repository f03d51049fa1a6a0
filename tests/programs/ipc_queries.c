// The System V queries by index, and those about the whole host, fill their structs alike in every variant.
#include "check.h"

#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>

// The index at which `query` finds the object `id`.
#define INDEX_OF(id, last, query) ({ int at = (last); while (at >= 0 && (query) != (id)) at--; CHECK(at >= 0); at; })

static void segments(void) {
    int id = OK(shmget(IPC_PRIVATE, PAGE, 0600));
    struct shminfo *limits = guarded(sizeof *limits);
    OK(shmctl(0, IPC_INFO, (void *)limits));
    RECEIVED_STRUCT(limits, limits->shmmin, limits->shmmni);
    struct shm_info *usage = guarded(sizeof *usage);
    int last = OK(shmctl(0, SHM_INFO, (void *)usage));
    RECEIVED_STRUCT(usage, usage->used_ids, usage->shm_tot);
    struct shmid_ds *status = guarded(sizeof *status);
    int index = INDEX_OF(id, last, shmctl(at, SHM_STAT, status));
    CHECK(shmctl(index, SHM_STAT_ANY, status) == id && status->shm_segsz == PAGE && usage->used_ids > 0);
    RECEIVED_STRUCT(status, status->shm_cpid);
    OK(shmctl(id, IPC_RMID, NULL));
}

static void semaphores(void) {
    int id = OK(semget(IPC_PRIVATE, 3, 0600));
    struct seminfo *limits = guarded(sizeof *limits);
    OK(semctl(0, 0, IPC_INFO, limits));
    int last = OK(semctl(0, 0, SEM_INFO, limits));
    RECEIVED(limits, sizeof *limits);
    struct semid_ds *status = guarded(sizeof *status);
    int index = INDEX_OF(id, last, semctl(at, 0, SEM_STAT, status));
    CHECK(semctl(index, 0, SEM_STAT_ANY, status) == id && status->sem_nsems == 3);
    RECEIVED_STRUCT(status, status->sem_ctime);
    OK(semctl(id, 0, IPC_RMID));
}

static void queues(void) {
    int id = OK(msgget(IPC_PRIVATE, 0600));
    struct msginfo *limits = guarded(sizeof *limits);
    OK(msgctl(0, IPC_INFO, (void *)limits));
    int last = OK(msgctl(0, MSG_INFO, (void *)limits));
    RECEIVED(limits, sizeof *limits);
    struct msqid_ds *status = guarded(sizeof *status);
    int index = INDEX_OF(id, last, msgctl(at, MSG_STAT, status));
    CHECK(msgctl(index, MSG_STAT_ANY, status) == id && status->msg_qbytes == (unsigned)limits->msgmnb);
    RECEIVED_STRUCT(status, status->msg_ctime);
    OK(msgctl(id, IPC_RMID, NULL));
}

int main(void) {
    segments();
    semaphores();
    queues();
}
