"""Splits a shell script into its commands, and follows its variables and its working folder.

Nothing is run, so a value that the script does not spell out becomes `*`, as if it were a glob.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

MAX_VALUE = 1000  # of a variable or folder, since each assignment may double one
_MAX_DEPTH = 4
_ENVIRONMENT = {"HOME": "~", "PWD": ".", "CODEX_HOME": "~/.codex", "CLAUDE_CONFIG_DIR": "~/.claude"}

_HERE = re.compile(r"""(?<!<)<<-?[ \t]*+\\?["']?([\w.-]++)["']?""")
_INNER = r"\$\((?:[^()]++|\([^()]*+\))*+\)|`[^`]*+`"
_QUOTED = rf"""(?:[^"\\$`]++|\\.|{_INNER}|[$`])*+"""
_TOKEN = re.compile(
    rf"""
    [^\S\n]++ | \\\r?\n | \#[^\n]*+
    | (?P<redirect> (?:\d|&)? (?:>[>|&]?|<[<&]?<?) )
    | (?P<operator> \|\| | && | [;&|()\n] )
    | (?P<word> (?: [^\s;&|<>()'"\\$`]++ | '[^']*+'? | "{_QUOTED}"? | \\. | {_INNER} | [$`] )++ )
    """,
    re.VERBOSE | re.DOTALL,
)
# A backslash before a letter is left as it is, because it is most likely part of a Windows path.
_EXPANSION = (
    rf"\\(?P<escaped>[^\w.-])|(?P<inner>{_INNER})"
    r"|\$(?:\{(?P<braced>[^{}]*+)\}|(?:env:)?(?P<name>\w++|[@*]))"
)
_IN_QUOTES = re.compile(_EXPANSION, re.DOTALL)
_IN_WORD = re.compile(rf"""'(?P<single>[^']*+)'?|"(?P<double>{_QUOTED})"?|{_EXPANSION}""", re.DOTALL)
_CHOICES = re.compile(r"([^{}]*+)\{([^{},]*+(?:,[^{},]*+){1,20}+)\}(.*)")
_ASSIGNMENT = re.compile(r"(\w++)=(.*)", re.DOTALL)
_ROOTED = re.compile(r"[~/]|\w:/")

_BRANCHES = {"if", "elif", "while", "until", "for", "case", "function"}
_PREFIXES = {
    *("then", "else", "do", "!", "{", "export", "local", "declare", "readonly"),
    *("sudo", "env", "time", "nohup", "command", "exec"),
}
_SHELLS = {"bash", "sh", "zsh", "dash", "eval", "pwsh", "powershell"}


@dataclass
class Command:
    words: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)  # the files that it is redirected from
    targets: list[str] = field(default_factory=list)  # and to
    document: str = ""  # its here-document
    folder: str = ""  # relative to where the script began, unless it is absolute
    sure: bool = True  # False if it may not have run, or not on the paths that it seems to name

    @property
    def program(self) -> str:
        return program(self.words[0]) if self.words else ""


def program(word: str) -> str:
    return word.replace("\\", "/").rpartition("/")[2].lower().removesuffix(".exe")


def joined(folder: str, path: str) -> str:
    path = path.replace("\\", "/")
    return posixpath.normpath(path if _ROOTED.match(path) else posixpath.join(folder, path))


def commands(script: str) -> Iterator[Command]:
    return _Shell(len(script)).run(script, 0)


