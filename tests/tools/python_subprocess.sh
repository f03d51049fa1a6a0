# shellcheck shell=bash
monitored /usr/bin/python3 - <<'PYTHON'
import subprocess
print(len(subprocess.run(["tr", "a", "b"], input=b"a" * 500000, capture_output=True, check=True).stdout))
print(subprocess.run("exit 3", shell=True).returncode)
sleeper = subprocess.Popen(["sleep", "50"], start_new_session=True)
sleeper.terminate()
print(sleeper.wait())
try:
    subprocess.run(["./absent"])
except FileNotFoundError as error:
    print(error)
PYTHON
