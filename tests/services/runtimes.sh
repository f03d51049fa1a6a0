# shellcheck shell=bash
# Programs with a conservative collector, a JIT compiler, or threads that compute for long.

expect guile 4999950000 "$(monitored guile --no-auto-compile -c '(gc) (display (apply + (iota 100000))) (gc)')"

seq -f '<p>paragraph %g</p>' 20000 >page.html
expect w3m 20000 "$(HOME=$PWD monitored w3m -dump page.html | grep -c paragraph)"

expect LuaJIT '50000005000000 true' "$(monitored luajit -e '
local sum = 0
for i = 1, 1e7 do sum = sum + i end
print(string.format("%d %s", sum, require("jit.util").traceinfo(1) ~= nil))')"

seq 600000 >numbers
monitored zstd -q -19 -T2 numbers
zstd -dc numbers.zst | cmp - numbers
