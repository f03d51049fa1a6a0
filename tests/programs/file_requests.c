// test: not musl: it uses struct termio
// The ioctl requests for files, terminals and namespaces. A file system may lack one, but then in every variant.
#include "stale.h"

#include <pty.h>
#include <sys/ioctl.h>
#include <sys/timerfd.h>

#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/nsfs.h>

static void extents(int fd) {
    size_t size = sizeof(struct fiemap) + 4 * sizeof(struct fiemap_extent);
    struct fiemap *map = make_stale(guarded(size), size);
    map->fm_start = 0, map->fm_length = FIEMAP_MAX_OFFSET, map->fm_flags = FIEMAP_FLAG_SYNC, map->fm_extent_count = 4;
    if (ioctl(fd, FS_IOC_FIEMAP, map)) return CHECK(errno == EOPNOTSUPP);
    CHECK(map->fm_mapped_extents == 1 && map->fm_extents[0].fe_flags & FIEMAP_EXTENT_LAST);
    CHECK(is_stale(map, sizeof *map + sizeof *map->fm_extents, size) && within_guards(map, size));
    agree(map->fm_extents, sizeof *map->fm_extents);
    // It fails, and answers with the flags that it does not know.
    map->fm_flags = FIEMAP_FLAG_SYNC | 1 << 20;
    FAILS(ioctl(fd, FS_IOC_FIEMAP, map), EBADR);
    CHECK(map->fm_flags == 1 << 20);
    FAILS(ioctl(fd, FS_IOC_FIEMAP, (void *)8), EFAULT);
}

static void attributes(int fd) {
    struct fsxattr *attributes = STALE(struct fsxattr);
    if (!ioctl(fd, FS_IOC_FSGETXATTR, attributes)) {
        agree(attributes, sizeof *attributes);
        make_stale(attributes->fsx_pad, sizeof attributes->fsx_pad);
        OK(ioctl(fd, FS_IOC_FSSETXATTR, attributes));
    }
    char *label = make_stale(guarded(FSLABEL_MAX), FSLABEL_MAX);
    label[0] = 0;
    AGREE(ioctl(fd, FS_IOC_GETFSLABEL, label));
    CHECK(is_stale(label, FSLABEL_MAX - 1, FSLABEL_MAX));

    size_t size = sizeof(struct file_dedupe_range) + sizeof(struct file_dedupe_range_info);
    struct file_dedupe_range *range = memset(guarded(size), 0, size);
    range->src_length = 4, range->dest_count = 1, range->info[0].dest_fd = create("copy", "text");
    make_stale(&range->info[0].bytes_deduped, 12);
    if (!ioctl(fd, FIDEDUPERANGE, range)) RECEIVED(range, size);
}

static void terminal(void) {
    int master, slave;
    OK(openpty(&master, &slave, NULL, NULL, NULL));
    struct termio *old = guarded(sizeof *old);
    OK(ioctl(slave, TCGETA, old));
    RECEIVED(old, sizeof *old);
    old->c_lflag &= ~ECHO;
    make_stale((char *)old + sizeof *old - 1, 1);
    struct termios now;
    CHECK(!ioctl(slave, TCSETA, old) && !tcgetattr(slave, &now) && !(now.c_lflag & ECHO));
    CHECK(!ioctl(slave, TIOCGLCKTRMIOS, make_stale(&now, sizeof now)) && !now.c_lflag);
    FAILS(ioctl(slave, TIOCGICOUNT, make_stale(malloc(80), 80)), ENOTTY);
}

static void descriptors(void) {
    int space = OK(open("/proc/self/ns/uts", O_RDONLY));
    CHECK(ioctl(space, NS_GET_NSTYPE) == CLONE_NEWUTS);
    int user = OK(ioctl(space, NS_GET_USERNS)), *owner = guarded(sizeof *owner);
    OK(ioctl(user, NS_GET_OWNER_UID, owner));
    RECEIVED(owner, sizeof *owner);
    AGREE(ioctl(OK(timerfd_create(CLOCK_MONOTONIC, 0)), _IOW('T', 0, uint64_t), &(uint64_t){3}));
}

int main(void) {
    int fd = create("file", "text");
    extents(fd);
    attributes(fd);
    terminal();
    descriptors();
}
