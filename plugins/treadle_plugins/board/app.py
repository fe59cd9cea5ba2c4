"""The board's addresses. Everything under /api needs a key, and the rest is the same for every queue."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route, Router
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from treadle import TreadleError, printable
from treadle_plugins import Refused
from treadle_plugins.board import actions
from treadle_plugins.board.access import Keys, bearer, for_own_page_only, needing_key
from treadle_plugins.board.pages import Pages

MAX_BODY = 1 << 20


def application(pages: Pages, keys: Keys) -> ASGIApp:
    async def enter(request: Request) -> Response:
        if key := keys.exchange(bearer(request.headers)):
            return PlainTextResponse(key)
        return PlainTextResponse("That link has been used, or is not this board's.", 401)

    async def command(request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_BODY:
                raise Refused(f"the form is larger than the limit of {MAX_BODY >> 20} MB")
        return PlainTextResponse(printable(await actions.carry_out(pages.checkout, body)))

    api = Router(
        [
            Route("/", pages.front),
            Route("/add", pages.add),
            Route("/task/{id}", pages.task),
            Route("/task/{id}/change", pages.change),
            Route("/task/{id}/lines", pages.lines),
            Route("/command", command, methods=["POST"]),
        ]
    )
    routes = [
        Route("/enter", enter, methods=["POST"]),
        Mount("/api", needing_key(api, keys)),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    handlers = dict.fromkeys((TreadleError, OSError), _explain)
    return for_own_page_only(Starlette(routes=routes, exception_handlers=handlers))


def _explain(request: Request, error: Exception) -> Response:
    return PlainTextResponse(printable(error), 409 if isinstance(error, Refused) else 503)
