# shellcheck shell=bash
monitored /usr/bin/python3 - <<'PYTHON'
import hashlib, json, os, random, sqlite3, tempfile, time, uuid
with tempfile.TemporaryFile("w", dir=".") as scratch:
    print(random.random(), time.time(), os.urandom(8), uuid.uuid4(), {"a", "b", "c"}, file=scratch)
text = json.dumps({str(n): [n] * 10 for n in range(20000)})
with open("log", "a") as log:
    log.write(text)
print(hashlib.sha256(text.encode()).hexdigest(), sqlite3.connect(":memory:").execute("SELECT 1").fetchall())
PYTHON
