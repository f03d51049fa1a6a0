# shellcheck shell=bash disable=SC2154 # The driver sets the variables of `serve`.
# Node.js: an HTTPS server, worker threads, child processes and random numbers.

openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=localhost \
    -keyout key.pem -out cert.pem 2>/dev/null
cat >server.js <<'EOF'
const crypto = require('crypto');
const fs = require('fs');
const https = require('https');

const routes = {
  '/hello': (request, url) => `hello ${url.searchParams.get('n')}`,
  '/token': () => `${crypto.randomBytes(16).toString('hex')} ${Math.random().toFixed(12)}`,
  '/digest': async (request) => {
    const hash = crypto.createHash('sha256');
    for await (const chunk of request) hash.update(chunk);
    return hash.digest('hex');
  },
  '/missing': () => fs.promises.readFile('no-such-file'),
};
const identity = { key: fs.readFileSync('key.pem'), cert: fs.readFileSync('cert.pem') };
const server = https.createServer(identity, async (request, response) => {
  const url = new URL(request.url, 'https://localhost');
  try {
    response.end(`${await routes[url.pathname](request, url)}\n`);
  } catch (error) {
    console.error(new Date(), error);
    response.writeHead(500).end(error.code);
  }
});
server.on('tlsClientError', (error) => console.error(error.code));
server.listen(443, '127.0.0.1');
process.on('SIGTERM', () => server.close(() => console.error('closed')));
EOF
get() { curl --no-progress-meter --max-time 120 --cacert cert.pem "https://localhost$1" "${@:2}"; }

serve node server.js
wait_for node listening 443
expect 'concurrent requests' "$(seq -f 'hello %g' 60)" \
    "$(get '/hello?n=[1-60]' --parallel --parallel-max 8 | sort -V)"
expect 'distinct tokens' 5 "$(get '/token?[1-5]' | sort -u | grep -cE '^[0-9a-f]{32} [01]\.[0-9]{12}$')"
head -c 500000 /dev/urandom >upload
expect upload "$(sha256sum <upload | cut -c-64)" "$(get /digest --data-binary @upload)"
expect 'failed handler' 'ENOENT 500' "$(get /missing -w ' %{http_code}')"
if curl -s --max-time 120 http://localhost:443/; then fail 'plain HTTP was answered'; fi
wait_for 'the TLS error' grep -q ERR_SSL_HTTP_REQUEST "$served_stderr"
kill -TERM "$served"
stopped
expect_match 'close callback' '^closed$' "$(cat "$served_stderr")"

cat >workers.js <<'EOF'
const { once } = require('events');
const { Worker, isMainThread, parentPort, workerData } = require('worker_threads');

if (isMainThread) {
  const counter = new Int32Array(new SharedArrayBuffer(4));
  const start = (factor) => once(new Worker(__filename, { workerData: { factor, counter } }), 'message');
  Promise.all([1, 2, 3].map(start)).then((sums) => console.log(sums.join(' '), counter[0]));
} else {
  // Enough iterations to start the optimizing compiler and the garbage collector.
  const items = Array.from({ length: 100000 }, (_, i) => ({ value: i * workerData.factor }));
  Atomics.add(workerData.counter, 0, workerData.factor);
  parentPort.postMessage(items.reduce((sum, item) => sum + item.value, 0));
}
EOF
output=$(monitored node workers.js)
expect 'worker threads' '4999950000 9999900000 14999850000 6' "$output"

cat >children.js <<'EOF'
const { execSync, fork, spawn, spawnSync } = require('child_process');
const { once } = require('events');

async function parent() {
  console.log(execSync('tr a-z A-Z | rev', { input: 'abc', encoding: 'utf8' }));
  console.log(spawnSync('sh', ['-c', 'exit 7']).status, spawnSync('no-such-program').error.code);
  const child = fork(__filename);
  child.send(21);
  console.log((await once(child, 'message'))[0]);
  child.disconnect();
  const reader = spawn('cat');
  reader.kill();
  console.log((await once(reader, 'exit'))[1]);
}
if (process.send) process.on('message', (number) => process.send(number * 2));
else parent();
EOF
output=$(monitored node children.js)
expect 'child processes' $'CBA\n7 ENOENT\n42\nSIGTERM' "$output"

random='Math.random().toFixed(12) + " " + crypto.randomBytes(8).toString("hex")'
first=$(monitored node -p "$random")
second=$(monitored node -p "$random")
expect_match 'random values' '^[01]\.[0-9]{12} [0-9a-f]{16}$' "$first"
[ "${first% *}" != "${second% *}" ] || fail 'Math.random repeats between runs'
[ "${first#* }" != "${second#* }" ] || fail 'crypto.randomBytes repeats between runs'
