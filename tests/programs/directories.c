// test: not musl: it uses statx
// Names, links, metadata and extended attributes.
#include "check.h"

#include <dirent.h>
#include <sys/inotify.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

int main(void) {
    OK(mkdir("dir", 0750));
    OK(chdir("dir"));
    int watcher = OK(inotify_init());
    OK(inotify_add_watch(watcher, ".", IN_CREATE));
    int fd = create("file", "text");
    char *buffer = guarded(256);
    RECEIVED(buffer, OK(read(watcher, buffer, 256)));
    OK(link("file", "hard"));
    OK(symlink("file", "soft"));
    OK(rename("hard", "moved"));
    FAILS(renameat2(AT_FDCWD, "moved", AT_FDCWD, "file", RENAME_NOREPLACE), EEXIST);
    FAILS(rmdir("../dir"), ENOTEMPTY);
    buffer = guarded(256);
    CHECK(readlink("soft", buffer, 256) == 4);
    RECEIVED(buffer, 4);
    OK(fchmod(fd, 0604));
    OK(futimens(fd, (struct timespec[]){{1, 2}, {3, 4}}));
    struct stat *status = guarded(sizeof *status);
    OK(stat("soft", status));
    CHECK(status->st_nlink == 2 && status->st_size == 4 && status->st_mtim.tv_nsec == 4);
    RECEIVED_STRUCT(status, status->st_dev, status->st_ino, status->st_mode, status->st_uid, status->st_gid,
                    status->st_blksize, status->st_blocks, status->st_ctim.tv_sec, status->st_ctim.tv_nsec);
    struct statx extended;
    OK(statx(AT_FDCWD, "soft", AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &extended));
    CHECK(S_ISLNK(extended.stx_mode));
    AGREE(extended.stx_ino);
    struct statfs system;
    OK(fstatfs(fd, &system));
    AGREE(system.f_bfree);
    OK(setxattr("file", "user.colour", "green", 5, 0));
    buffer = guarded(256);
    CHECK(fgetxattr(fd, "user.colour", NULL, 0) == 5 && getxattr("moved", "user.colour", buffer, 256) == 5);
    RECEIVED(buffer, 5);
    RECEIVED(buffer, OK(listxattr("file", buffer, 256)));
    OK(removexattr("file", "user.colour"));
    struct dirent **entries;
    for (int i = 0, count = OK(scandir(".", &entries, NULL, alphasort)); i < count; i++) puts(entries[i]->d_name);
    puts(getcwd(NULL, 0));
}
