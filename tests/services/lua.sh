# shellcheck shell=bash
# Lua seeds its string hashes and math.random from addresses, and hashes tables by address.

output=$(monitored lua5.4 -e '
local values = {}
for i = 1, 200 do values["key" .. i] = i end
for key in pairs(values) do print(key) end')
expect 'pairs over string keys' "$(seq -f key%g 200)" "$(sort -V <<<"$output")"

output=$(monitored lua5.4 -e '
local values = {}
for i = 1, 200 do values[{}] = i end
for _, value in pairs(values) do print(value) end')
expect 'pairs over table keys' "$(seq 200)" "$(sort -n <<<"$output")"

output=$(monitored lua5.4 -e 'for _ = 1, 20 do print(math.random(1 << 60)) end')
expect 'distinct random numbers' 20 "$(sort -u <<<"$output" | grep -cE '^[0-9]+$')"

name=$(monitored lua5.4 -e '
local name = os.tmpname()
assert(io.open(name, "w")):write("stored"):close()
print(name)')
mv "$name" temporary
expect os.tmpname stored "$(cat temporary)"

printf '%s\n' 'local function inner() error("broken") end' 'inner()' >error.lua
status=0
monitored lua5.4 error.lua 2>traceback || status=$?
expect 'status after an error' 1 "$status"
expect_match message 'error.lua:1: broken' "$(cat traceback)"
expect_match traceback 'error.lua:2: in main chunk' "$(cat traceback)"
