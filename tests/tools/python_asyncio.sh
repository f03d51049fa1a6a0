# shellcheck shell=bash
monitored /usr/bin/python3 - <<'PYTHON'
import asyncio, signal
async def serve(reader, writer):
    writer.write((await reader.readline()).upper())
    writer.close()
async def ask(port, n):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(b"client %d\n" % n)
    answer = await reader.read()
    writer.close()
    return answer
async def main():
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        print(await asyncio.gather(*(ask(server.sockets[0].getsockname()[1], n) for n in range(10))))
    child = await asyncio.create_subprocess_exec("echo", "child", stdout=asyncio.subprocess.PIPE)
    print(await child.communicate(), await asyncio.to_thread(sum, range(100)))
    signalled = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, signalled.set)
    signal.raise_signal(signal.SIGUSR1)
    await signalled.wait()
asyncio.run(main())
PYTHON
