"""The page in headless Chromium: fruit are labelled by mouse and keys, and the saved masks are checked."""

import shutil

import numpy as np
import pytest

playwright = pytest.importorskip(
    "playwright.sync_api", reason="playwright, of the dev extra, is not installed"
)
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no Chromium on PATH")


class User:
    def __init__(self, page):
        self.page = page

    def wait(self):
        self.page.wait_for_selector("body[aria-busy=false]")

    def drag(self, *points, button="left"):
        """In the photo's pixels. One point is a click."""
        self.wait()
        scale, left, top = self.page.eval_on_selector(
            "#stage", "s => (m => [m.a, m.e, m.f])(s.getScreenCTM())"
        )
        for index, (x, y) in enumerate(points):
            self.page.mouse.move(left + scale * (x + 0.5), top + scale * (y + 0.5))
            if not index:
                self.page.mouse.down(button=button)
        self.page.mouse.up(button=button)
        self.wait()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.wait()

    def slide(self, **values):
        for name, value in values.items():
            self.page.fill(f"input[name={name}]", str(value))
        self.wait()


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def user(browser):
    page, errors = browser.new_page(viewport={"width": 1100, "height": 640}), []
    page.on("pageerror", lambda error: errors.append(error))
    yield User(page)
    page.close()
    assert not errors


def test_fruit_are_labelled_by_clicking(scene, serve, user):
    user.page.goto(serve(scene.root, classes=["ripe", "green"]).url)
    user.slide(k=3, x=0, y=0)
    user.drag((60, 80))
    [(name, pair)] = scene.saved()
    assert name == "ripe"
    assert scene.iou(pair, scene.left | scene.right) > 0.97

    user.press("s")
    user.page.mouse.wheel(0, -100)
    user.drag((245, 45))
    user.press("2")
    user.drag((160, 185))
    saved = scene.saved()
    assert [name for name, _ in saved] == ["ripe", "ripe", "ripe", "green"]
    for fruit in (scene.left, scene.right, scene.ring, scene.green):
        assert max(scene.iou(mask, fruit) for _, mask in saved) > 0.92
    np.testing.assert_array_equal(saved[0][1] | saved[1][1], pair)

    user.drag((160, 185), button="right")
    assert len(scene.saved()) == 3
    user.press("Control+z", "c")
    user.drag((160, 140), (160, 230))
    assert [mask.sum() for _, mask in scene.saved()[3:]] == pytest.approx(
        [scene.green.sum() / 2] * 2, rel=0.06
    )
    user.press("Control+z", "b")
    user.drag((245, 45), button="right")
    assert (saved[2][1] & ~scene.saved()[2][1]).sum() == pytest.approx(np.pi * 8**2, rel=0.1)
    user.drag((245, 115), (245, 135))
    assert scene.saved()[2][1][138, 245]
    user.press("l", "0")
    user.drag((20, 160), (59, 160), (59, 199), (20, 199))
    user.drag((10, 150), (29, 150), (29, 210), (10, 210), button="right")
    assert scene.saved()[4][1].sum() == 30 * 40
    user.press(*["Control+z"] * 4)
    np.testing.assert_equal(scene.saved(), saved)


def test_nothing_is_lost_on_a_reload_or_a_restart_and_names_stay_text(scene, serve, user):
    name = "<img src=x onerror=alert(1)> 番茄"
    (scene.root / "b.png").rename(scene.root / f"b{name}.png")
    server = serve(scene.root)
    user.page.goto(server.url)
    user.slide(k=2, x=0, y=0)
    user.page.click("#next")
    user.page.fill("#new-class input", name)
    user.press("Enter")
    user.drag((245, 195))
    assert user.page.is_disabled("#views [value=depth]")

    server.shutdown()
    server.server_close()
    user.drag((60, 160))
    assert "is not running" in user.page.inner_text("#message")
    other = shutil.copytree(
        scene.root, scene.root.with_name("other"), ignore=shutil.ignore_patterns("*.json")
    )
    serve(other, server.server_address[1])
    user.drag((60, 160))
    assert "address that it printed" in user.page.inner_text("#message")
    assert not list(other.glob("*.json"))
    user.page.goto(serve(scene.root).url)
    user.slide(k=2, x=0, y=0)
    user.page.click("#next")
    user.page.click("#classes button")
    user.drag((60, 160))
    user.page.reload()
    user.wait()
    assert user.page.locator("#objects span").all_inner_texts() == [name, name]
    assert (user.page.input_value("input[name=k]"), user.page.locator("img").count()) == ("2", 0)
    assert scene.iou(scene.saved(f"b{name}.png")[0][1], scene.ring[::-1]) > 0.92
