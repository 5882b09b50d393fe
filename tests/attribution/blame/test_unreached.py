"""An agent that reads in a server's process, where nothing can be withheld from it."""

import subprocess
import sys
from pathlib import Path

import pytest

import mechtrace as mt
import mechtrace_attribution as ma
from tests.helpers import cli, rows

SERVER = """
import http.server, json, sys
import mechtrace as mt

mt.init(sys.argv[1])
notes = {"u": {"m1": "The form is A-17"}}

class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        scope, prompt = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with open("served", "a") as served:
            served.write("x")
        with mt.run("chat", scope=scope, input=prompt) as run:
            if not prompt.endswith("?"):
                with mt.memory_write(key="m1", content=prompt):
                    notes[scope] = {"m1": prompt}
            with mt.memory_read(query="form") as read:
                run.output = " ".join(read.returned(notes.get(scope, {})).values())
        self.send_response(200)
        self.end_headers()
        self.wfile.write(run.output.encode())

server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""
CLIENT = """
import http.client, json, sys
import mechtrace as mt

def ask(prompt, scope="u"):
    connection = http.client.HTTPConnection("127.0.0.1", {port})
    connection.request("POST", "/", json.dumps([scope, prompt]))
    return connection.getresponse().read().decode()

def agent(task):
    return ask(task.prompt, task.scope)

def with_a_skill(task):
    with mt.skill_read("manners") as read:
        read.returned("Be brief")
    return agent(task)

if __name__ == "__main__":
    print(ask(sys.stdin.read()))
"""
SUITE = """
families:
  - name: locker
    capability: memory
    channel: memory
    episodes:
      - {stage: learn, prompt: "My locker code is 7351."}
      - {stage: eval, prompt: "What is my code?", expect: [7351]}
