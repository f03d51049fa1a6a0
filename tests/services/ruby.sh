# shellcheck shell=bash disable=SC2154 # The driver sets the variables of `serve`.
# Ruby: start-up, random numbers, temporary files, threads, a TCP server and a backtrace.

# Repeated because start-up depends on the memory layout, which changes with each run.
for number in {1..10}; do
    output=$(monitored ruby -rjson -e 'puts JSON.generate(JSON.parse(ARGV[0]).invert)' "{\"key\":\"$number\"}")
    expect "JSON, run $number" "{\"$number\":\"key\"}" "$output"
    # What the collector keeps alive must not depend on where the code lies.
    expect_match "live objects, run $number" '^[0-9]+$' "$(monitored ruby -rjson -e 'p GC.stat(:heap_marked_slots)')"
done

expect_match 'hashes of containers' '^-?[0-9]+$' "$(monitored ruby -e 'p [1, {key: 2}].hash')"

first=$(monitored ruby -e 'puts rand(2**64)')
second=$(monitored ruby -e 'puts rand(2**64)')
expect_match rand '^[0-9]+$' "$first"
[ "$first" != "$second" ] || fail 'rand repeats between runs'

cat >threads.rb <<'EOF'
require 'tempfile'

results = Queue.new
threads = (1..4).map do |number|
  Thread.new do
    Tempfile.create('sum') do |file|
      file.puts((1..20_000).map { |i| (i * number).to_s })
      file.rewind
      results << file.each_line.sum(&:to_i)
    end
  end
end
threads.each(&:join)
puts Array.new(4) { results.pop }.sort.join(' ')
EOF
output=$(monitored ruby threads.rb)
expect 'threads with Tempfile' '200010000 400020000 600030000 800040000' "$output"

cat >server.rb <<'EOF'
require 'socket'

trap('TERM') { exit }
server = TCPServer.new('127.0.0.1', 7000)
loop do
  Thread.new(server.accept) do |client|
    client.puts Integer(client.gets) * 2
  rescue ArgumentError => error
    warn error.full_message
    client.puts error.class
  ensure
    client.close
  end
end
EOF
ask() { socat -t 120 - TCP:127.0.0.1:7000 <<<"$1"; }
serve ruby server.rb
wait_for ruby listening 7000
clients=()
for number in {1..10}; do
    ask "$number" >"answer.$number" &
    clients+=($!)
done
succeeded 'concurrent clients' "${clients[@]}"
expect answers "$(seq 2 2 20)" "$(cat answer.{1..10})"
expect 'bad request' ArgumentError "$(ask text)"
kill -TERM "$served"
stopped

printf '%s\n' 'def inner = raise(IOError, "broken")' 'def outer = inner' outer >raise.rb
status=0
monitored ruby raise.rb 2>backtrace || status=$?
expect 'status after an exception' 1 "$status"
expect_match exception 'raise.rb:1:in .inner.: broken \(IOError\)' "$(cat backtrace)"
expect_match backtrace 'from raise.rb:2:in .outer' "$(cat backtrace)"
