# shellcheck shell=bash disable=SC2154 # The driver sets `prefix`.
# A signal for the program names its true sender, though it went through mvx.
mkfifo ready
(exec "${prefix[@]}" /usr/bin/python3 -c '
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
open("ready", "w").close()
info = signal.sigwaitinfo([signal.SIGUSR1])
print(info.si_code, info.si_pid == os.getppid())') &
cat ready
kill -USR1 $!
wait $!
rm ready