class _Shell:
    def __init__(self, length: int) -> None:
        self._room = 20 * (length + MAX_VALUE)  # for what variables expand to
        self._variables = dict(_ENVIRONMENT)
        self._documents: dict[str, str] = {}
        self._folder = ""
        self._earlier_folders: list[str] = []
        self._inner: list[str] = []  # the substitutions in the command that is being read
        self._sure = True

    def run(self, script: str, depth: int) -> Iterator[Command]:
        """The script is run as a subshell, so its `cd` does not last."""
        if depth > _MAX_DEPTH:
            return
        outer, command, redirect = [self._folder], Command(), ""
        for token in _TOKEN.finditer(self._without_documents(script) + "\n"):
            if token.lastgroup == "word":
                self._add(command, redirect, token[0])
                redirect = ""
            elif token.lastgroup == "redirect":
                redirect = token[0]
            elif token.lastgroup == "operator":
                yield from self._finish(command, depth)
                command, redirect = Command(), ""
                self._sure &= token[0] != "||"
                if token[0] == "(":
                    outer.append(self._folder)
                elif token[0] == ")" and len(outer) > 1:
                    self._folder = outer.pop()
        self._folder = outer[0]

    def _without_documents(self, script: str) -> str:
        """Leaves a number for each here-document. They go first, since their quotes need not pair up."""
        lines, kept, position = script.split("\n"), [], 0
        last = {line.strip(): number for number, line in enumerate(lines)}

        def take(opening: re.Match[str]) -> str:
            nonlocal position
            if last.get(opening[1], -1) < position:
                return opening[0]
            end = next(n for n in range(position, len(lines)) if lines[n].strip() == opening[1])
            name = f"#{len(self._documents)}"
            self._documents[name], position = "\n".join(lines[position:end]), end + 1
            return f"<<'{name}'"

        while position < len(lines):
            position += 1
            kept.append(_HERE.sub(take, lines[position - 1]))
        return "\n".join(kept)

    def _add(self, command: Command, redirect: str, given: str) -> None:
        word = _IN_WORD.sub(self._expanded, given)
        if word.startswith("*/") and not given.startswith("*"):  # the best guess is the working folder
            word, command.sure = "." + word[1:], False
        if redirect.endswith("<<"):
            command.document = self._documents.pop(word, word)
        elif redirect:
            if not redirect.endswith("&"):
                (command.targets if ">" in redirect else command.sources).append(word)
        elif not command.words and (assignment := _ASSIGNMENT.fullmatch(word)):
            self._assign(assignment[1], assignment[2])
            self._sure &= not assignment[2].startswith("*/")
        elif not command.words and (word in _PREFIXES or word in _BRANCHES - {"for"}):
            self._sure &= word in _PREFIXES
        elif "'" in given or '"' in given or "\\" in given:
            command.words.append(word)
        elif len(word) <= MAX_VALUE and (choices := _CHOICES.fullmatch(word)):
            command.words += [choices[1] + choice + choices[3] for choice in choices[2].split(",")]
        else:
            command.words += word.split()

    def _expanded(self, part: re.Match[str]) -> str:
        text = part[part.lastgroup or 0]
        if part.lastgroup == "double":
            return _IN_QUOTES.sub(self._expanded, text)
        if part.lastgroup == "inner":
            self._inner.append(text.removeprefix("$")[1:-1])
            return "." if self._inner[-1] == "pwd" else "*"
        if part.lastgroup in ("braced", "name"):
            value = self._variables.get(text.partition(":-")[0], "*")
            self._room -= len(value)
            return value if self._room > 0 else "*"
        return "" if text == "\n" and part.lastgroup == "escaped" else text

    def _assign(self, name: str, value: str) -> None:
        self._variables[name] = value if len(value) <= MAX_VALUE else "*"

    def _finish(self, command: Command, depth: int) -> Iterator[Command]:
        inner, self._inner = self._inner, []
        for script in inner:
            yield from self.run(script, depth + 1)
        name, operands = command.program, [word for word in command.words[1:] if word[:1] != "-"]
        command.folder, command.sure = self._folder, command.sure and self._sure
        if name in ("cd", "pushd", "popd", "set-location"):
            self._change_folder(command, operands)
        elif name == "for" and operands:
            values = operands[2:]
            self._assign(operands[0], values[0] if len(values) == 1 else _common_glob(values))
            self._sure = False
        elif name in _SHELLS and (script := _script_of(command, operands)):
            yield from self.run(script, depth + 1)
            command.words = []
            yield command
        elif command.words or command.targets or command.sources:
            yield command

    def _change_folder(self, command: Command, operands: list[str]) -> None:
        if command.program == "popd" or "-" in command.words:
            self._folder = self._earlier_folders.pop() if self._earlier_folders else self._folder
            return
        self._earlier_folders.append(self._folder)
        folder = joined(self._folder, operands[0] if operands else "~")
        if folder.endswith("*") or len(folder) > MAX_VALUE:
            self._sure = False
        else:
            self._folder, self._sure = folder, command.sure


def _script_of(command: Command, operands: list[str]) -> str:
    if command.program == "eval":
        return " ".join(operands)
    is_inline = any(re.fullmatch("-[a-z]*c|-command", word.lower()) for word in command.words)
    return operands[0] if is_inline and operands else command.document


def _common_glob(values: list[str]) -> str:
    return posixpath.commonprefix(values).rstrip("*") + "*"
