"""Finds the secrets that need no label: keys in a known format, credentials in URLs and commands, and card numbers."""

import re
from collections.abc import Iterator

from factkeep.language.secrets import values
from factkeep.language.secrets.values import CONTEXT_CHARS, MAX_VALUE_CHARS, Span, alternations, is_placeholder
from factkeep.language.secrets.vocabulary import (
    CALLED_AFTER,
    CALLED_BEFORE,
    CALLED_CARD,
    CALLED_WEBHOOK,
    any_of,
    word_set,
)

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?=(?:\s|\\[rn])*+(?:[\w+/=]{16}|[\w-]{1,20}: ))"
    r".*?(?:-----END [A-Z0-9 ]{0,40}-----|\Z)",
    re.DOTALL,
)
_VENDOR_KEY = re.compile(
    r"(?:(?<![\w-])|(?<=/bot))(?:"
    r"sk-[\w-]{20,}"  # OpenAI, Anthropic and their imitators
    r"|[sr]k_(?:live|test)_\w{16,}|whsec_\w{24,}|sq0(?:atp|csp)-[\w-]{20,}|shp(?:at|ca|pa|ss)_\w{30,}"  # Payments
    r"|gh[pousr]_\w{30,}|github_pat_\w{40,}|gl(?:pat|rt|dt|ptt)-[\w-]{20,}|ATATT[\w=-]{30,}"  # Code hosts
    r"|xox[abceprs]-[\w-]{10,}|xapp-[\w-]{10,}"  # Slack
    r"|[MNO][\w-]{22,27}\.[\w-]{6}\.[\w-]{27,}"  # Discord
    r"|(?!p(?:k|ub)_)[a-z]{2,12}_(?:live|prod|sk|secret)_[A-Za-z0-9]{24,}"  # The many that copy Stripe's form
    r"|\d{8,10}:AA[\w-]{30,}"  # Telegram
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}|1//0[\w-]{30,}"  # AWS, Google
    r"|(?:hf|npm|gsk|r8|lsv2_[a-z]{2}|do[por]_v1|sbp|ntn|secret|lin_api|pcsk|glsa|sk)_[A-Za-z0-9]{30,}\w*"
    r"|(?:xai|pplx|tvly|pypi|nvapi|xkeysib|PMAK|tskey|AGE-SECRET-KEY)-[A-Za-z0-9][\w-]{29,}"
    r"|(?:dckr_pat_|sb_secret_|figd_|hv[sb]\.|dp\.(?:st|pt)\.)[\w.-]{24,}"
    r"|(?:dapi|key-)[0-9a-f]{32}\b|[0-9a-f]{32}-us\d\d?\b|SG\.[\w-]{20,}\.[\w-]{20,}"  # Databricks, mail services
    r"|eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}"  # JSON Web Tokens
    r"|fk_[0-9a-f]{12}-k\d{1,18}_[0-9a-f]{48}"  # Our own users' keys
    r")",
    re.ASCII,
)
_ARGUMENT = r"""(?P<value>"[^"\n]{1,200}"|'[^'\n]{1,200}'|[^\s"'`-][^\s"'`]{0,200})"""
_STRING = r"""(?P<value>"[^"\n]{1,200}"|'[^'\n]{1,200}')"""
_OPTIONS = r"\b(?:[^\n|;&]|\\\n){0,200}?\s"
# Positions that only a credential can fill. Each pattern is tried only if the text has one of its cue words.
_CREDENTIAL_POSITIONS = [
    (word_set(cues), re.compile(pattern))
    for cues, pattern in {
        "://": r"://[^\s:/@]{0,100}:(?P<value>[^\s/\"]{1,200})@(?=[\w\[$<{])",
        "https://": r"https://(?P<value>[\w-]{20,200})@(?!\S{0,40}sentry)",
        "/user:": rf"\bnet use{_OPTIONS}/user:\S{{1,100}} (?!/){_ARGUMENT}",
        "@tcp(": r"\w:(?P<value>[^\s:]{1,100})@tcp\(",
        "authorization": r"(?i:authorization\W{1,6}(?:basic|bearer|token|bot|apikey) )"
        r"(?![A-Za-z][a-z_]*(?![\w=+/.-]))(?P<value>[\w.~+/|:-]{8,}=*)",
        "mysql mariadb 7z": rf"\b(?:mysql\w{{0,9}}|mariadb|7z){_OPTIONS}-p{_ARGUMENT}",
        "sshpass login mongo": rf"\b(?:sshpass|(?:docker|podman|az|oc|cf|registry) login|mongo\w{{0,9}})"
        rf"{_OPTIONS}-p ?{_ARGUMENT}",
        "zip sqlcmd mosquitto ipmitool": rf"\b(?:(?:un)?zip|sqlcmd|mosquitto_[ps]ub|ipmitool){_OPTIONS}-P ?{_ARGUMENT}",
        "redis-cli": rf"\bredis-cli{_OPTIONS}-a {_ARGUMENT}",
        "ldap": rf"\bldap[a-z]{{3,6}}{_OPTIONS}-w {_ARGUMENT}",
        "curl": rf"\bcurl{_OPTIONS}(?:-u|--user)[ =]?[\"']?[^\s:]{{1,100}}:{_ARGUMENT}",
        "smbclient": rf"\bsmbclient{_OPTIONS}-U ?[\"']?[^\s%]{{1,100}}%{_ARGUMENT}",
        "htpasswd": rf"\bhtpasswd -\w{{0,4}}b\w{{0,4}} (?:\S{{0,100}}[./]\S{{1,100}} )?[\w-]{{1,100}} {_ARGUMENT}",
        "passw sudo": r"\becho (?:-n )?[\"']?(?:\w{1,40}:)?(?P<value>[^\s\"']{1,200})[\"']? ?\| ?"
        r"(?:sudo -S|(?:sudo )?chpasswd|[^\n|]{0,100}--password-stdin)",
        "identified": rf"(?i:\bidentified (?:with \w{{1,40}} )?by ){_STRING}",
        "securestring": rf"(?i:ConvertTo-SecureString (?:-String )?){_STRING}",
        # A call that takes an account and then its password: `smtp.login("me", "...")`.
        "login auth credential wifi": r"(?i:login|auth(?:enticate)?|credentials?|wifi\.begin)(?: ?= ?)?\( ?"
        rf"[^\s,()]{{1,100}}, ?{_STRING}",
        "connect mysqli": r"(?:[Cc]onnect(?:ion)?|mysqli)\((?:[^\s,()]{1,200}, ?){2}"
        r"[\"'](?P<value>(?=[^\s\"']{0,50}\d)[^\s\"'/]{6,100})[\"']",
        "jwt.": rf"\bjwt\.(?:sign|verify|encode|decode)\((?:\w{{1,40}}|\{{[^{{}}]{{0,200}}\}}), ?{_STRING}",
        "sqlplus": r"\bsqlplus (?:-\w )?\w{1,40}/(?P<value>[^\s@]{1,100})",
        "ssh-keygen": rf"\bssh-keygen{_OPTIONS}-[NP] {_ARGUMENT}",
        "wifi:": r"WIFI:(?:[A-Z]:[^;\n]{0,60};){0,4}P:(?P<value>[^;\n]{1,100})",
        ":5432: pgpass": r"(?<![\w.*:-])[\w.*-]{1,100}:(?:\d{4}|\*):[\w*-]{1,100}:[\w.-]{1,100}:(?P<value>\S{1,200})",
    }.items()
]
_CREDENTIAL_CUE = re.compile(any_of(cue for cues, _ in _CREDENTIAL_POSITIONS for cue in cues))
# Whoever knows a webhook's address can post to it.
_URL_PATH = re.compile(r"https?://[\w.:-]{1,200}/(?P<path>[\w/@.-]{16,400})", re.ASCII)
_CARD = re.compile(
    r"(?<![A-Za-z\d_.+/-])(?P<number>(?:4\d|5[1-5]|2[2-7]|3[04-8]|6[0245])"
    r"(?:\d{11,17}|\d\d(?P<gap>[ .-])\d{4,6}(?P=gap)\d{4,5}(?:(?P=gap)\d{4})?))(?![A-Za-z\d_-]|\.\d|(?P=gap)\d{4}\b)"
    r"(?:[ ,|]{1,3}(?:\w{3,7}:? )?\d\d/\d\d(?:\d\d)?[ ,|]{1,3}(?P<cvv>\d{3,4})\b)?"
)
_INSIDE_IBAN = re.compile(r"\b[a-z]{2}\d\d(?: [a-z\d]{4})* $")
# Quick checks that skip most messages: every vendor's key has a long run, and every card number has four digits.
_LONG_RUN = re.compile(r"[\w.:/-]{15}", re.ASCII)
_FOUR_DIGITS = re.compile(r"[0-9][0-9]{3}")


