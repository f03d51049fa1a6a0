// A shared mapping shows a truncate by path, and a pwrite that O_APPEND sends to the end.
#include "check.h"

int main(void) {
    char *file = map(3 * PAGE, MAP_SHARED, create("file", "start"));
    OK(pwrite(OK(open("file", O_WRONLY | O_APPEND)), " end", 4, 0));
    CHECK(!strcmp(file, "start end"));
    OK(truncate("file", 3 * PAGE));
    agree(file, 3 * PAGE);
    OK(truncate("file", 2));
    CHECK(!strcmp(file, "st"));
}
