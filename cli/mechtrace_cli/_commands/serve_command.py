"""`mechtrace serve`."""

import os
import socket
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from mechtrace_cli._commands import options
from mechtrace_cli._render.output import fail, say

_LOOPBACK = "127.0.0.1"


class _Alerts(NamedTuple):
    url: str
    with_text: bool
    public_url: str | None


def serve(
    store: options.Store = None,
    port: options.Port = None,
    grpc_port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, help="For OTLP/gRPC. 0 picks a free one.", show_default="4317, or a free one"
        ),
    ] = None,
    host: Annotated[str, typer.Option(help="The address. Any but loopback needs a token.")] = _LOOPBACK,
    token: Annotated[
        str | None, typer.Option(help="What clients and browsers must give.", show_default="$MECHTRACE_TOKEN")
    ] = None,
    grace: options.Grace = 3,
    skew: options.Skew = 2.0,
    settle: options.Settle = 0.0,
    no_mask: options.NoMask = False,
    webhook: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="Post each new or regressed error here, as Slack takes it.",
            show_default="$MECHTRACE_WEBHOOK",
        ),
    ] = None,
    webhook_text: Annotated[
        bool, typer.Option("--webhook-text", help="Post each error's message too, which quotes traced text.")
    ] = False,
    public_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Where the links in those posts lead.", show_default="this server"),
    ] = None,
) -> None:
    """Serve the dashboard, and receive spans over OTLP/HTTP and gRPC."""
    webhook = (webhook or os.environ.get("MECHTRACE_WEBHOOK", "")).strip()
    if not webhook and (webhook_text or public_url):
        fail("--webhook-text and --public-url are used only with --webhook")
    if public_url and not public_url.startswith(("http://", "https://")):
        fail("--public-url must start with https:// or http://")
    alerts = _Alerts(webhook, webhook_text, public_url) if webhook else None
    serve_store(
        store,
        port,
        grace,
        skew,
        settle,
        grpc_port=grpc_port,
        host=host,
        token=token,
        masks=not no_mask,
        alerts=alerts,
    )


def serve_store(
    store: Path | None,
    port: int | None,
    grace: int = 3,
    skew: float = 2.0,
    settle: float = 0.0,
    *,
    grpc_port: int | None = None,
    host: str = _LOOPBACK,
    token: str | None = None,
    masks: bool = True,
    alerts: _Alerts | None = None,
) -> None:
    import mechtrace_attribution as ma
    from mechtrace_attribution._receiver import server
    from mechtrace_dashboards._interface import create_app

    host = host.strip().strip("[]").lower() or _LOOPBACK
    token = (token or os.environ.get("MECHTRACE_TOKEN", "")).strip() or None
    name = socket.gethostname() if host in ("0.0.0.0", "::") else host

    def announce(bound: int, grpc_bound: int) -> None:
        http, grpc = (f"http://{server.with_port(name, number)}" for number in (bound, grpc_bound))
        moved = grpc_port is None and grpc_bound != server.USUAL_GRPC_PORT
        lines = [
            f"Dashboard at {http}/ (Ctrl-C stops it)",
            f"OTLP/HTTP at {http}/v1/traces",
            f"OTLP/gRPC at {grpc}" + (f" (port {server.USUAL_GRPC_PORT} is taken)" if moved else ""),
            "To send spans here, paste this where your agent runs:",
            f"  export OTEL_EXPORTER_OTLP_TRACES_ENDPOINT={http}/v1/traces"
            " OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf",
        ]
        if token:
            lines += [
                '  export OTEL_EXPORTER_OTLP_TRACES_HEADERS="authorization=Bearer%20$MECHTRACE_TOKEN"',
                "Set MECHTRACE_TOKEN there first. The dashboard asks for the token once.",
            ]
        if alerts and webhook:
            webhook.start(alerts.public_url or http)
            lines.append(
                f"New errors go to the webhook, {'with' if alerts.with_text else 'without'} traced text."
            )
        for line in lines:
            say(line, error=True)

    opened = ma.open(store, grace=grace, skew=skew, settle=settle, create=True)
    webhook = server.Webhook(opened, alerts.url, with_text=alerts.with_text) if alerts else None
    server.serve(
        opened.path, lambda: create_app(opened).server, host, port, grpc_port, token, announce, masks
    )