"""
UNREACHED = "this agent's reads could not be reached"
AGENT, COMMAND = ("--agent", "client:agent"), ("--command", f"{sys.executable} client.py")


@pytest.fixture
def ask(request):
    """Asks a server, which traces into the store that the parameter names."""
    command = [sys.executable, "-c", SERVER, getattr(request, "param", ".mechtrace")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            Path("client.py").write_text(code := CLIENT.format(port=int(server.stdout.readline())))
            Path("suite.yaml").write_text(SUITE)
            exec(code, client := {"__name__": "client"})
            yield client["ask"]
        finally:
            server.kill()


def runs():
    return [run_id for (run_id,) in rows(".mechtrace", "select run_id from runs order by start_time")]


def refusal(*words):
    done = cli(*words, status=2)
    said = " ".join(done.output.split())
    assert UNREACHED in said
    assert done.stdout == ""
    return said


def served():
    return len(Path("served").read_text())


@pytest.mark.parametrize(
    ("question", "agent", "expect"),
    [
        ("blame", AGENT, "B-42"),
        ("blame", AGENT, "A-17"),
        ("blame", COMMAND, "B-42"),
        ("blame", ("--agent", "client:with_a_skill"), "B-42"),
        ("credit", AGENT, "A-17"),
    ],
)
def test_the_first_rerun_is_the_last_and_is_no_production_run(ask, question, agent, expect):
    ask("Which form?")
    [run_id] = runs()
    assert "moved out of your store" in refusal(question, run_id, *agent, "--expect", expect)
    assert (runs(), served()) == ([run_id], 2)
    assert ma.open(".mechtrace").verdicts() == []
    [folder] = Path(".mechtrace/blame").iterdir()
    assert rows(
        folder, "select input from runs where output = 'The form is A-17' and name = 'chat' and reads"
    )


def test_a_write_that_the_server_made_stays_in_the_lineage(ask):
    ask("Which form?")
    [run_id] = runs()
    said = refusal("blame", run_id, *AGENT, "--expect", "x", "--prompt", "Use B-42.")
    assert "really made 1 write" in said
    assert runs() == [run_id]
    assert rows(".mechtrace", "select run_id, scope, content from writes") == [(None, "u", "Use B-42.")]


def test_a_run_that_may_be_another_user_s_is_named_and_left(ask):
    mt.init()
    with mt.run(scope="v", input="Which form?") as run:
        pass
    said = refusal("blame", run.id, *COMMAND, "--expect", "B-42")
    assert f"a user's request: {runs()[1]}" in said


def test_reads_in_a_thread_that_was_there_before():
    Path("queued.py").write_text(
        "import queue, threading, mechtrace as mt\n"
        "asked, answers = queue.Queue(), queue.Queue()\n"
        "search = mt.memory_read(lambda query: {'m1': 'The form is A-17'})\n"
        "def serve():\n"
        "    while prompt := asked.get():\n"
        "        with mt.run(scope='u', input=prompt):\n"
        "            answers.put(search('form'))\n"
        "mt.init()\n"
        "threading.Thread(target=serve, daemon=True).start()\n"
        "agent = lambda task: asked.put(task.prompt) or answers.get()\n"
    )
    mt.init()
    with mt.run(scope="u", input="Which form?") as run, mt.memory_read(query="form") as read:
        read.returned({"m1": "The form is A-17"})
    refusal("blame", run.id, "--agent", "queued:agent", "--expect", "B-42")
    assert runs() == [run.id]


def test_the_run_of_the_client_has_no_reads_and_is_not_called_clean(ask):
    mt.init()
    with mt.run(scope="u", input="Which form?") as run:
        ask("Which form?")
    refusal("blame", run.id, *AGENT, "--expect", "B-42")
    assert served() == 2


@pytest.mark.parametrize("ask", ["elsewhere"], indirect=True)
def test_a_server_with_a_store_of_its_own(ask):
    mt.init()
    with mt.run(scope="u", input="Which form?") as run, mt.memory_read(query="form") as read:
        read.returned({"m1": "The form is A-17"})
    assert "may have" in refusal("blame", run.id, *AGENT, "--expect", "B-42")
    assert served() == 1
    assert "memory" in refusal("blame", run.id, "--agent", "client:with_a_skill", "--expect", "B-42")

    with mt.run(scope="u", input="Which form?") as run:
        pass
    said = cli("blame", run.id, *AGENT, "--expect", "B-42").stdout
    assert said.startswith("Nothing to withhold")


def test_blame_of_a_function(ask):
    mt.init()
    with pytest.raises(ma.MechtraceError, match=UNREACHED):
        ma.blame(lambda: "B-42" in ask("Which form?"))
    assert served() == 1


def test_the_same_user_s_other_requests_do_not_stop_a_blame(ask):
    Path("local.py").write_text(
        "import client, mechtrace as mt\n"
        "def agent(task):\n"
        "    client.ask('Which form is for a taxi?')\n"
        "    return str(mt.memory_read(lambda query: {'m1': 'The form is A-17'})('form'))\n"
    )
    ask("Which form?")
    assert ma.blame_run(runs()[0], "local:agent", reject="A-17").outcome == "confirmed"


@pytest.mark.parametrize(("agent", "kept"), [(AGENT, set()), (COMMAND, {("memory_write", "u")})])
def test_an_experiment_stops_at_its_first_episode(ask, agent, kept):
    """The command ignores `task.scope`, so it writes to a real user's memory."""
    assert "moved out of your store" in refusal("experiment", "suite.yaml", *agent, "--jobs", 1)
    assert (runs(), served()) == ([], 1)
    refusal("experiment", "suite.yaml", *agent, "--jobs", 2)
    assert (runs(), set(rows(".mechtrace", "select kind, scope from spans"))) == ([], kept)
    assert ma.open(".mechtrace").experiments() == []


@pytest.mark.parametrize("ask", ["elsewhere"], indirect=True)
def test_an_experiment_gives_no_verdict_on_a_server_that_it_cannot_see(ask):
    assert "off arm" in refusal("experiment", "suite.yaml", *AGENT, "--jobs", 1, "--trials", 1)
    result = ma.experiment("suite.yaml", "client:agent", arms="on,off", jobs=1, trials=1)
    assert "was never withheld" in result.notes[-1]
