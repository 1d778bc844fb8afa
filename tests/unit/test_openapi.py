import asyncio

from tests.support.server import ADMIN, BIN


async def test_schemathesis_finds_no_500(gateway, tmp_path):
    options = [
        "--checks=not_a_server_error",
        "--seed=1",
        "--max-examples=40",
        f"--header=Authorization: {ADMIN['Authorization']}",
    ]
    url = f"{await gateway.listen()}/openapi.json"
    process = await asyncio.create_subprocess_exec(BIN / "schemathesis", "run", url, *options, cwd=tmp_path)
    assert await process.wait() == 0
    assert (await gateway.stats())["misses"] > 10
