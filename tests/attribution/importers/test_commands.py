"""What shell commands did to memory and skills, and that no guess about it becomes a finding."""

import json
import random
import time
from pathlib import Path

import pytest

import mechtrace_attribution as ma
from mechtrace_attribution._importers.programs import commanded, scripted
from tests.attribution.importers.logs import MEMORY, Transcript
from tests.attribution.importers.other_logs import WORKSPACE, Claw, Rollout, patch
from tests.helpers import rows, write_lines

FORM = "Expenses go on the form {}"
OLD, NEW = FORM.format("A-17"), FORM.format("B-42")


def summary(touches):
    return ", ".join(dict.fromkeys(f"{touch.how} {touch.path}" for touch in touches))


def imported(*logs):
    for number, log in enumerate(logs):
        write_lines(Path(f"logs/{number}.jsonl"), log.records)
    assert ma.import_logs("logs", "s").problems == []


def findings():
    return rows("s", "select kind, scope from findings where severity <> 'hint' order by all")


@pytest.mark.parametrize(
    ("command", "touched"),
    [
        ("cat a.md > b.md 2>&1", "read a.md, write b.md"),
        ("echo '- hi' >> 'a b.md' && wc -l b.md", "write a b.md, named b.md"),
        ("cat ~/git/python/rm/a.md | head -n 5", "read ~/git/python/rm/a.md"),
        ("sed -n 1,5p a.md; grep -e a.md b.md; grep c.md d.md", "read a.md, named b.md, named d.md"),
        ("sed -i '' s/a.md/b.md/ c.md", "named c.md, write c.md"),
        ("awk -i inplace '{print}' a.md", "named a.md, write a.md"),
        ("cat a.md | \\\n tee -a b.md # rm c.md", "read a.md, write b.md"),
        (": > a.md", "unsure a.md"),
        ("sudo rm -f a.md {b,c}.md", "delete a.md, delete b.md, delete c.md"),
        ("test -s b.md || rm a.md", "named b.md, unsure a.md"),
        ("if true; then rm a.md; fi", "unsure a.md"),
        ("mv a.md b.md", "unsure a.md, named b.md, write b.md"),
        ("mv a.md core/", "unsure a.md, named core/a.md, write core/a.md"),
        ("cp -t . core/a.md", "named core/a.md, named a.md, write a.md"),
        ("cp a.md{.bak,}", "named a.md.bak, named a.md, write a.md"),
        ("cp a.md a.md; mv b.md; cp", ""),
        ("rsync -a old/ .", "named old, named ., write ."),
        ("cd x && cd y; cat a.md; cd -; cat b.md", "read x/y/a.md, read x/b.md"),
        ("(cd x && cat a.md); cat b.md", "read x/a.md, read b.md"),
        ("cd $SOMEWHERE && rm a.md", "unsure a.md"),
        ('D="$HOME/x"; F=a.md; rm "${D}/$F"', "delete ~/x/a.md"),
        ("rm $DIR/a.md", "unsure a.md"),
        ("echo x >> memory/$(date +%F).md", "write memory/*.md"),
        ('for f in m/*.md; do sed -i s/a/b/ "$f"; done', "named m/*.md, unsure m/*.md"),
        ('echo "It says $(cat a.md)"', "read a.md"),
        ("bash -lc 'cd x; rm a.md' && cat b.md", "delete x/a.md, read b.md"),
        ("cat > a.md <<'EOF'\nDon't rm b.md\nrm c.md > d.md\nEOF\ncat e.md", "write a.md, read e.md"),
        ("echo 'rm a.md; x > b.md' && git commit -m \"mv c.md d.md\"", ""),
        ('git commit -m "$(cat <<EOF\nA "quote\nrm a.md\nEOF\n)" && git add a.md', ""),
        ("notify --text 'see notes/a.md'", ""),
        ("git checkout HEAD~1 -- a.md", "unsure a.md"),
        ("git -C x stash pop; git checkout -b new; git status", "unsure x"),
        ("git show HEAD:a.md > a.md", "named a.md, write a.md"),
        ("find m -name '*.md' -exec cat {} +; find n -delete", "named m, unsure n"),
        ("ls m | xargs sed -i s/a/b/", "named m, unsure m"),
        ("tar xzf old.tgz -C m", "unsure m"),
        ("prettier --write a.md", "unsure a.md"),
        ("python3 - <<EOF\nopen('a.md', 'w').write('x')\nEOF", "unsure a.md"),
        ("python3 -c \"print(open('a.md').read())\"", "named a.md"),
        ("Get-Content C:\\Users\\ann\\a.md", "read C:/Users/ann/a.md"),
        (f"cd x && apply_patch <<'EOF'\n{patch('*** Delete File: a.md')}\nEOF", "delete x/a.md"),
        (f"cat > how.md <<'EOF'\n{patch('*** Delete File: a.md')}\nEOF", "write how.md"),
    ],
)
def test_what_a_command_touched(command, touched):
    assert summary(commanded(command)) == touched


