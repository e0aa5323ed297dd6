"""Running a script inside a page, in headless Chromium."""

import html
import json
import re
import shutil
import subprocess

import pytest


def in_browser(page, script):
    """What an async script returns inside the page, in a browser that can reach no network."""
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    catcher = "<script>errors = []; onerror = text => errors.push(text)</script>"
    report = f"""<script>(async () => {{ {script} }})()
        .catch(error => errors.push(error.stack))
        .then(found => {{
            document.body.textContent = JSON.stringify({{ errors, found, ran: window.ran ?? 0 }});
        }})</script>"""
    page.write_text(page.read_text().replace("<head>", "<head>" + catcher, 1) + report)
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--enable-unsafe-swiftshader"]
    options += ["--no-first-run", "--disable-sync", "--disable-component-update", "--disable-quic"]
    options += ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"]
    options += [f"--user-data-dir={page.parent / 'profile'}", "--virtual-time-budget=20000"]
    done = subprocess.run(
        [browser, *options, "--dump-dom", page.as_uri()],
        capture_output=True,
        text=True,
        timeout=300,
    )
    result = json.loads(html.unescape(re.findall(r"<body>(.*?)</body>", done.stdout, re.S)[-1]))
    assert (result["errors"], result["ran"]) == ([], 0)
    return result["found"]
