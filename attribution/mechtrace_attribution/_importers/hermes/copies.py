"""Finds the messages that a session only took over from another, or that several files of one session share.

Compression, branches and background reviews all begin a new session or file with earlier messages.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator

from mechtrace_attribution._importers.dialogue import fingerprint
from mechtrace_attribution._importers.hermes.kept import note_kept
from mechtrace_attribution._importers.hermes.session import Message, Session, function_of
from mechtrace_attribution._importers.hermes.times import TICK
from mechtrace_attribution._importers.values import string

_RANDOM = re.compile(r"(?=[a-z]{0,64}\d)(?=\d{0,64}[a-z])[a-z\d]{16}|[a-f\d]{8}-[a-f\d]{4}-", re.IGNORECASE)
# A counter's first value, and the hash of the call with which Hermes makes up for a missing id.
_RECURRING = re.compile(r"|(?:.*\D)?0+|call_[a-f\d]{12}")


def is_random(call_id: str) -> bool:
    """Whether no other call can have this id. Some providers number the calls of each reply from 0."""
    return _RANDOM.search(call_id) is not None


def merged(found: list[Session], held: set[tuple[str, str]]) -> list[Session]:
    """One session for each id, with its copies marked. `held` has the id and tool of other runs' calls."""
    files = defaultdict(list)
    for session in found:
        files[session.id].append(session)
    sessions = []
    for same in files.values():
        best = max(same, key=Session.fullness)
        best.is_given = any(session.is_given for session in same)
        best.others = sorted((s for s in same if s is not best and not s.is_exact), key=_age)
        for other in best.others:  # a transcript has no prompt, and a snapshot has no times
            if not (best.fields.get("system_prompt") or other.is_fork):
                best.fields = best.fields | {"system_prompt": other.fields.get("system_prompt")}
        sessions.append(best)
    finder = _Finder(found, held)
    for session in sorted(sessions, key=_age):
        finder.take(session)
    return sessions


def _age(session: Session) -> tuple[int, int, int, str]:
    return session.started, session.ended, len(session.messages), session.id


class _Finder:
    """Takes sessions from the oldest on. A call belongs to the first that has it."""

    def __init__(self, found: list[Session], held: set[tuple[str, str]]) -> None:
        self._held, self._reusing = held, _scopes_that_reuse_ids(found)
        self._owners: dict[Hashable, Session] = {}  # by the mark of a call
        self._origins: dict[Hashable, Session] = {}  # by what a session that continues it would show

    def take(self, session: Session) -> None:
        origins = self._origins_of(session)
        self._mark(session, origins)
        _place(session, origins)
        note_kept(session, origins)
        prompt = session.fields.get("system_prompt")
        is_inherited = any(origin.fields.get("system_prompt") == prompt for origin in origins)
        session.is_continued = any(message.is_copy for message in itertools.islice(_spoken(session), 1))
        session.has_old_prompt = is_inherited and session.is_continued and not session.is_exact
        for other in session.others:
            self._mark(other, [session, *origins], in_any_order=True)
            _place(other, [session])
            for key, times in () if other.is_fork else other.keys.items():  # nothing continues a review
                session.keys[key] = max(session.keys[key], times)
            session.times |= other.times
        head = (session.scope, session.messages[0].key)
        self._origins |= dict.fromkeys([session.id, head, (session.scope, _opening(session)[0])], session)

    def _origins_of(self, session: Session) -> list[Session]:
        if session.is_delegate:
            return []
        signs: list[Hashable] = [string(session.fields.get("parent_session_id"))]
        if not session.is_exact:  # only the database names a session's parent
            opening, goes_on = _opening(session)
            signs += [(session.scope, opening)] * goes_on
            is_compacted = any(message.role in ("summary", "note") for message in session.messages)
            signs += [(session.scope, session.messages[0].key)] * is_compacted
        owners = (self._owners.get(self._mark_of(m, session)) for m in reversed(session.messages))
        return [*filter(None, [next(filter(None, owners), None), *map(self._origins.get, signs)])]

    def _mark(self, session: Session, origins: list[Session], *, in_any_order: bool = False) -> None:
        """Copies come first, so a message with no sure id is none once the session has said a new thing."""
        is_new, has_acted, undecided = False, False, list[Message]()
        for message in session.messages:
            session.keys[message.key] += 1
            is_known = any(origin.keys[message.key] >= session.keys[message.key] for origin in origins)
            if message.role in ("summary", "note"):  # it belongs to the first session that has it
                message.is_copy = is_known
            if message.role not in ("user", "assistant"):
                continue
            mark = self._mark_of(message, session)
            owner = self._owners.get(mark)
            is_taken_over = owner not in (None, session) or any(
                call in self._held for call in _calls(message)
            )
            fits = is_known and (in_any_order or not is_new)
            message.is_copy = is_taken_over or owner is session or fits
            if is_taken_over and not has_acted:
                for earlier in undecided:
                    earlier.is_copy = True
                is_new, undecided = False, []
            elif not message.is_copy:
                is_new |= message.role == "user" or bool(message.calls)
                has_acted |= bool(message.calls)
                undecided.append(message)
            if mark:
                self._owners.setdefault(mark, session)
            for result in message.results:
                result.is_copy = message.is_copy

    def _mark_of(self, message: Message, session: Session) -> Hashable:
        """What only the copies of a call share. In files, ids are trusted until the scope reuses one."""
        if not (calls := _calls(message)):
            return None
        if is_random(calls[0][0]):
            return calls
        if session.is_exact or session.scope in self._reusing or _RECURRING.fullmatch(calls[0][0]):
            return None
        return session.scope, message.key, fingerprint([result.text for result in message.results])


