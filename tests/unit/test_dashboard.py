"""The dashboard in headless Chromium. Set SCREENSHOTS to a folder to keep a picture of each page."""

import asyncio
import os
import re

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.databases import program
from tests.support.server import ADMIN_KEY, clean_environment, outcome, run_command

PAGES = {
    "Matches": "Recent matches",
    "Review": "Review queue",
    "Entries": "Entries",
    "Thresholds": "Threshold trade-off",
}
PAGES |= {"Try": "Try two questions", "Overview": "Overview"}
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
QUESTION, REWORDED = "How do I make <b>text</b> bold?", "How can I make <b>text</b> bold?"


@pytest.fixture
async def page():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program("chromium"), args=quiet)
        page, errors, hosts = await browser.new_page(), [], set()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda line: line.type == "error" and "401" not in line.text and errors.append(line.text))
        page.on("request", lambda request: hosts.add(re.split("[:/]+", request.url)[1]))
        yield page
        await browser.close()
    assert (errors, hosts) == ([], {"127.0.0.1"})


async def sign_in(page, gateway, folder):
    arguments, env = (
        ("dashboard", "--no-browser", "--url", await gateway.listen()),
        clean_environment(PARACACHE_ADMIN_KEY=ADMIN_KEY),
    )
    printed = (await asyncio.to_thread(run_command, *arguments, cwd=folder, env=env)).stdout
    assert ADMIN_KEY not in printed
    await page.goto(printed.split()[-1])


async def visit(page, name):
    await page.get_by_role("link", name=name, exact=True).click()
    await expect(page.locator("h1")).to_have_text(PAGES[name])


async def test_every_page_shows_when_empty_in_light_and_dark(page, gateway, tmp_path):
    await sign_in(page, gateway, tmp_path)
    backgrounds = set()
    for scheme in ("light", "dark"):
        await page.emulate_media(color_scheme=scheme)
        for name in PAGES:
            await visit(page, name)
            assert not re.search("NaN|undefined|null|false", await page.inner_text("main"))
            if folder := os.environ.get("SCREENSHOTS"):
                await page.screenshot(path=f"{folder}/empty-{name}-{scheme}.png")
        backgrounds.add(await page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2 and "link=" not in page.url
    await expect(page.get_by_text("Money")).to_have_count(0)


async def test_without_a_link_it_asks_for_the_key(page, gateway):
    assert (await page.goto(f"{await gateway.listen()}/dashboard")).status == 401
    for key, shown in (("wrong", "That key or link is wrong"), (ADMIN_KEY, "Wrong semantic hits")):
        await page.get_by_label("Admin key").fill(key)
        await page.get_by_role("button", name="Sign in").click()
        await expect(page.get_by_text(shown)).to_be_visible()


async def test_an_operator_reviews_tries_and_deletes_and_prompts_stay_text(page, start, upstream, tmp_path):
    gateway = start(audit={"rate": 1}, prices={"*": {"input": 1, "output": 4}})
    upstream.default.text = MARKUP
    assert [outcome(await gateway.ask(question)) for question in (QUESTION, REWORDED)] == ["miss", "semantic"]
    await sign_in(page, gateway, tmp_path)
    await expect(page.locator(".tiles")).to_contain_text(re.compile("50%.*Money saved"))

    await visit(page, "Review")
    await expect(page.locator("mark")).to_have_text(["do", "can"])
    await expect(page.locator(".prompt")).to_have_text([QUESTION, REWORDED, MARKUP])
    await page.get_by_role("button", name="Wrong").click()
    await expect(page.get_by_text("Judged wrong")).to_be_visible()
    assert outcome(await gateway.ask(REWORDED, {"Cache-Control": "no-store"})) == "miss"
    await visit(page, "Thresholds")
    await expect(page.locator("svg.chart")).to_have_count(2)

    await visit(page, "Try")
    await page.get_by_label("Asked").fill("How do I not lock my card?")
    await page.get_by_role("button", name="Compare").click()
    await expect(page.get_by_role("row").filter(has_text="Fail")).to_contain_text("guard: negation")

    await visit(page, "Entries")
    await expect(page.locator(".prompt")).to_have_text([QUESTION, MARKUP])
    await expect(page.locator("main b, main img")).to_have_count(0)
    page.on("dialog", lambda dialog: dialog.accept())
    await page.get_by_role("button", name="Delete").click()
    await expect(page.locator(".prompt")).to_have_count(0)
    assert (await gateway.stats())["entries"] == 0
