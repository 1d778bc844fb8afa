import webbrowser
from typing import Annotated

import typer

from paracache.commands.shared import Config, out


def dashboard(
    url: Annotated[str | None, typer.Option(help="The server's address.", show_default="the config file's")] = None,
    browser: Annotated[bool, typer.Option(help="Open the link, as well as printing it.")] = True,
    config: Config = None,
) -> None:
    """Open the dashboard, signed in."""
    from deployments.environment import Environment
    from paracache.settings import read_port
    from pipeline import sign_in

    server = (url or f"http://127.0.0.1:{read_port(config)}").rstrip("/").removesuffix("/v1")
    link = f"{server}/dashboard#link={sign_in.issue(Environment().admin_secret(), 'link')}"
    out.print(f"This link signs you in for the next five minutes:\n{link}", soft_wrap=True)
    if browser:
        webbrowser.open(link)
