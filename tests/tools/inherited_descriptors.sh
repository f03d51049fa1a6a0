# shellcheck shell=bash
echo inherited >input
monitored bash -c 'cat <&7 >&200; ls /proc/self/fd' 7<input 200>>output
# Closed standard streams stay closed, whatever mvx opens for itself.
monitored bash -c 'test -e /dev/fd/0 || echo no stdin' <&-
# The caller shares the file position.
seq 3 >lines
{ monitored head -n 1; cat; } <lines
