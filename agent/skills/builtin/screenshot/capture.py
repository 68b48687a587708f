"""Saves a PNG of a page, with the system's Chromium. It runs inside the sandbox."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

BROWSERS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
FLAGS = (
    *("--headless", "--disable-gpu", "--hide-scrollbars", "--no-first-run", "--enable-logging=stderr"),
    "--no-sandbox",  # its own needs user namespaces, which the sandbox around it forbids
    "--no-proxy-server",  # or its calls home would be reported as hosts that the work needs
    "--virtual-time-budget=10000",  # lets scripts and timers finish first
)
SERVER_PATIENCE = 60
BROWSER_PATIENCE = 120
MAX_CONSOLE_LINES = 20


def size(text: str) -> str:
    if not re.fullmatch(r"[1-9]\d{1,3}x[1-9]\d{1,3}", text):
        raise argparse.ArgumentTypeError("write it as WIDTHxHEIGHT, such as 1280x800")
    return text.replace("x", ",")


def wait_for(url: str) -> None:
    """Chromium would take a picture of its own error page, and call that a success."""
    deadline = time.monotonic() + SERVER_PATIENCE
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while True:
        try:
            direct.open(urllib.request.Request(url, headers={"Accept": "text/html"}), timeout=30).close()
            return
        except urllib.error.HTTPError as error:
            print(f"The page answered with HTTP status {error.code}.")
            return
        except OSError as error:
            if time.monotonic() > deadline:
                sys.exit(f"Nothing answered at {url} ({error}). Check that the app runs on that port.")
            time.sleep(0.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", help="an address on the sandbox's loopback, or an HTML file")
    parser.add_argument("image", type=Path, help="the PNG file to write")
    parser.add_argument("--size", type=size, default="1280x800")
    options = parser.parse_args()
    browser = next(filter(None, map(shutil.which, BROWSERS)), None)
    if browser is None:
        sys.exit(
            "There is no Chromium here. An operator can install it on the host, or in the sandbox's image."
        )
    url = options.page
    if url.startswith(("http://", "https://")):
        wait_for(url)
    elif Path(url).is_file():
        url = Path(url).resolve().as_uri()
    else:
        sys.exit(f"{url} is neither a file nor an address that starts with http://.")
    with tempfile.TemporaryDirectory() as folder:
        image = Path(folder, "page.png")
        places = (f"--user-data-dir={folder}", f"--screenshot={image}", f"--window-size={options.size}")
        try:
            log = subprocess.run(
                [browser, *FLAGS, *places, url], capture_output=True, timeout=BROWSER_PATIENCE
            ).stderr.decode(errors="replace")
        except subprocess.TimeoutExpired:
            sys.exit(f"The page did not finish loading in {BROWSER_PATIENCE} seconds.")
        if not image.exists():
            sys.exit(f"Chromium made no image. It ended with:\n{log[-1000:]}")
        options.image.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(image, options.image)
    for message in re.findall(r":CONSOLE\S*\] (.*)", log)[:MAX_CONSOLE_LINES]:
        print(f"Console: {message[:300]}")
    print(f"Saved {options.image}. Look at it before you describe it.")


if __name__ == "__main__":
    main()