@pytest.mark.parametrize(
    ("code", "touched"),
    [
        (f"tools.apply_patch({json.dumps(patch('*** Delete File: a.md'))})", "delete a.md"),
        (
            'tools.exec_command({cmd:"cat \\"a.md\\"","workdir":"/x"}); tools.f({cmd: `rm b.md`})',
            "read /x/a.md, delete b.md",
        ),
        ("// Ann's\ntools.f({cmd: 'cat tools.md'})", "read tools.md"),
        ("for (const c of ['rm a.md']) await tools.exec_command({cmd: c})", "unsure a.md"),
    ],
)
def test_what_a_script_that_calls_tools_touched(code, touched):
    assert summary(scripted(code)) == touched


@pytest.mark.parametrize(
    "piece",
    [
        '"',
        "'",
        '\\"',
        "$(",
        "${",
        "`",
        "(",
        "<<E\n",
        "<<E ",
        "a=$a$a.;",
        "cd a;",
        "{a,",
        "eval ",
        "ls a|xargs rm;",
        "a/",
        " ",
    ],
)
def test_a_hostile_command_takes_time_in_proportion_to_its_length(piece):
    def seconds(size):
        began = time.process_time()
        for read in (commanded, scripted):
            list(read("python3 -c " + piece * size + " a.md"))
            list(read(piece * size))
        return time.process_time() - began

    assert seconds(16_000) < 24 * seconds(2_000) + 0.2


def test_any_jumble_of_words_can_be_read():
    programs = "rm mv cp git xargs find sed tar cd popd for in if bash eval checkout python3 apply_patch"
    others = "-c -C -t -e -i -- -exec a.md * . $a a= ${ } {, $( ) ` ' ; || > << E"
    words = [*programs.split(), *others.split()]
    rng = random.Random(0)
    for _ in range(5000):
        script = " ".join(rng.choices([*words, '"', "\n", "\\"], k=rng.randint(1, 8)))
        assert all(touch.path for touch in commanded(script))


def test_memory_that_is_moved_away_and_back_is_not_deleted():
    writer = Claw("a").call("write", path="MEMORY.md", content=OLD)
    mover = Claw("b").call("exec", command="mkdir core && mv MEMORY.md core/")
    mover.call("memory_get", {"text": ""}, path="MEMORY.md").call("exec", command="mv core/MEMORY.md .")
    imported(writer, mover, Claw("c").call("read", OLD, path="MEMORY.md"))
    assert (findings(), rows("s", "select count(*) from writes where deletes")) == ([], [(0,)])
    assert rows("s", "select write_run_id from reads where found") == [("a",)]


RESTORES = [
    "mv old/MEMORY.md .",
    "mv old/* ./",
    "cp -r old/. .",
    f"cd /tmp && cp MEMORY.md {WORKSPACE}",
    "git checkout -- MEMORY.md",
    "git reset --hard HEAD~1",
    "F=MEMORY.md; sed -i s/B-42/A-17/ $F",
    "for f in *.md; do sed -i s/B-42/A-17/ $f; done",
    "python3 - <<EOF\nopen('MEMORY.md', 'w').write(old)\nEOF",
    "tar xf backup.tar",
]
LEAVES = [
    "cat MEMORY.md",
    "echo 'mv x MEMORY.md'",
    "cat > x.md <<E\ncp x MEMORY.md\nE",
    "cd /tmp && git pull",
]


def test_old_content_is_stale_unless_a_command_may_have_put_it_back(tmp_path):
    for number, command in enumerate(RESTORES + LEAVES):
        logs = [
            Claw(f"a{number}")
            .call("write", path="MEMORY.md", content=OLD)
            .call("write", path="MEMORY.md", content=NEW),
            Claw(f"b{number}").call("exec", command=command),
            Claw(f"c{number}").call("read", OLD, path="MEMORY.md"),
        ]
        for name, log in zip("abc", logs, strict=True):
            write_lines(tmp_path / f"logs/agents/{number}/sessions/{name}.jsonl", log.records)
    ma.import_logs("logs", "s")
    stale = rows("s", "select scope from findings where kind = 'stale_read' order by 1")
    assert [(RESTORES + LEAVES)[int(scope.partition("/")[2])] for (scope,) in stale] == LEAVES
    assert rows("s", "select count(*) from runs where incomplete") == [(0,)]


