// Calls whose arguments depend on an operation or lie in a struct: keyctl, file handles, getxattrat and vmsplice.
#include "stale.h"

#include <linux/keyctl.h>
#include <sys/uio.h>

static void keys(void) {
    if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0) return CHECK(errno == ENOSYS || errno == EPERM);
    long key = OK(syscall(SYS_add_key, "user", "name", "old", (size_t)3, KEY_SPEC_SESSION_KEYRING));
    OK(syscall(SYS_keyctl, KEYCTL_UPDATE, key, "secret", (size_t)6));
    CHECK(syscall(SYS_keyctl, KEYCTL_SEARCH, KEY_SPEC_SESSION_KEYRING, "user", "name", 0) == key);
    char *payload = guarded(16);
    CHECK(syscall(SYS_keyctl, KEYCTL_READ, key, payload, (size_t)16) == 6 && !memcmp(payload, "secret", 6));
    RECEIVED(payload, 6);
    OK(syscall(SYS_keyctl, KEYCTL_REVOKE, key));
    FAILS(syscall(SYS_keyctl, KEYCTL_READ, key, payload, (size_t)16), EKEYREVOKED);
}

static void handles(int fd) {
    struct file_handle *handle = make_stale(guarded(8 + MAX_HANDLE_SZ), 8 + MAX_HANDLE_SZ);
    int mount = *STALE(int);
    handle->handle_bytes = 0;
    CHECK(name_to_handle_at(AT_FDCWD, "file", handle, &mount, 0));
    if (errno == EOPNOTSUPP) return;
    CHECK(errno == EOVERFLOW && handle->handle_bytes > 0);
    handle->handle_bytes = MAX_HANDLE_SZ;
    OK(name_to_handle_at(AT_FDCWD, "file", handle, &mount, 0));
    CHECK(is_stale(handle, 8 + handle->handle_bytes, 8 + MAX_HANDLE_SZ));
    AGREE(mount, handle->handle_type);
    int again = open_by_handle_at(fd, handle, O_RDONLY);
    if (again < 0) return CHECK(errno == EPERM);
    READS(again, "text");
}

static void attributes(void) {
    struct { uint64_t value; uint32_t size, flags; } room = {(uintptr_t) "value", 5};
    if (syscall(463, AT_FDCWD, "file", 0, "user.name", &room, sizeof room))
        return CHECK(errno == ENOSYS || errno == EOPNOTSUPP);
    char *value = guarded(16);
    room.value = (uintptr_t)value, room.size = 16;
    CHECK(syscall(464, AT_FDCWD, "file", 0, "user.name", &room, sizeof room) == 5 && !memcmp(value, "value", 5));
    RECEIVED(value, 5);
}

static void splices(int fd) {
    int ends[2];
    OK(pipe(ends));
    struct iovec room = {guarded(16), 16};
    FAILS(vmsplice(ends[0], &room, 1, SPLICE_F_NONBLOCK), EAGAIN);
    CHECK(vmsplice(ends[1], (struct iovec[]){{"ab", 2}, {"c", 1}}, 2, 0) == 3);
    CHECK(vmsplice(ends[0], &room, 1, 0) == 3 && !memcmp(room.iov_base, "abc", 3));
    RECEIVED(room.iov_base, 3);
    FAILS(vmsplice(fd, &room, 1, 0), EBADF);
}

int main(void) {
    int fd = create("file", "text");
    keys();
    handles(fd);
    attributes();
    splices(fd);
}
