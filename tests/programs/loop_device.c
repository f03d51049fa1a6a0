// test: root
// A loop device is set up, asked about, partitioned and taken down.
#include "stale.h"

#include <sys/ioctl.h>

#include <linux/blkpg.h>
#include <linux/fs.h>
#include <linux/loop.h>

enum { SIZE = 1 << 20 };

static int attach(int file) {
    int control = OK(open("/dev/loop-control", O_RDWR));
    struct loop_config settings = {.fd = file, .info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_PARTSCAN};
    strcpy(make_stale(settings.info.lo_file_name, LO_NAME_SIZE), "image");
    // Another test may take the device first.
    for (;;) {
        char path[32];
        sprintf(path, "/dev/loop%d", OK(ioctl(control, LOOP_CTL_GET_FREE)));
        int device = OK(open(path, O_RDWR));
        if (!ioctl(device, LOOP_CONFIGURE, &settings)) return device;
        CHECK(errno == EBUSY);
        close(device);
    }
}

int main(void) {
    int file = create("image", "text");
    OK(ftruncate(file, SIZE));
    int device = attach(file);
    struct loop_info64 *status = guarded(sizeof *status);
    CHECK(!ioctl(device, LOOP_GET_STATUS64, status) && !strcmp((char *)status->lo_file_name, "image"));
    RECEIVED(status, sizeof *status);
    unsigned short *sectors = guarded(sizeof *sectors);
    OK(ioctl(device, BLKSECTGET, sectors));
    RECEIVED(sectors, sizeof *sectors);
    long *ahead = guarded(sizeof *ahead);
    OK(ioctl(device, BLKRAGET, ahead));
    RECEIVED_STRUCT(ahead, *ahead);

    struct blkpg_partition *partition = STALE(struct blkpg_partition);
    partition->start = PAGE, partition->length = PAGE, partition->pno = 1;
    OK(ioctl(device, BLKPG, &(struct blkpg_ioctl_arg){BLKPG_ADD_PARTITION, .data = partition}));
    FAILS(ioctl(device, BLKPG, &(struct blkpg_ioctl_arg){BLKPG_ADD_PARTITION, .data = partition}), EBUSY);
    (partition = STALE(struct blkpg_partition))->pno = 2;
    FAILS(ioctl(device, BLKPG, &(struct blkpg_ioctl_arg){BLKPG_DEL_PARTITION, .data = partition}), ENXIO);
    OK(ioctl(device, BLKZEROOUT, (uint64_t[]){0, PAGE}));
    char first;
    CHECK(pread(device, &first, 1, 0) == 1 && !first);
}
