"""A FastAPI site with a hub mounted at /hci, under the site's own sign-in. It serves the React example from ./dist.

uvicorn server:app --app-dir examples/fastapi
"""

import secrets
from collections.abc import MutableMapping
from typing import Any

from fastapi import FastAPI, Response
from fastapi.requests import HTTPConnection
from fastapi.staticfiles import StaticFiles

import hci

app = FastAPI()
user_ids: dict[str, str] = {}
"""By session cookie. This and `log_in` stand in for the site's own accounts."""


@app.post("/login", status_code=204)
def log_in(response: Response) -> None:
    """Sign the visitor in as a new guest."""
    cookie = secrets.token_urlsafe()
    user_ids[cookie] = f"guest-{secrets.token_hex(4)}"
    response.set_cookie("session", cookie, httponly=True, samesite="lax")


async def authenticate(scope: MutableMapping[str, Any]) -> str | None:
    """Return the name of the signed-in user's hub session, or None to refuse the request."""
    return user_ids.get(HTTPConnection(scope).cookies.get("session", ""))


app.mount("/hci", hci.create_asgi_app(authenticate))
app.mount("/", StaticFiles(directory="dist", html=True, check_dir=False))
