"""Who may talk to the server.

With no token it serves this machine alone, and must also keep out the web pages open on it: one may post
here, which shows in Origin, or point its own name at 127.0.0.1, which shows in Host.
"""

import hmac
import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

from werkzeug.http import dump_cookie, parse_cookie

from mechtrace_attribution._receiver.receiver import Refusal


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, token: str | None, port: int) -> None:
        self._token = token
        # A browser sends a cookie to every port of its host, so this one is not the token itself.
        self._cookie_name = f"mechtrace_{port}"
        self._cookie_value = hmac.new((token or "").encode(), b"dashboard", "sha256").hexdigest()

    def check_source(self, headers: Mapping[str, str]) -> None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if self._token is None and not is_loopback(_name_in(host)):
            raise Refusal(
                403, "the Host header is not this machine's loopback; to allow that, serve with a token"
            )
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise Refusal(403, "the request comes from a page of another origin")

    def check_token(self, authorization: str) -> None:
        if not self._is_authorised(authorization):
            raise Refusal(401, "this server needs its token, in the header Authorization: Bearer TOKEN")

    def may_browse(self, headers: Mapping[str, str]) -> bool:
        cookie = parse_cookie(headers.get("cookie", "")).get(self._cookie_name, "")
        return self._is_authorised(headers.get("authorization", "")) or _same(cookie, self._cookie_value)

    def cookie_for(self, token: str) -> str | None:
        """The Set-Cookie header that lets a browser in, if the token is right."""
        if self._token is None or not _same(token, self._token):
            return None
        return dump_cookie(self._cookie_name, self._cookie_value, httponly=True, samesite="Lax")

    def _is_authorised(self, authorization: str) -> bool:
        scheme, _, given = authorization.partition(" ")
        return self._token is None or (scheme.lower() == "bearer" and _same(given.strip(), self._token))


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())


def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
