# shellcheck shell=bash
monitored /usr/bin/python3 - <<'PYTHON'
import concurrent.futures, os, threading
lock, order = threading.Lock(), []
def work(n):
    total = sum(range(n * 2000))
    with lock:
        order.append(n)
    return total
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    print(sum(pool.map(work, range(60))))
with open(os.devnull, "w") as null:
    print(order, file=null)
PYTHON