def find_known_formats(text: str) -> Iterator[Span]:
    if "PRIVATE KEY" in text:
        yield from (key.span() for key in _PRIVATE_KEY.finditer(text))
    if _LONG_RUN.search(text):
        for key in _VENDOR_KEY.finditer(text):
            # Documentation writes "sk-your-key-goes-here" and "ghp_xxxx...".
            if alternations(key[0][:MAX_VALUE_CHARS]) >= 3 and not re.search(r"([xX0])\1{7}|EXAMPLE$", key[0][-30:]):
                yield key.span()
    if "hook" in (lower := values.lowercase(text)):
        yield from _webhook_secrets(text, lower)
    if _CREDENTIAL_CUE.search(lower):
        for cues, pattern in _CREDENTIAL_POSITIONS:
            for found in pattern.finditer(text) if any(cue in lower for cue in cues) else ():
                start, end = found.span("value")
                if text[start] in "\"'":
                    start, end = start + 1, end - 1
                if not is_placeholder(text[start:end]):
                    yield start, end


def _webhook_secrets(text: str, lower: str) -> Iterator[Span]:
    """The path of a webhook's address, from its first random segment on."""
    for url in _URL_PATH.finditer(text):
        for segment in re.finditer(r"[\w@-]{16,}", url["path"]):
            start = url.start("path") + segment.start()
            is_hook = "hook" in lower[url.start() : start] or CALLED_WEBHOOK.search(
                values.text_before(lower, url.start())
            )
            if is_hook and values.is_random(segment[0]):
                yield start, url.start("path") + len(url["path"].rstrip("."))
                break


def find_card_numbers(text: str) -> Iterator[Span]:
    for card in _CARD.finditer(text) if _FOUR_DIGITS.search(text) else ():
        before = text[max(0, card.start() - CONTEXT_CHARS) : card.start()].lower()
        after = text[card.end("number") : card.end("number") + CONTEXT_CHARS].lower()
        if _INSIDE_IBAN.search(before) or CALLED_BEFORE.search(before) or CALLED_AFTER.match(after):
            continue
        digits = re.sub(r"\D", "", card["number"])
        # Only American Express and Diners have fewer than 16 digits. An IMEI has 15, and passes the same check.
        lengths = {"34": (15,), "37": (15,), "30": (14,), "36": (14,), "38": (14,)}.get(digits[:2], (16, 19))
        # A number that is called a card is one even with a typing error, since the rest of it is right.
        if len(digits) in lengths and (_passes_luhn(digits) or CALLED_CARD.search(before)):
            yield card.span("number")
            if card["cvv"]:
                yield card.span("cvv")


def _passes_luhn(number: str) -> bool:
    """The check digit of a card number, which nine in ten other numbers fail."""
    digits = [int(digit) for digit in reversed(number)]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
