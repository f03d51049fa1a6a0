# shellcheck shell=bash
umask 027
ulimit -n 300
ulimit -s 4096
trap '' HUP
monitored bash -c 'umask; ulimit -a; ulimit -Ha; trap'
# The shell sets `_` to the command that it starts.
monitored env | grep -v ^_=
LD_PRELOAD=libm.so.6 monitored env | grep -v ^_=
# A write to a closed pipe kills, unless the caller has said otherwise.
monitored yes | head -n 1 || echo "status ${PIPESTATUS[0]}"
monitored cat /proc/self/environ | tr '\0' '\n' | grep -v ^_=
