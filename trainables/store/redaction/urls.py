"""Addresses without their credentials.

A credential has too many spellings to be listed, so an address is rebuilt from the parts that are
known to be safe: scheme, host, port, path, a database's user name, and a few options.
`urlsplit` is no help, since people type passwords with `/`, `?`, `#` and `@` unescaped.
"""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

REDACTED = "[secret]"

_SCHEME = r"[A-Za-z][A-Za-z0-9+.:_-]{0,40}://"
_HOST = re.compile(r"(?:[\w.-]*|\[[0-9A-Fa-f:.]+\])(?::\d{1,5})?")
# Elsewhere, as in HTTP, a token may stand in the user name's place.
_HAS_ACCOUNTS = re.compile(r"(?i)(jdbc:)?(postgres|mysql|mariadb|mssql|oracle|ssh|sftp|abfs)")
# Azure's and Google's names hold an @. Anything longer is likelier a token.
_USER = r"[\w.-]{1,32}(?:@[\w.-]{1,63})?"
_WORD, _FILE = r"[\w.-]{1,32}", r"[\w./~ -]+"
# MLflow takes these too: a folder, and the name of a server on SageMaker.
_WITHOUT_A_HOST = re.compile(rf"(?:file:|~){_FILE}|arn:aws[\w-]*:sagemaker:[\w-]+:\d+:[\w/-]+")
# Option → its safe values. None makes a driver load code, as `plugin` or a driver's path would.
_OPTIONS = {
    **dict.fromkeys(
        (
            *("sslmode", "ssl", "ssl_mode", "ssl_disabled", "ssl_verify_cert", "gssencmode"),
            *("ssl_verify_identity", "ssl_check_hostname", "channel_binding", "encrypt"),
            *("trustservercertificate", "trusted_connection", "target_session_attrs"),
            *("timeout", "connect_timeout", "read_timeout", "write_timeout", "keepalives"),
            *("keepalives_idle", "keepalives_interval", "keepalives_count", "check_same_thread"),
            *("application_name", "charset", "client_encoding", "port", "dbname", "database"),
            *("version", "api-version", "revision", "ref", "format", "split", "config", "lang"),
            *("raw", "download", "dl", "page", "limit", "offset", "region"),
        ),
        _WORD,
    ),
    **dict.fromkeys(
        ("sslrootcert", "sslcert", "sslkey", "sslcrl", "ssl_ca", "ssl_cert", "ssl_key"), _FILE
    ),
    **dict.fromkeys(("host", "hostaddr", "unix_socket"), r"[\w./:-]+"),
    "user": _USER,
    "driver": r"(ODBC[ +]Driver[ +]\d+[ +]for[ +])?SQL[ +]Server|FreeTDS",
    "options": r"-c[ +]?search_path=[\w,]+",
}
# These only help to find where the options begin; one that is not listed is dropped all the same.
_CREDENTIAL = r"[\w.-]{0,40}(?:token|secret|passw(?:or)?d|pwd|key|sig|signature|auth|credential)"
_KNOWN_OPTION = re.compile(rf"(?i)[?&;#](?:{_CREDENTIAL}|{'|'.join(_OPTIONS)})=")
_ESCAPED_CREDENTIAL = re.compile(rf"(?i)%(?:3F|26|3B|23){_CREDENTIAL}(?:=|%3D)")
_PROSE = ("description", "system_prompt", "chat")
_PLAIN_CREDENTIAL = re.compile(rf"(?i)://\S*(?:@|[?&;#]{_CREDENTIAL}=)")
# In running text an address ends at a space, unless that is within a password.
_IN_TEXT = re.compile(
    rf"{_SCHEME}(?:[^\s/:@]+:(?!\d{{1,5}}(?![^\s/,.)]))(?:(?!://)[^\n@]){{0,200}}@)?\S*"
)


