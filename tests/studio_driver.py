"""Starts the real `imgfeat studio`, and works its page as a user would."""

import signal
import subprocess
import sys
from contextlib import contextmanager
from io import BytesIO
from shutil import which

import numpy as np
from PIL import Image

BROWSER_NAMES = ("chromium", "chromium-browser", "google-chrome")
LAPTOP = {"width": 1366, "height": 700}
PATIENCE_MS = 120_000  # the first run compiles the kernels


def find_browser():
    return next(filter(None, map(which, BROWSER_NAMES)), None)


@contextmanager
def running_studio(*arguments, cwd=None):
    """Give the process and the address that it printed."""
    command = [sys.executable, "-m", "imgfeat", "studio", *map(str, arguments)]
    with subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(60)
            finally:
                process.kill()


@contextmanager
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=find_browser())
        yield chromium
        chromium.close()


class Painter:
    """One tab. Positions are (x, y) in the pixels of the image."""

    def __init__(self, context, address, ready="labels"):
        self.page, self.errors = context.new_page(), []
        self.page.set_default_timeout(PATIENCE_MS)
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.goto(address)
        self.page.wait_for_selector(f"#view[data-{ready}]:not([data-{ready}=''])")

    def on_screen(self, points):
        script = """async (points) => {
            const { view, canvas } = await import("./view.js");
            const { left, top } = canvas.getBoundingClientRect();
            const [x0, y0] = [left + view.x, top + view.y];
            return points.map(([x, y]) => [x0 + x * view.scale, y0 + y * view.scale]);
        }"""
        return self.page.evaluate(script, [list(map(float, point)) for point in points])

    def drag(self, *points, steps=4):
        self.page.bring_to_front()  # a tab behind another takes a second for each move
        first, *others = self.on_screen(points)
        self.page.mouse.move(*first)
        self.page.mouse.down()
        for point in others:
            self.page.mouse.move(*point, steps=steps)
        self.page.mouse.up()

    def stroke(self, number, *points, steps=4):
        self.page.keyboard.press(str(number))
        self.drag(*points, steps=steps)

    def wait_for(self, layer, version):
        self.page.wait_for_selector(f"#view[data-{layer}='{version}']")

    def wait_for_saved_model(self):
        self.page.wait_for_selector("#view[data-prediction^=full]")

    def layer(self, kind):
        """The values that the page holds for the part in view."""
        script = """async (kind) => {
            const { values, width } = (await import("./layers.js")).layers[kind].held;
            return [values.join(), width];
        }"""
        values, width = self.page.evaluate(script, kind)
        return np.array(values.split(","), np.uint8).reshape(-1, width)

    def colour_at(self, point):
        """What the screen shows there, as RGB."""
        x, y = self.on_screen([point])[0]
        shot = self.page.screenshot(clip={"x": int(x), "y": int(y), "width": 1, "height": 1})
        return np.asarray(Image.open(BytesIO(shot)).convert("RGB"), int)[0, 0]
