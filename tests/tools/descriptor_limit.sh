# shellcheck shell=bash
# mvx inherits a limit on descriptors that is below the number of processes, and of mapped files.
ulimit -n 96
mkfifo gate
# shellcheck disable=SC2016 # The inner shell expands it.
monitored dash -c 'exec 3<>gate 4<gate; for i in $(seq 150); do (exec 3>&-; read -r _ <&4 || echo ended) & done
    exec 3>&-; wait' | uniq --count
rm gate
monitored python3 -c '
import ctypes, tempfile
mmap = ctypes.CDLL(None).mmap
mmap.restype = ctypes.POINTER(ctypes.c_int)
views = []
for number in range(500):
    with tempfile.TemporaryFile(dir=".") as file:
        file.truncate(4096)
        views.append(mmap(None, ctypes.c_size_t(4096), 3, 1, file.fileno(), ctypes.c_long(0)))
        views[-1][0] = number
print(sum(view[0] for view in views))'
