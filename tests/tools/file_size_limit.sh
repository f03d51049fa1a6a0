# shellcheck shell=bash
# mvx's own files do not count against the program's limit, whether it is inherited or set before an exec.
(ulimit -S -f 1 && monitored sh -c 'ulimit -S -f') | cat
monitored sh -c 'ulimit -f 0 && exec echo started' | cat
