# shellcheck shell=bash
# Tools that ask the kernel through ioctl and System V's queries print what they print bare.

same() {
    expect "$*" "$("$@" 2>&1 || echo "status $?")" "$(monitored "$@" 2>&1 || echo "status $?")"
}

seq 100000 >file
sync file
ipcmk --shmem 4096 --semaphore 2 --queue >/dev/null
same ethtool lo
same ethtool --show-features lo
same filefrag -v file
same lsattr file
same ipcs --limits
same ipcs --summary
same /usr/bin/python3 -c 'import psutil; print(psutil.net_if_stats())'
