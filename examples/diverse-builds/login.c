// Greets whoever names themselves on standard input. Both ways of doing it overflow a buffer on the stack.
#include <string.h>
#include <unistd.h>

static void say(const char *text) {
    if (write(STDOUT_FILENO, text, strlen(text)) < 0)
        _exit(1);
}

// Aligned, so that the two greetings' addresses differ only in their lowest byte, as neighbours' often do.
__attribute__((aligned(256))) void greet_guest(void) {
    say("hello, guest\n");
}

void greet_admin(void) {
    say("hello, admin\n");
}

// The compiler chooses what lies behind the buffer.
static void login_with_flag(const char *request, size_t length) {
    char name[16];
    int is_admin = 0;
    memcpy(name, request, length);
    if (is_admin)
        greet_admin();
    else
        greet_guest();
}

// The pointer lies behind the buffer in any build, but the linker chooses what a changed one points to.
static void login_with_pointer(const char *request, size_t length) {
    struct session {
        char name[16];
        void (*greet)(void);
    } session = {.greet = greet_guest};
    memcpy(session.name, request, length);
    session.greet();
}

int main(int argc, char **argv) {
    char request[64];
    ssize_t length = read(STDIN_FILENO, request, sizeof request);
    if (argc != 2 || length < 0)
        return 2;
    if (strcmp(argv[1], "flag") == 0)
        login_with_flag(request, length);
    else
        login_with_pointer(request, length);
    return 0;
}
