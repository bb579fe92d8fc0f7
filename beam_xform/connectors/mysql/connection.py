"""Connects to the server that a mysql:// URL names, with the protection that the URL asks for."""

import ssl
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from beam_xform.connectors.sql.database import CONNECT_SECONDS, Database
from beam_xform.errors import invalid, missing_extra
from beam_xform.model import names


def _flag(text: str) -> bool:
    return {"true": True, "1": True, "false": False, "0": False}[text.lower()]


def _seconds(text: str) -> int:
    if not 0 < int(text) <= 365 * 86_400:
        raise ValueError("PyMySQL would refuse it")
    return int(text)


def _path(text: str) -> str:
    if not text:
        raise ValueError("an unset variable must not turn TLS off")
    return text


_TLS_OPTIONS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(["ssl_ca", "ssl_cert", "ssl_key"], _path),
    **dict.fromkeys(["ssl_verify_cert", "ssl_verify_identity"], _flag),
}
_OPTIONS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(["charset", "unix_socket"], str),
    **_TLS_OPTIONS,
    "ssl_disabled": _flag,
    **dict.fromkeys(["connect_timeout", "read_timeout"], _seconds),
}


def connect(database: Database) -> Any:
    try:
        import pymysql
    except ImportError:
        raise missing_extra("mysql", "A mysql:// URL") from None

    class Connection(pymysql.Connection):
        def _request_authentication(self) -> None:
            # PyMySQL 1.1 would go on in plain text, and send the credentials that way.
            offered = self.server_capabilities  # type: ignore[attr-defined]
            if "ssl" in arguments and not offered & pymysql.constants.CLIENT.SSL:
                raise database.unreachable("the URL asks for SSL/TLS, and the server offers none")
            super()._request_authentication()  # type: ignore[misc]

        def _create_ssl_ctx(self, given: ssl.SSLContext | dict[str, Any]) -> ssl.SSLContext:
            return given if isinstance(given, ssl.SSLContext) else _unverified_context()

    try:
        arguments = _arguments(database)
        return Connection(**arguments, password=database.secret())
    except pymysql.OperationalError as failure:
        # This text is safe to show: no row has been read, and it omits the password.
        raise database.unreachable(str(failure.args[-1])) from None
    except OSError:
        raise database.unreachable("a certificate or key file cannot be read") from None


def _arguments(database: Database) -> dict[str, Any]:
    """What PyMySQL needs to connect, except the password."""
    try:
        url = urlsplit(database.url)
        pairs = parse_qsl(url.query, keep_blank_values=True)
        given = {name: text for name, text in pairs if text or name in _TLS_OPTIONS}
        for option in given:
            names.resolve(option, _OPTIONS, "option", f"Use {names.listing(_OPTIONS)}.")
        options = {name: _OPTIONS[name](text) for name, text in given.items()}
        address = {"host": url.hostname, "port": url.port or 3306}
    except (ValueError, KeyError):
        raise invalid("bad-url", f"The port or an option of {database.url} is not valid.") from None
    if not database.name:
        raise invalid("bad-url", f"{database.url} names no database. Write mysql://user@host/db.")
    tls = {name: options.pop(name) for name in _TLS_OPTIONS if name in options}
    if any(tls.values()):
        if options.get("ssl_disabled"):
            message = f"{database.url} has both ssl_disabled and an option for TLS. Remove one."
            raise invalid("bad-url", message)
        options["ssl"] = _tls_context(tls)
    return {
        **address,
        "user": url.username and unquote(url.username),
        "database": database.name,
        "connect_timeout": CONNECT_SECONDS,
        **options,
        "charset": "utf8mb4",
    }


def _unverified_context() -> ssl.SSLContext:
    """For a URL that asks for no TLS, where PyMySQL 1.2 still tries it. Its own context verifies
    nothing either, but loads every authority first, which takes longer than connecting."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _tls_context(options: Mapping[str, Any]) -> ssl.SSLContext:
    """PyMySQL's own context checks no host name without ssl_ca, and differs between versions."""
    context = ssl.create_default_context(cafile=options.get("ssl_ca"))
    # The certificates that MySQL makes for itself fail the strict checks of Python 3.13.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.check_hostname = options.get("ssl_verify_identity", False)
    if not (context.check_hostname or options.get("ssl_verify_cert", "ssl_ca" in options)):
        context.verify_mode = ssl.CERT_NONE
    if "ssl_cert" in options:
        context.load_cert_chain(options["ssl_cert"], options.get("ssl_key"))
    return context
