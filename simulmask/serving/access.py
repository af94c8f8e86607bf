"""Who may connect."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from secrets import compare_digest
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Access:
    token: str | None = None
    origins: Sequence[str] = ()

    def refusal(self, headers: Mapping[str, str], query: Mapping[str, str]) -> str | None:
        """Why this request may not go on, if it may not."""
        host, origin = headers.get("host", "").lower(), headers.get("origin", "").lower()
        is_listed = origin in (allowed.lower().rstrip("/") for allowed in self.origins)
        if origin and not is_listed and origin not in (f"http://{host}", f"https://{host}"):
            return "pages of that origin may not connect: add it to the server's origins"
        if self.token:
            given = query.get("token") or headers.get("authorization", "").removeprefix("Bearer ")
            spellings = given, given.replace(" ", "+")  # a query turns a typed + into a space
            is_right = any(compare_digest(text.encode(), self.token.encode()) for text in spellings)
            return None if is_right else "the token is missing or wrong"
        # Any site can point its own name at loopback, and is then its own origin.
        if not (is_listed or is_loopback(_host_name(host))):
            return "without a token, the server answers only as localhost"
        return None


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""