@pytest.mark.parametrize(
    ("command", "output", "is_deleted"),
    [
        ("rm memory/a.md", "", True),
        ("rm memory/a.md; ls", "rm: cannot remove 'memory/a.md': Read-only file system", False),
        ("cp memory/a.md /tmp/ && rm memory/a.md", "", False),
        ("mv memory memory.old", "", False),
    ],
)
def test_only_a_plain_removal_is_a_delete(command, output, is_deleted):
    log = Claw("a").call("write", path="memory/a.md", content=OLD).call("exec", output, command=command)
    imported(log, Claw("b").call("read", OLD, path="memory/a.md"))
    assert findings() == [("stale_read", "openclaw")] * is_deleted


@pytest.mark.parametrize("command", ["python3 tidy.py memory/a.md", "mv memory/a.md old/", ": > memory/a.md"])
def test_a_file_that_a_command_may_have_left_empty_or_missing_is_not_lost(command):
    log = Claw("a").call("write", path="memory/a.md", content=OLD).call("exec", command=command)
    imported(log, Claw("b").call("memory_get", {"text": ""}, path="memory/a.md"))
    assert findings() == []


@pytest.mark.parametrize(
    "command",
    [
        f"cd {MEMORY} && sed -i s/B-42/A-17/ MEMORY.md",
        f"cd {MEMORY.replace('/home/ann', '~')}; sed -i s/B-42/A-17/ *.md",
        f"M={MEMORY}; perl -pi -e s/B-42/A-17/ $M/MEMORY.md",
        "cd ~/.claude && git checkout .",
    ],
)
def test_claude_code_may_finish_a_failed_edit_in_the_shell(command):
    path, log = f"{MEMORY}/MEMORY.md", Transcript("a").user()
    log.call("Write", file_path=path, content=OLD).call("Write", file_path=path, content=NEW)
    log.call("Edit", "String not found", error=True, file_path=path, old_string="B 42", new_string="A-17")
    imported(log.call("Bash", command=command), Transcript("b").loads(OLD).user())
    assert findings() == []


def test_a_command_runs_in_the_folder_that_claude_code_logged():
    log = Transcript("a", cwd=MEMORY).user().call("Bash", command="echo hi >> a.md")
    imported(log.call("Bash", "The user doesn't want to proceed", error=True, command="rm b.md"))
    assert rows("s", "select key from writes") == [("a.md",)]


def test_showing_a_file_is_no_write_wherever_it_lies():
    folder = "/home/ann/.claude/projects/-home-ann-git-shop/memory"
    writer = Transcript("a").user().call("Write", file_path=f"{folder}/a.md", content=OLD)
    imported(writer, Transcript("b").user().call("Bash", command=f"cat {folder}/a.md 2>/dev/null"))
    assert rows("s", "select run_id from writes") == [("a",)]
    assert rows("s", "select run_id, write_run_id from reads where found") == [("b", "a")]


def test_a_checkout_explains_an_old_skill_and_ends_the_replay_of_edits():
    path, log = "/home/ann/shop/.claude/skills/s/SKILL.md", Transcript("a").user()
    log.call("Write", file_path=path, content=OLD).call("Write", file_path=path, content=NEW)
    log.call("Bash", command="git stash").call("Read", f"1\t{OLD}", file_path=path)
    log.call("Bash", command="git stash pop").call("Edit", file_path=path, old_string="go", new_string="went")
    imported(log)
    assert findings() == []
    assert rows("s", "select content from writes order by end_time") == [(OLD,), (NEW,), (None,), (None,)]


def test_a_command_that_changed_nothing_makes_no_unread_version():
    path = f"{MEMORY}/MEMORY.md"
    log = Transcript("w").loads("").user().call("Write", file_path=path, content=OLD)
    log.call("Bash", command=f"sed -i s/none/some/ {path}")
    imported(log, *(Transcript(name).loads(OLD).user() for name in "abcd"))
    assert findings() == []


def test_codex_commands_may_be_lists_and_the_users_own():
    log = Rollout("a").say("user", "Go")
    log.call("shell", {"command": ["bash", "-lc", "cd $CODEX_HOME/memories && rm a.md"]})
    log.say(
        "user",
        "<user_shell_command>\n<command>\nrm ~/.codex/memories/b.md\n</command>\n</user_shell_command>",
    )
    imported(log)
    assert rows("s", "select key, deletes from writes order by 1") == [("a.md", True), ("b.md", False)]
