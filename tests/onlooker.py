"""Looking at a report in Chromium. A report runs no script, so a page around it does the looking."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on PATH")

ONLOOKER = """<!doctype html><meta charset="utf-8">
<iframe src="REPORT" width="1280"></iframe><iframe src="REPORT" width="400"></iframe><pre></pre>
<script>onload = () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  document.querySelector("pre").textContent = JSON.stringify({
    sections: all("section").map(section => section.id),
    links: all("[href]").map(link => link.getAttribute("href").slice(1)),
    foreign: all("script, b, mine, link, [src]:not([src^='data:'])").length,
    pictures: all("img").map(image => image.naturalWidth),
    cut_off: all(".wide").filter(box => box.scrollWidth > box.clientWidth).length,
    overflow: [0, 1].map(n => frames[n].document.documentElement.scrollWidth > frames[n].innerWidth),
    QUESTIONS
  });
};</script>"""


def seen_in(report, **questions):
    """What the expressions of JavaScript in `questions` give, beside the usual ones."""
    asked, onlooker = ",".join(map(":".join, questions.items())), report.with_name("onlooker.html")
    onlooker.write_text(ONLOOKER.replace("REPORT", report.name).replace("QUESTIONS", asked))
    flags = [f"--disable-{part}" for part in ("gpu", "quic", "background-networking", "component-update", "sync")]
    flags += ["--headless", "--no-first-run", "--allow-file-access-from-files", "--dump-dom"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags, f"--user-data-dir={report.with_name('profile')}", onlooker.as_uri()]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", shown)[1]))
