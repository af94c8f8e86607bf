"""What a manual shows: its programs, commands and settings."""

import re
import shlex

import yaml


def pages(root):
    """By name. The architecture's page is for developers."""
    paths = [root / "README.md", *sorted(root.glob("docs/*.md"))]
    return {path.stem: path.read_text("utf-8") for path in paths if path.stem != "architecture"}


def blocks(text, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


def programs(root):
    """By name: each page's Python blocks as one program, and each example."""
    found = {name: blocks(text, "python") for name, text in pages(root).items()}
    found |= {path.stem: path.read_text("utf-8") for path in root.glob("examples/*.py")}
    return {name: code for name, code in found.items() if code}


def commands(root):
    lines = blocks("".join(pages(root).values()), "sh").replace("\\\n", "").splitlines()
    words = (shlex.split(line, comments=True) for line in lines)
    ours = (one[one.index("simulmask") + 1 :] for one in words if "simulmask" in one)
    return sorted({shlex.join(one).partition(" '<'")[0].removesuffix(" ...") for one in ours})


def single_job(line):
    """A command's arguments. Of a sweep, the first setting stands for all."""
    return shlex.split(re.sub(r" -m|,\S+", "", line) if " -m " in line else line)


def settings(printed):
    """By flat keys, from what a command prints with `--cfg job`."""

    def flat(section, prefix=""):
        for key, value in section.items():
            if isinstance(value, dict):
                yield from flat(value, f"{prefix}{key}.")
            else:
                yield prefix + key, value

    return dict(flat(yaml.safe_load(printed)))
