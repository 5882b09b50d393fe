"""A run lasts as long as its streamed response, and its background tasks are a part of it."""

import gc

import pytest
from fastapi import BackgroundTasks, FastAPI
from fastapi.responses import JSONResponse, StreamingResponse
from fastapi.testclient import TestClient
from sse_starlette import EventSourceResponse

import mechtrace as mt
from tests.helpers import rows

RUNS = "select scope, output, reads, writes, finished, failed from runs"


def words():
    with mt.memory_read(key="desk") as read:
        desk = read.returned("4-117")
    yield from ("Desk ", desk)


async def awaited_words():
    for word in words():
        yield word


@mt.memory_write
def save(key, content):
    pass


async def save_later(key, content):
    save(key, content)


@pytest.mark.parametrize(
    "respond",
    [
        lambda: StreamingResponse(words()),
        lambda: StreamingResponse(awaited_words()),
        lambda: StreamingResponse((f"data: {word}\n\n" for word in words()), media_type="text/event-stream"),
        lambda: EventSourceResponse({"data": word} for word in words()),
    ],
)
@pytest.mark.parametrize("opened_by", ["decorator", "block", "middleware"])
def test_a_stream_and_background_tasks_belong_to_the_run(store, respond, opened_by):
    app = FastAPI()

    def chat(tasks: BackgroundTasks):
        tasks.add_task(save, "a", "one")
        tasks.add_task(save_later, "b", "two")
        return respond()

    async def in_a_block(tasks: BackgroundTasks):
        with mt.run("chat", scope="ana"):
            return chat(tasks)

    async def around(request, call_next):
        with mt.run("chat", scope="ana"):
            return await call_next(request)

    endpoints = {"decorator": mt.run("chat", scope=lambda tasks: "ana")(chat), "block": in_a_block}
    app.get("/")(endpoints.get(opened_by, chat))
    if opened_by == "middleware":
        app.middleware("http")(around)
    assert "4-117" in TestClient(app).get("/").text
    assert rows(store, RUNS) == [("ana", "Desk 4-117", 1, 2, True, False)]


def test_a_whole_response_is_its_body_and_a_stream_that_breaks_or_is_never_sent_ends_its_run(store):
    def broken():
        yield "Desk"
        raise OSError

    app = FastAPI()
    app.get("/whole")(mt.run("whole")(lambda: JSONResponse({"desk": "4-117"})))
    app.get("/broken")(mt.run("broken")(lambda: StreamingResponse(broken())))
    TestClient(app).get("/whole")
    with pytest.raises(OSError):  # noqa: PT011
        TestClient(app).get("/broken")
    mt.run("unsent")(lambda: StreamingResponse(words()))()
    gc.collect()
    assert rows(store, "select name, output, finished, failed from runs order by start_time") == [
        ("whole", '{"desk":"4-117"}', True, False),
        ("broken", "Desk", True, True),
        ("unsent", None, True, False),
    ]
