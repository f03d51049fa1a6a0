// An echo server with a bug: it believes the length that a client claims.
//
// A request is one line, "LENGTH TEXT", and the answer is LENGTH bytes of TEXT. Claim more than the buffer holds, and
// the answer goes on into the function pointer behind it, which tells where the code is in spite of ASLR.
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct session {
    char text[16];
    int (*finish)(FILE *client);
};

static int hang_up(FILE *client) { return fclose(client); }

static void serve(FILE *client) {
    struct session session = {.finish = hang_up};
    size_t length;
    if (fscanf(client, "%zu %15s", &length, session.text) == 2)
        send(fileno(client), &session, length, MSG_NOSIGNAL); // The bug: `length` is never checked.
    session.finish(client);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s PORT\n", argv[0]);
        return 2;
    }
    struct sockaddr_in address = {AF_INET, htons(atoi(argv[1])), {htonl(INADDR_LOOPBACK)}, {0}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 8)) {
        perror("cannot listen");
        return 1;
    }
    puts("listening");
    fflush(stdout);
    for (FILE *client; (client = fdopen(accept(listener, NULL, NULL), "r"));) serve(client);
    perror("cannot accept");
    return 1;
}
