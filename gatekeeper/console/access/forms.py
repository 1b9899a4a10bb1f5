"""Refuses a form that was not sent from one of this console's own pages, in the sender's own session."""

from http import HTTPStatus

from flask import request
from flask_wtf.csrf import generate_csrf, validate_csrf
from wtforms import ValidationError

from gatekeeper.console.access.addresses import origin_of
from gatekeeper.console.access.refusals import refuse
from gatekeeper.console.access.settings import SignInSettings


class FormCheck:
    def __init__(self, settings: SignInSettings) -> None:
        self._public_url = settings.public_url or ""
        # A proxy may have ended the TLS, and only --public-url can say that it surely has.
        self._schemes = ("https",) if settings.is_https else ("http", "https")

    def token(self) -> str:
        return str(generate_csrf())

    def require_own_site(self) -> None:
        """SameSite does not part the ports of one host, and the other ports are sent its cookies too."""
        site, origin = request.headers.get("Sec-Fetch-Site"), request.headers.get("Origin")
        own_urls = (self._public_url, *(f"{scheme}://{request.host}" for scheme in self._schemes))
        # A proxy that adds `Referrer-Policy: no-referrer` makes browsers hide even a page's own origin.
        is_hidden = origin is None or (origin == "null" and site == "same-origin")
        is_own = is_hidden or origin_of(origin or "") in {origin_of(url) for url in own_urls} - {None}
        if not is_own or site not in (None, "same-origin", "none"):
            text = "Nothing was done. If you sent it from the console itself, through a proxy, set --public-url."
            refuse(HTTPStatus.FORBIDDEN, "This form came from another site", text)

    def require_token(self) -> None:
        try:
            validate_csrf(request.form.get("csrf_token"))
        except ValidationError:
            text = "Nothing was done. The form is not from your current session: load its page again, and send it anew."
            refuse(HTTPStatus.FORBIDDEN, "This form has expired", text)
