"""The page and its requests, for the one person who was given the address."""

import hmac
import logging
import os
import secrets
import socket
import tempfile
import threading
import webbrowser
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request
from pydantic import ValidationError
from waitress.server import create_server

from ndsb.datasets import UnreadableImage
from ndsb.errors import UserError
from ndsb.reviewing.job import Job
from ndsb.reviewing.labelling import Outdated
from ndsb.reviewing.pictures import png, thumbnail
from ndsb.reviewing.screens import Wish
from ndsb.reviewing.session import Action, Session, opening_session
from ndsb.support.progress import say

HOST = "127.0.0.1"
LARGEST_REQUEST = 2**22
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; "
    "form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
# Windows takes these from its registry, where they are often wrong.
TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def serve(job: Job, port: int, open_browser: bool) -> None:
    """Until Ctrl-C."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise UserError(f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Leave out --port.") from None
    with listener, opening_session(job) as session, tempfile.TemporaryDirectory() as private:
        secret = secrets.token_urlsafe(24)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        app = make_app(session, secret)
        server = create_server(app, sockets=[listener], max_request_body_size=LARGEST_REQUEST)
        print(address := f"http://{HOST}:{listener.getsockname()[1]}/{secret}/", flush=True)
        say(f"Open that address, and keep it to yourself. Each decision is saved in {job.labels}. Ctrl-C ends.")
        if open_browser:
            # Other users can read a browser's command line, so the secret goes by way of a file.
            (door := Path(private, "review.html")).write_text(f'<meta http-equiv="refresh" content="0;url={address}">')
            threading.Thread(target=webbrowser.open, args=[door.as_uri()], daemon=True).start()
        server.run()
        say(f"Images with a label: {session.labelling.counts().sum():,}. To learn from them: `ndsb train --labels`.")


def make_app(session: Session, secret: str) -> Flask:
    """The secret is in every path. A cookie would also go to other users' servers, on other ports."""
    app = Flask(__name__, static_folder="page", static_url_path=f"/{secret}")

    @app.before_request
    def refuse_strangers() -> None:
        is_our_host = request.headers.get("Host", "").partition(":")[0] in (HOST, "localhost")
        is_our_page = request.origin in (None, f"http://{request.headers.get('Host')}") and (
            request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin") or request.endpoint == "page"
        )
        given = request.path.split("/")[1].encode()
        if not (hmac.compare_digest(given, secret.encode()) and is_our_host and is_our_page):
            abort(403, "Open the address that `ndsb review` printed. It is new at each start.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(HEADERS)
        if response.status_code == 200:
            response.mimetype = TYPES.get(Path(request.path).suffix, response.mimetype or "")
        return response

    @app.get(f"/{secret}/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get(f"/{secret}/state")
    def state() -> dict[str, Any]:
        return session.state()

    @app.post(f"/{secret}/screen")
    def screen() -> dict[str, Any]:
        wish = Wish.model_validate(request.get_json())
        while True:
            answer = session.screen(wish)
            chosen = len(answer["screen"]["images"])
            for part in (answer["screen"], *answer["screen"]["parts"]):
                part["images"] = [image for image in part["images"] if add_picture(image)]
            if answer["screen"]["images"] or not chosen or wish.job == "split":
                return answer

    def add_picture(image: dict[str, Any]) -> bool:
        try:
            image |= thumbnail(session.labelling.catalogue, session.labelling.rows([image["id"]])[0])
        except UnreadableImage:
            session.find_unreadable(image["id"])
        return "src" in image

    @app.post(f"/{secret}/act")
    def act() -> dict[str, Any]:
        return session.act(Action.model_validate(request.get_json()))

    @app.get(f"/{secret}/picture")
    def picture() -> Response:
        if (row := session.labelling.row_of.get(request.args.get("id", ""))) is None:
            abort(404)
        return Response(png(session.labelling.catalogue, row, "cropped" not in request.args), mimetype="image/png")

    @app.errorhandler(UserError)
    def explain(error: UserError) -> tuple[dict[str, Any], int]:
        return {"error": str(error), "outdated": isinstance(error, Outdated)}, 409

    @app.errorhandler(OSError)
    def explain_disk(error: OSError) -> tuple[dict[str, str], int]:
        advice = "Free some space, or close the program that has the file open, and try again."
        return {"error": f"That was not saved. {error.filename}: {error.strerror}. {advice}"}, 507

    @app.errorhandler(ValidationError)
    def explain_request(_: ValidationError) -> tuple[dict[str, str], int]:
        return {"error": "The page asked for something that this server does not know. Load it again."}, 400

    return app
