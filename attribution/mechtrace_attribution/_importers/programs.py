"""Works out what the programs in a shell script did to the paths that they were given.

A wrong guess must not become a finding. So only a plain `rm` is a delete, and a program that is not
known here may have done anything to its arguments.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator

from mechtrace_attribution._importers import shell
from mechtrace_attribution._importers.file_changes import PATCH_START, How, Touch, patched
from mechtrace_attribution._importers.shell import Command, joined
from mechtrace_attribution._importers.values import decoded, string

_SHOWS = {"cat", "head", "tail", "nl", "less", "more", "bat", "get-content"}
_FILTERS = {"sed", "gsed", "awk", "gawk", "grep", "egrep", "rg", "jq"}  # their first operand is no path
_LOOKS = {
    *("ls", "tree", "find", "fd", "stat", "file", "du", "wc", "test", "[", "[[", "diff", "cmp", "comm"),
    *("cut", "sort", "uniq", "tac", "od", "xxd", "md5sum", "sha256sum", "shasum", "readlink", "realpath"),
    *("get-childitem", "select-string", "test-path"),
}
_IGNORES = {
    *("", ":", "true", "echo", "printf", "date", "sleep", "set", "which", "tr", "basename", "dirname"),
    *("mkdir", "chmod", "chown", "gh"),
}
_REMOVES = {"rm", "unlink", "remove-item"}
_MOVES = {"mv", "move-item"}
_COPIES = {"cp", "ln", "rsync", "install", "copy-item"}
_UNPACKS = {"unzip", "patch"}
_GIT_RESTORES = {
    *("checkout", "restore", "switch", "reset", "stash", "clean", "pull", "merge", "rebase", "revert"),
    *("cherry-pick", "apply", "am"),
}
_INTERPRETER = re.compile(r"python[\d.]*|node|bun|deno|ruby|perl|php")
_IN_PLACE = re.compile(r"-[a-zA-Z]{0,4}i|--in-place")
_PATH_IN_CODE = re.compile(r"(?:\w:(?=[\\/]))?[\w~*./\\-]++")
_CODE_WRITES = re.compile(r"""write|unlink|rename|\brm|copy|move|append|["'](?:[wa]b?|r\+|>+)["']""", re.I)
_LITERAL = r"""(?:"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|`(?:[^`\\]|\\.)*+`?)"""
_IN_JAVASCRIPT = re.compile(
    rf"""//[^\n]*+|\b(tools\.)|(?:["']?\b(cmd|command|workdir)["']?\s*+:\s*+)?({_LITERAL})""", re.DOTALL
)


def commanded(script: str, folder: str = "") -> Iterator[Touch]:
    """What a command wrote or showed of a file stays unknown, unless it applied a patch."""
    listed: list[str] = []  # what `xargs` may be given
    for command in shell.commands(script):
        for touch in _touches(command, listed):
            touch = touch._replace(path=joined(folder, joined(command.folder, touch.path)))
            yield touch if command.sure else doubted(touch)
        if command.program in _LOOKS | _FILTERS:
            listed += _operands(command.words)


def scripted(code: str) -> Iterator[Touch]:
    """Reads JavaScript that calls an agent's tools, by the strings in it."""
    calls: list[list[tuple[str, str]]] = [[]]
    for opens_call, name, literal in _IN_JAVASCRIPT.findall(code):
        if opens_call:
            calls.append([])
        elif literal:
            calls[-1].append((name, _unquoted(literal)))
    for strings in calls:
        folder = dict(strings).get("workdir", "")
        for name, text in strings:
            if text.lstrip().startswith(PATCH_START):
                yield from patched(text)
            elif name in ("cmd", "command"):
                yield from commanded(text, folder[: shell.MAX_VALUE])
            elif ".md" in text:  # it may be a command that is put together
                yield from map(doubted, commanded(text if " " in text else f"cat {text}"))


def doubted(touch: Touch) -> Touch:
    return Touch(touch.path, "named" if touch.how in ("read", "named") else "unsure")


def _touches(command: Command, listed: list[str]) -> Iterator[Touch]:
    name, words = command.program, command.words
    yield from _each(command.sources, "named")
    if name in ("apply_patch", "applypatch"):
        yield from patched(command.document or "".join(words[1:]))
    elif name == "git":
        yield from _git(words[1:])
    elif name == "xargs":
        yield from _each(listed or ["."], "named" if _only_reads(words[1:]) else "unsure")
        listed.clear()
    elif name == "find" and (actions := [n for n, w in enumerate(words) if w.startswith(("-exec", "-del"))]):
        yield from _each(words[1:2], "named" if _only_reads(words[actions[0] + 1 :]) else "unsure")
    elif name not in _IGNORES:
        yield from _by_operands(command)
    # A file that is left empty looks like a missing one to some tools.
    is_empty = not command.document and (set(words[1:]) <= {"", "-n"} or "/dev/null" in words)
    yield from _each(command.targets, "unsure" if is_empty else "write")


def _by_operands(command: Command) -> Iterator[Touch]:
    name, words, operands = command.program, command.words, _operands(command.words)
    if name in _SHOWS | _LOOKS:
        yield from _each(operands, "read" if name in _SHOWS else "named")
    elif name in _FILTERS:
        yield from _filtered(name, words)
    elif name in _REMOVES:
        yield from _each(operands, "delete")
    elif name in _MOVES | _COPIES:
        yield from _copied(words, "unsure" if name in _MOVES else "named")
    elif name == "tee":
        yield from _each(operands, "write")
    elif name in _UNPACKS or (name == "tar" and re.match("-?[a-z]*x|--extract", "".join(words[1:2]))):
        yield Touch(_option(words, "-C", "-d") or ".", "unsure")
    else:
        yield from _unknown(command)


def _filtered(name: str, words: list[str]) -> Iterator[Touch]:
    scripts = {n + 1 for n, word in enumerate(words) if word in ("-e", "-f")}
    operands = [word for word in _operands([w for n, w in enumerate(words) if n not in scripts]) if word]
    paths = [word for word in operands if word != "inplace"][0 if scripts else 1 :]
    if name.endswith(("sed", "awk")) and any(map(_IN_PLACE.match, words)):
        yield from _each(paths, "named")
        yield from _each(paths, "write")
    else:
        searches_here = name == "rg" or any(re.match("-[a-z]*[rR]", word) for word in words)
        yield from _each(paths or ["."] * searches_here, "read" if name.endswith("sed") else "named")


def _copied(words: list[str], source_is: How) -> Iterator[Touch]:
    operands, folder = _operands(words), _option(words, "-t")
    target = folder or "".join(operands[-1:])
    if not (sources := [word for word in operands if word != target]):
        return
    yield from _each(sources, source_is)
    is_folder = bool(folder) or len(sources) > 1 or posixpath.basename(target) in ("", ".", "..", "~")
    paths = []
    if is_folder or not posixpath.splitext(target)[1]:
        paths += [posixpath.join(target[: shell.MAX_VALUE], _name(source)) for source in sources]
    if not is_folder and (posixpath.splitext(target)[1] or not posixpath.splitext(sources[0])[1]):
        paths.append(target)
    yield from _each(paths, "named")  # it may hold what it held before
    yield from _each(paths, "write")


def _git(words: list[str]) -> Iterator[Touch]:
    folder, position = "", 0
    while position < len(words) and words[position].startswith("-"):
        folder = "".join(words[position + 1 : position + 2]) if words[position] == "-C" else folder
        position += 2 if words[position] in ("-C", "-c") else 1
    words = words[position:] or [""]
    action, paths = words[0], _operands(words[words.index("--") :] if "--" in words else words)
    files = [path for path in paths if path.endswith(".md")]
    touches: Iterable[Touch] = ()
    if action == "mv":
        touches = _copied(words, "unsure")
    elif action == "rm" and "--cached" not in words:
        touches = _each(paths, "unsure")
    elif action in _GIT_RESTORES and not {"list", "show", "--staged", "--soft"} & set(words):
        is_new_branch = bool({"-b", "-c"} & set(words)) and len(paths) < 2
        touches = _each([] if is_new_branch else paths if "--" in words else files or ["."], "unsure")
    elif action in ("show", "diff", "log", "grep", "blame"):
        touches = _each((path.rpartition(":")[2] for path in files), "named")
    return (touch._replace(path=joined(folder[: shell.MAX_VALUE], touch.path)) for touch in touches)


def _unknown(command: Command) -> Iterator[Touch]:
    arguments = [word.rpartition("=")[2] for word in command.words[1:]]
    # Other text with spaces in it is a message or a pattern.
    paths = [word for word in arguments if word.startswith(("/", "~")) or not re.search(r"[\s(]|^-", word)]
    yield from _each((path for path in paths if path.strip("./*")), "unsure")
    if any(_INTERPRETER.fullmatch(shell.program(word)) for word in command.words[:4]):
        code = "\n".join([*command.words[1:], command.document])
        found = (path for path in _PATH_IN_CODE.findall(code) if re.search(r"\.md$|\w[/\\]\w", path))
        yield from _each(found, "unsure" if _CODE_WRITES.search(code) else "named")


def _only_reads(words: list[str]) -> bool:
    name = next((shell.program(word) for word in words if word[:1].isalpha()), "")
    edits = name.endswith(("sed", "awk")) and any(map(_IN_PLACE.match, words))
    return name in _SHOWS | _LOOKS | _FILTERS | {"echo"} and not edits


def _operands(words: list[str]) -> list[str]:
    """A number is the value of an option."""
    return [word for word in words[1:] if not word.startswith(("-", "+")) and not word.isdigit()]


def _option(words: list[str], *spellings: str) -> str:
    return next((words[n + 1] for n, word in enumerate(words[:-1]) if word in spellings), "")


def _name(path: str) -> str:
    """Empty for `folder/`, of which some programs copy the contents."""
    return path.replace("\\", "/").rpartition("/")[2]


def _each(paths: Iterable[str], how: How) -> Iterator[Touch]:
    return (Touch(path, how) for path in paths if path)


def _unquoted(literal: str) -> str:
    text = string(decoded(literal))
    return text if text != literal else literal[1:-1].replace("\\n", "\n").replace("\\'", "'")