def strip_credentials(address: str) -> str:
    """The safe parts of one address, which need not have a scheme.

    `postgresql://me:pw@db/runs?sslmode=require&x=y` gives `postgresql://me@db/runs?sslmode=require`.
    Where host and credentials cannot be told apart, `REDACTED` stands for both.
    """
    if _WITHOUT_A_HOST.fullmatch(address):
        return address
    scheme = match[0] if (match := re.match(_SCHEME, address)) else ""
    rest = address.removeprefix(scheme)
    end = option.start() if (option := _KNOWN_OPTION.search(rest)) else len(rest)
    at = _end_of_login(scheme, rest[:end])
    if at is None:
        return scheme + REDACTED
    user = rest[:at].removesuffix("@").partition(":")[0]
    named = _HAS_ACCOUNTS.match(scheme) and re.fullmatch(_USER, unquote(user))
    # A local file's name may hold any mark but the question mark.
    marks = r"\?|[&;#][\w.-]+=" if rest.startswith("/") else r"[?;#]|&[\w.-]+="
    location = re.split(marks, rest[at:])[0]
    options = re.findall(r"[?&;#][^?&;#]*", rest[at + len(location) :])
    host, slash, path = location.partition("/")
    if not all(map(_HOST.fullmatch, host.split(","))):
        return scheme + REDACTED
    path = _ESCAPED_CREDENTIAL.split(path)[0]
    return f"{scheme}{f'{user}@' if named else ''}{host}{slash}{path}{_safe_options(options)}"


def contains_credentials(text: str) -> bool:
    """Whether running text has an address with a part that is not known to be safe."""
    return scrub(text) != text


def find_credentials(value: Any) -> Iterator[str]:
    """The texts among nested settings that `contains_credentials` is true of.

    The links in prose, such as a system prompt, may have any option but a credential's.
    """
    if isinstance(value, dict):
        for key, item in value.items():
            is_prose = key in _PROSE and not _PLAIN_CREDENTIAL.search(str(item))
            yield from () if is_prose else find_credentials(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from find_credentials(item)
    elif isinstance(value, str) and contains_credentials(value):
        yield value


def scrub(value: Any) -> Any:
    """A copy of a text, or of nested settings, with every address in it without credentials."""
    if isinstance(value, dict):
        return {scrub(key): scrub(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [scrub(item) for item in value]
    if not isinstance(value, str) or "://" not in value:
        return value
    if re.match(_SCHEME, value) and value.count("://") == 1 and "\n" not in value:
        return strip_credentials(value)
    return scrub_text(value)


def scrub_text(text: str) -> str:
    """As `scrub`, for a message, in which an address is followed by other words."""

    def clean(match: re.Match[str]) -> str:
        address = match[0].rstrip(".,:;)]'\"")
        if address.endswith(REDACTED[:-1]):
            address = match[0][: len(address) + 1]
        return strip_credentials(address) + match[0][len(address) :]

    return _IN_TEXT.sub(clean, text) if "://" in text else text


def _end_of_login(scheme: str, rest: str) -> int | None:
    """Where the host begins, after any `user:password@`. None if that could be in two places."""
    authority = re.split(r"[/?;#]", rest)[0]
    last = rest.rfind("@") + 1
    host = authority.rpartition("@")[2]
    if last <= len(authority) or not _HOST.fullmatch(host):
        return last
    # An @ comes later than what reads as a host: it is in the path, or that host is in a password.
    after = rest[len(authority) : last]
    if "@" not in authority and "=" not in after:
        if _HAS_ACCOUNTS.match(scheme) and ":" in host:
            return last
        is_host = not host or "." in host or scheme == "hf://"
        if is_host and ":" not in host and after.startswith("/"):
            return 0
    return None


def _safe_options(options: list[str]) -> str:
    """Each comes with the mark before it. All after a `#` is dropped."""
    kept = []
    for option in options:
        if option.startswith("#"):
            break
        name, _, value = option[1:].partition("=")
        if (values := _OPTIONS.get(name.lower())) and re.fullmatch(values, unquote(value)):
            kept.append(option)
    text = "".join(kept)
    return f"?{text[1:]}" if text.startswith("&") else text