def _calls(message: Message) -> tuple[tuple[str, str], ...]:
    return tuple((string(call.get("id")), string(function_of(call).get("name"))) for call in message.calls)


def _scopes_that_reuse_ids(found: list[Session]) -> set[str]:
    keys: dict[tuple[str, str], str] = {}
    reusing = set()
    for session in found:
        uses = [(i, m.key) for m in session.messages for i, _ in _calls(m) if not is_random(i)]
        repeats = max(Counter(call_id for call_id, _ in uses).values(), default=0) > 1
        differs = [keys.setdefault((session.scope, call_id), key) != key for call_id, key in uses]
        if repeats or any(differs):
            reusing.add(session.scope)
    return reusing


def _opening(session: Session) -> tuple[str, bool]:
    """A hash of the turns up to the first with a call, and whether more follow, as in no repeated job."""
    said, has_call = list[str](), False
    for message in _spoken(session):
        if has_call and message.role == "user":
            return fingerprint(said), True
        said += [message.key, message.text]
        has_call |= bool(message.calls)
    return fingerprint(said), False


def _spoken(session: Session) -> Iterator[Message]:
    return (message for message in session.messages if message.role in ("user", "assistant", "tool"))


def _place(session: Session, origins: list[Session]) -> None:
    """Puts what has no time after what it took over, and then each copy at the session's next own message."""
    session.times |= {time for message in session.messages for time in (message.logged, message.time)}
    if not session.is_timed:
        copied = {message.key for message in session.messages if message.is_copy}
        begins = max([session.started, *(_after(origin, copied, session) for origin in origins)])
        shift, session.started = begins - session.started, begins
        session.ended = max(session.ended, session.messages[-1].time + shift)
        for message in session.messages:
            message.time, message.window = message.time + shift, (begins, session.ended)
    following = None
    for message in reversed(session.messages):
        if message.is_copy and following:
            message.time = following - TICK
        elif not message.is_copy:
            following = message.time
        session.first_times[message.key] = message.time


def _after(origin: Session, copied: set[str], session: Session) -> int:
    """The earliest time at which a session can have had these messages of its origin."""
    if origin.messages[-1].key in copied and origin.ended <= session.ended:
        return origin.ended + TICK
    return max((origin.first_times.get(key, 0) for key in copied), default=0) + TICK
