import io
import json
import shutil

import pytest
from PIL import Image

from agent.sandboxes import BubblewrapSandbox, EgressProxy
from agent.skills import load_skills
from tests.agent.sandboxes.contract import sh

PAGE = (
    b"<body><script>setTimeout(() => { document.body.style.background = '#008000'; missing() }, 500)</script>"
)


@pytest.mark.thorough
@pytest.mark.skipif(not shutil.which("chromium", path="/usr/bin"), reason="the system has no Chromium")
async def test_the_systems_chromium_captures_a_running_app_and_asks_for_no_host():
    attempts = []
    async with BubblewrapSandbox(egress=EgressProxy(lambda *_: False, on_attempt=attempts.append)) as sandbox:
        tool = load_skills(["screenshot"]).tool(sandbox)
        text = (await tool.run(tool.parse(json.dumps({"name": "screenshot"})))).text
        command = next(line for line in text.splitlines() if "capture.py http" in line)
        await sandbox.upload("index.html", PAGE)
        await sh(sandbox, "python3 -m http.server 5173 --bind 127.0.0.1 > /tmp/app.log 2>&1 &")
        assert "missing is not defined" in await sh(sandbox, f"{command} --size 800x600")
        image = Image.open(io.BytesIO(await sandbox.download("/tmp/after.png")))
        assert image.size == (800, 600) and image.convert("RGB").getpixel((50, 50)) == (0, 128, 0)
        absent = await sandbox.exec(command.replace("http://127.0.0.1:5173/", "absent.html"))
        assert absent.exit_code == 1 and b"neither a file" in absent.stderr
    assert attempts == []
