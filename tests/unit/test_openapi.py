import asyncio

import uvicorn

from tests.support.server import ADMIN, BIN, free_port


async def test_schemathesis_finds_no_500(gateway, tmp_path):
    server = uvicorn.Server(uvicorn.Config(gateway.app, "127.0.0.1", free_port(), log_level="error"))
    serving = asyncio.create_task(server.serve())
    while not server.started:
        await asyncio.sleep(0.01)
    options = [
        "--checks=not_a_server_error",
        "--seed=1",
        "--max-examples=40",
        f"--header=Authorization: {ADMIN['Authorization']}",
    ]
    url = f"http://127.0.0.1:{server.config.port}/openapi.json"
    process = await asyncio.create_subprocess_exec(BIN / "schemathesis", "run", url, *options, cwd=tmp_path)
    status = await process.wait()
    server.should_exit = True
    await serving
    assert status == 0
    assert (await gateway.stats())["misses"] > 10
