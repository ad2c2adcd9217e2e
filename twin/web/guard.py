"""The middleware of every route. It checks rights, signs browsers in and out, and compresses answers."""

from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from twin.web import access, sessions
from twin.web.access import Access, User
from twin.web.accounts import RIGHTS, Right

STATIC = Path(__file__).with_name("static")
OPEN_PATHS = ("/health/live", "/health/ready")
LARGEST_ACTION_BYTES = 16_384
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

_SIGN_IN_FILES = ("/sign-in.js", "/theme.css", "/icon.svg")
_RIGHT_TO_POST: dict[str, Right] = {"/api/actions": "act", "/api/samples": "send"}
_RIGHT_WORDS = {"watch": "watch", "act": "act on alarms", "send": "send samples"}
_READING = ("GET", "HEAD")


class AuthMiddleware:
    """It comes before every route, so that a route which is added later cannot be left open.

    Reading needs the right to watch. A route that changes something needs all rights, unless it has its own.
    """

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access
        self._compressing = GZipMiddleware(app, minimum_size=1000, compresslevel=3)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        app = self._app if scope["path"] in ("/api/samples", "/api/export") else self._compressing
        await (self._own_answer(Request(scope)) or app)(scope, receive, send_with_headers)

    def _own_answer(self, request: Request) -> Response | None:
        """Returns None for a request that may go on."""
        headers, path, is_reading = request.headers, request.scope["path"], request.method in _READING
        if not is_reading and access.comes_from_another_site(headers):
            return _problem(403, "Another web site may not act on this one.")
        if path in OPEN_PATHS:
            return None
        if self._access.is_open and not access.names_this_machine(headers):
            fix = f"Open it as {access.LOOPBACK}, or set {access.TOKEN_VARIABLE}."
            return _problem(400, f"Without a token this server answers only on loopback. {fix}")
        if is_reading and path in _SIGN_IN_FILES:
            return None
        if (path, request.method) == ("/session", "DELETE"):
            return _with_cookie(JSONResponse({}), request, sessions.SIGNED_OUT)

        if not (user := self._access.identify(headers)):
            return self._ask_to_sign_in(request)
        own_right = "watch" if is_reading or path == "/session" else _RIGHT_TO_POST.get(path)
        if lacking := [right for right in RIGHTS if own_right in (right, None) and right not in user.rights]:
            return _problem(403, f"The account '{user.name}' may not {_RIGHT_WORDS[lacking[0]]}.")
        if path == "/session":
            return self._session(request, user)
        if path == "/api/actions" and (
            "transfer-encoding" in headers or int(headers.get("content-length", 0)) > LARGEST_ACTION_BYTES
        ):
            return _problem(413, f"An action needs a Content-Length of at most {LARGEST_ACTION_BYTES} bytes.")
        return None

    def _ask_to_sign_in(self, request: Request) -> Response:
        """A challenge makes a browser ask for a password itself, which suits only a server with one token."""
        headers = request.headers
        is_page = request.scope["path"] == "/" and "text/html" in headers.get("accept", "")
        wants_form = self._access.has_accounts or sessions.session_cookie(headers)
        answer = (
            HTMLResponse((STATIC / "sign-in.html").read_bytes(), 401)
            if is_page
            else _problem(401, "Send the token as 'Authorization: Bearer TOKEN', or give it as the password.")
        )
        is_scripted = "x-requested-with" in headers  # the page asks for a token itself
        is_quiet = is_scripted or (is_page and wants_form)
        answer.headers["WWW-Authenticate"] = (
            "Bearer" if is_quiet else 'Basic realm="bridgetwin", charset="UTF-8"'
        )
        return answer

    def _session(self, request: Request, user: User) -> Response:
        """Says who is signed in. A POST begins a session, and any request within one renews it."""
        is_signing_in = request.method == "POST"
        if is_signing_in and not user.is_verified:
            user = user._replace(name=request.query_params.get("name", user.name).strip()[:100])
        answer = JSONResponse(
            {
                "name": user.name,
                "rights": [right for right in RIGHTS if right in user.rights],
                "verified": user.is_verified,
                "signed_in": not self._access.is_open,
            }
        )
        if user.key and (is_signing_in or sessions.session_cookie(request.headers)):
            return _with_cookie(answer, request, sessions.new_session(user.name, user.key))
        return answer


def _with_cookie(answer: Response, request: Request, value: str) -> Response:
    """Behind a TLS proxy, the proxy or the browser says that the page's own address is https."""
    headers = request.headers
    schemes = (headers.get(name, "") for name in ("x-forwarded-proto", "origin", "referer"))
    is_secure = any(scheme.startswith("https") for scheme in schemes)
    answer.set_cookie(sessions.cookie_name(headers), value, sessions.LIFE_S, secure=is_secure, httponly=True)
    return answer


def _problem(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status)
