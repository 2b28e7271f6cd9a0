"""Masks passwords, keys, PINs and card numbers in text and in JSON data.

A secret is found in one of three ways:

1. By its format: a vendor's key, or a place that only a credential can fill, as in `https://user:HERE@host`.
2. By its check digit, if it is a card number that the words around it do not call something else.
3. By a label, such as "password" or `JWT_SECRET`. The looser a value's tie to the label, the more it has to look like
   a secret: any word will do after `password=`, but only something like "Tr0ub4dor&3" later in the sentence.

Randomness alone never counts, so a UUID or a commit hash stays. Each search around a label has a fixed reach, which
keeps the time linear in the length of the text.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, IntEnum, auto
from itertools import groupby, islice, takewhile
from typing import Any, NamedTuple

MASK = "[secret]"


class _Kind(Enum):
    """What a label announces."""

    PASSWORD = auto()
    SEED = auto()  # A wallet's recovery words.
    CODE = auto()  # A PIN, a door code, a backup code.
    KEY = auto()  # Certainly a credential: "API key", `CLIENT_SECRET`.
    TOKEN = auto()  # Often one: "token", "secret".
    VAGUE = auto()  # Seldom one: "key", "session".
    LOGIN = auto()  # An account, whose password may follow its name.


class _Tie(IntEnum):
    """How a sentence connects a later word to a label."""

    NONE = auto()  # "my password for Office365"
    NEAR = auto()  # "wifi password cabin X"
    POINTED_AT = auto()  # "I reset my password. The new one is X"
    INTRODUCED = auto()  # "the password I use at work is X"


class _Shape(IntEnum):
    """How much a value looks like a secret when it is seen alone."""

    NONE = auto()  # A placeholder, a reference, code, a path or an address.
    WORD = auto()  # sunshine
    NUMBER = auto()  # 829471
    MIXED = auto()  # hunter2
    STRONG = auto()  # Tr0ub4dor&3
    RANDOM = auto()  # 9fceb02d0ae598e95dc970b7


def _words(text: str) -> frozenset[str]:
    """The words of a list, in which "_" joins the parts of a phrase."""
    return frozenset(word.replace("_", " ") for word in text.split())


def _any_of(words: Iterable[str]) -> str:
    """A pattern for the longest of the words. Grouped by first letter, it rules out a position in a few steps."""
    ordered = sorted(words, key=lambda word: (word[0], -len(word), word))
    groups = groupby(ordered, key=lambda word: word[0])
    return "|".join(f"{first}(?:{'|'.join(re.escape(word[1:]) for word in group)})" for first, group in groups)


# ======================================================================================================================
# Human language: every word list and pattern that depends on one is here, in lower case. English is covered in depth,
# and other languages as far as their labels and commonest small words.
# ======================================================================================================================

_PASSPHRASES = _words("passphrase pass_phrase")
_ENGLISH_PASSWORDS = _PASSPHRASES | _words(
    "password passwd pasword passwrd passowrd passcode security_question security_answer secret_answer"
)
# Only after these can a password of several plain words be told from a remark, since that takes the English lists.
_ENGLISH_LABELS = _ENGLISH_PASSWORDS | _words("pw pwd pword pswd p/w psk pass key")
# Labels that also count inside a longer word: "PGPASSWORD", "Routerpasswort", "şifrem".
_LONG_LABELS = {
    _Kind.PASSWORD: _ENGLISH_PASSWORDS
    | _words(
        """passwort kennwort mot_de_passe contraseña contrasena palavra-passe wachtwoord hasło lösenord adgangskode
        passord salasana jelszó şifre sifre kata_sandi mật_khẩu пароль парола κωδικός סיסמה סיסמא كلمة_المرور كلمة_السر
        رمز_عبور पासवर्ड รหัสผ่าน 密码 密碼 口令 パスワード 비밀번호 비번 암호"""
    ),
    _Kind.CODE: _words("geheimzahl geheimnummer pincode pinkod 暗証番号 验证码 安全码 인증번호"),
    _Kind.TOKEN: _words("токен 密钥 令牌 トークン apiキー 토큰"),
}
# Labels that must be a whole word, or a whole part of an identifier: "pin", but not "spin".
_SHORT_LABELS = {
    _Kind.PASSWORD: _words(
        "pw pwd pword pswd p/w psk mdp senha haslo heslo parola parolam dbpass storepass keypass requirepass sshpass"
    ),
    _Kind.SEED: _words("seed mnemonic recovery_phrase recovery_words secret_phrase backup_phrase"),
    _Kind.CODE: _words(
        """pin mpin пин puk cvv cvv2 cvc cvc2 otp keypad lockbox padlock keycode cryptogramme bike_lock
        digits_on_the_back door_opens_with unlocks_with"""
    ),
    _Kind.KEY: _words("apikey authtoken accesstoken secretkey accesskey privatekey apitoken masterauth"),
    _Kind.TOKEN: _words("token secret pass clave bearer jeton"),
    _Kind.VAGUE: _words("key tokens session sessionid phpsessid jsessionid sid sig appid auth pat cookie clé ключ"),
    _Kind.LOGIN: _words("login log_in logon sign_in logged_in creds credential credentials username wifi wi-fi unlock"),
}
# Tokens that may be as short as a password.
_SHORT_TOKENS = _words("pass clave")
# As a value, this label is no placeholder: `PASSWORD=secret`. As a label, it can take any string.
_SECRET = "secret"
_PRODUCTS = _words("1password")
# "Code" is a label only near something that it opens. A "locker code" is left out: it guards little, and people ask
# to have it remembered.
_CODE_WORDS = _words("code codes combination combo código codigo codice kod kode koden koodi код")
_LOCKS = re.compile(
    r"\b(?:door|gate|alarm|garage|(?:pad|un)?lock(?:box)?|locker(?= comb)|safe|keypad|key ?box|entry|entrance|building"
    r"|access|security|backup|recovery|verification|2fa|mfa|one.time|authenticat|sms|voicemail|disarm|secret"
    r"|suitcase|carte|porte|portail|immeuble|digi|coffre|puerta|portal|alarma|seguridad|caja|segurança|porta|cofre"
    r"|sicurezza|allarme|cancello|tür|haustür|tresor|zugangs|sicherheits|deur|kluis|port)"
    r"(?:s|or|ion)?(?:\b|(?=[ck]od))|домофон|двер|сейф"
)
# The word before a label can make it certain ("API key") or harmless ("cache key").
_SECRET_QUALIFIERS = _words(
    """api secret access private auth client app master admin root signing encryption license licence product account
    subscription refresh bearer bot webhook jwt session consumer service shared recovery personal deploy totp 2fa"""
)
_NETWORKS = _words("wifi fi wlan wpa wpa2 wep network wireless")
_PASSWORD_QUALIFIERS = {"key": _NETWORKS, "pass": _NETWORKS | _words("db smtp mail ftp ssh sudo become router")}
_HARMLESS_QUALIFIERS = _words(
    """public pub publishable site host idempotency cache primary foreign sort partition row object s3 routing dedup
    issue project gpg pgp kms page next continuation sync pagination cursor unexpected pad eos bos design boarding
    gym bus season day rail travel parking ski random error exit status zip postal post area country dialing promo
    discount coupon voucher referral tracking booking confirmation reservation source color colour swift tax fault
    qr"""
)
# A name that starts with one of these is a setting: `showPassword`, `existingSecret`.
_OPENS_A_SETTING = _words("existing use has is show hide require min max no forgot")
# The word after a label can show that something else is meant: "password policy", `TOKEN_URL`.
_OTHER_THINGS = _words(
    """file path dir url uri endpoint link id ids name names label field input placeholder prompt hint text message
    type format length len min max size count limit usage policy rule rules regex pattern strength manager
    managers hash hashes hashing digest salt algorithm encoder expiry expiration expires timeout ttl lifetime age
    header prefix ref arn version fingerprint thumbprint address contract error ticket case order reference page
    form screen authentication required enabled env var user username email ssid network host server port commit
    branch model serial build date time provider mode method flag option argument parameter command cmd store
    vault generator"""
)
_LINKING_VERBS = _words(
    """is was are be it's it’s its ist lautet war est c'est es era é è e' jest je är er on là adalah είναι это هي هو"""
)
_PREPOSITIONS = _words(
    """for to on of at in from by since until before after about into via per than under over like ending für von vom
    zum de del du des pour para do da di della per van voor dla от для"""
)
_DETERMINERS = _words("a an the my your our his her their this that every each any no mein meinem mon ma mi el la le")
_CONJUNCTIONS = _words("and but so because if when while although then und aber et mais y e och pero maar но")
# These hand over a value in a later clause: "I reset my password and now it is X", "the PDF has a password, use X".
_POINTERS = re.compile(
    r"\b(?:(?:it|one|new|old|mine|which|now) (?:is|was|to|with|be)(?: now| still)?|it['’]?s|use|try|tried|type|typed"
    r"|enter|or)\W*$"
)
_CHANGE = re.compile(r"\b(?:chang|set|reset|updat|switch|rotat)")
_ALSO_A_VERB = _words("to")  # Polish
_FROM_AND_TO = _words("from to")
_AS_USER_WITH = re.compile(r" (?:as|with|using) \S{1,60} (?:and|with|using) ")
_SETTER = re.compile(r"(?:set|with)\w*$")
_AFTER_USER = re.compile(r"(?:\b(?:user|username|login|connect|ssid) (?:\S+|\"[^\"]+\"|'[^']+')|@\S+) $")
# Between a label and its value: "(password) for the bank is (X)".
_IS = re.compile(
    r"(?:['’]s|(?: (?:for|to|on|of|at|in|i|we|you|she|he|they|du|de|del|für|vom|van|voor|do|da|di|della|от|для)"
    r"(?: [\w.@'’-]{1,40}){1,6}?)?"
    r"(?: (?:(?:is|was|has been) (?:set|changed|reset) to|is|was|are|will be|(?P<to>to)"
    r"|(?P<foreign>ist|lautet|est|c'est|es|é|è|är))(?: now| still| just| actually| literally)?:?|:))\s+"
)
# Between a value and its label: "(X) is my wifi (password)", or in a question "is (X) a strong (password)".
_IS_THE = re.compile(
    r"(?<!\S)(?P<value>\d[\d -]{2,20}\d|\"[^\"]+\"|'[^']+'|\S+?)"
    r"(?:,? (?:that['’]s|that is)| (?P<is>is|was|ist|est|es|é|è)| as| be| (?P<for>for)| [-–—←]| <-+"
    r"|(?P<asked>)(?= (?:an?|the|my) )) "
    r"(?:(?:the|my|our|your|his|her|their|das|mein|le|mon|la|mi|minha|(?P<any>an?)) (?:[\w'’-]+ ){0,3})?$"
)
# Talk of passwords in general gives none away: "a good password is ...", "if the password is ...".
_IN_GENERAL = re.compile(r"\b(?:an?|every|each|any|no|if|when|whether|unless|once|what|which|whose) (?:\w+ ){0,2}$")
_SMALL_WORDS = (
    _PREPOSITIONS
    | _DETERMINERS
    | _CONJUNCTIONS
    | _words(
        """not too very quite pretty just only also still already always never now again enough with without as or
        what where which how why who it there here something nothing anything whatever must should can can't will
        more less most best today yesterday last next soon somewhere nowhere everywhere one i we you they he she
        is are was has have do does don't please btw lol thanks ok okay though anyway all both either way much
        kind sort up out off down n/a yes niet te nog nicht zu sehr pas trop muy demasiado não muito non troppo"""
    )
)
# After a password, these start an aside. Any other small word continues a sentence that the "password" began.
_AFTERTHOUGHTS = _CONJUNCTIONS | _words("today yesterday last now please btw lol thanks ok i")
_ENDS_PASSWORD = _AFTERTHOUGHTS | _words("for case by")
_PLURAL = re.compile(r"passwords|codes")
# What is said about a password rather than as one. Participles, adverbs and contractions are told by their endings.
_DESCRIPTIONS = _words(
    """correct incorrect valid invalid secure insecure wrong right weak strong safe unsafe long short old new lost
    gone fine good bad easy hard simple complex empty blank private public different same case sensitive important
    unique optional mandatory necessary problem issue forgotten stolen broken written kept sent set reset unset
    hidden shown given known unknown chosen taken held put left read built made told random temporary plain
    plaintext text visible due ready below above inside elsewhere terrible awful obvious similar identical common
    default dead lowercase uppercase numeric alphanumeric longer shorter stronger weaker better worse part mine
    yours bent stuck missing working failing expiring changing expired changed required updated saved hashed
    encrypted see ask use click check enter type choose contact try go run call get create change leave minimum
    maximum string str text varchar bytes int number bool boolean none null nil undefined true false any await tbd
    todo falsch abgelaufen ungültig sicher weg richtig leer erforderlich verlopen fout onjuist ongeldig vergeten
    kwijt expiré invalide faux obligatoire oublié incorrecta incorrecto correcta inválida segura débil obligatoria
    errada incorreta fraca expirada obrigatória scaduta sbagliata errata"""
)
_INFLECTED = re.compile(r"(?:[a-z]+-)?[a-z]{2,}(?:(?<!e)ed|[ai]ble|less|sitive)|(?i:[a-z]+['’](?:t|s|re|ll|ve|m|d))")
# Many nouns and names end like this too ("lightning", "emily"), so these count only if more words follow.
_MAYBE_INFLECTED = re.compile(r"(?i:[a-z-]{2,}(?:ed|ing|ous|ful|[st]ive|ly))")
_UNITS = re.compile(
    r" ?(?:%|(?:char(?:acter)?|digit|letter|bit|byte|token|time|attempt|second|minute|hour|day|week|month|year|dollar"
    r"|euro|line|word|user)s?\b|位|文字|자리)"
)
# After digits that identify something rather than open it: "pin 1024 of the chip", "code 403 means".
_NUMBERS_SOMETHING = re.compile(r" (?:of|means)\b")
# A value made of nothing but these and labels only names a secret: "my-api-key".
_SAMPLE_WORDS = _words("my some the test fake dummy sample value db")
_PLACEHOLDER_WORDS = re.compile(
    r"(?<![a-z])(?:(?:your|insert|paste|enter)(?:[ _-]|pass|api|key|token|secret)"
    r"|(?:change|replace)[ _-]?(?:me|this|with)(?![a-z\d])"
    r"|(?:placeholder|redacted|todo)(?![a-z\d]))|[ _-]here$|example(?:key)?$"
)
# In India a PIN is also a postal code.
_PIN = re.compile(r"\bpin")
_POSTAL = re.compile(
    r"\b(?:road|rd|street|st|lane|nagar|marg|colony|sector|layout|flat|floor|district|village|city|address|area|postal"
    r"|deliver\w*|ship\w*|courier|parcel|live|india|delhi|mumbai|bengaluru|bangalore|chennai|kolkata|hyderabad|pune"
    r"|pradesh|karnataka|maharashtra|kerala|nadu|gujarat|pin ?code)\b"
)
_TAKES_A_PIN = re.compile(r"\b(?:atm|upi|card|debit|bank\w*|sim|phone|iphone|ipad|tablet|laptop|login|app|wallet)\b")
_CARD_WORDS = re.compile(
    r"card|visa|amex|discover|debit|credit|\bcc\b|\bexp|cv[vc]|karte|carte|carta|cartão|tarjeta|kaart|карт|卡|カード|카드"
)
# What else a long number can be called. A gift card or a SIM card is no payment card.
_OTHER_NUMBERS = (
    r"(?:order|invoice|tracking|parcel|package|shipment|ticket|booking|confirmation|reference|ref|transaction|receipt"
    r"|serial|imei|iccid|iban|account|policy|claim|case|customer|member|membership|loyalty|rewards|library|gift|sim"
    r"|flyer|barcode|sku|meter|patient|employee|student|permit|contract|record|voucher|timestamp|seed|id|fedex|dhl|usps|bestellung|bestell|rechnungs|sendungs|commande|pedido"
    r"|ordine|заказа?|订单|注文)"
)
_NUMBER_WORDS = r"(?:card|number|no|nr|num|id|code|is|was|nummer|ist|est|es|é|号|番号|是|は)"
_CALLED_BEFORE = re.compile(rf"(?<![a-z]){_OTHER_NUMBERS}(?:[\W_]*{_NUMBER_WORDS})*[\W_]*$")
_CALLED_AFTER = re.compile(rf" (?:is|was) (?:my|the|our) {_OTHER_NUMBERS}\b")
_CALLED_CARD = re.compile(rf"(?:{_CARD_WORDS.pattern})(?:[\W_]*{_NUMBER_WORDS})*[\W_]*$")
# No wallet's word list has these, and twelve words of prose seldom go without them.
_NOT_SEED_WORDS = _words("the and but for was are with have has not from your should would could")

# ======================================================================================================================
# Formats and syntax, which are the same in every language
# ======================================================================================================================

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
    r"|xox[abceprs]-[\w-]{10,}|xapp-[\w-]{10,}|https://hooks\.slack\.com/(?:services|workflows)/[\w/]{20,}"  # Slack
    r"|https://discord(?:app)?\.com/api/webhooks/\d+/[\w-]{20,}|[MNO][\w-]{22,27}\.[\w-]{6}\.[\w-]{27,}"  # Discord
    r"|(?!p(?:k|ub)_)[a-z]{2,12}_(?:live|prod|sk|secret)_[A-Za-z0-9]{24,}"  # The many that copy Stripe's form
    r"|\d{8,10}:AA[\w-]{30,}"  # Telegram
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}|1//0[\w-]{30,}"  # AWS, Google
    r"|(?:hf|npm|gsk|r8|lsv2_[a-z]{2}|do[por]_v1|sbp|ntn|secret|lin_api|pcsk|glsa|sk)_[A-Za-z0-9]{30,}\w*"
    r"|(?:xai|pplx|tvly|pypi|nvapi|xkeysib|PMAK|tskey|AGE-SECRET-KEY)-[A-Za-z0-9][\w-]{29,}"
    r"|(?:dckr_pat_|sb_secret_|figd_|hv[sb]\.|dp\.(?:st|pt)\.)[\w.-]{24,}"
    r"|(?:dapi|key-)[0-9a-f]{32}\b|[0-9a-f]{32}-us\d\d?\b|SG\.[\w-]{20,}\.[\w-]{20,}"  # Databricks, mail services
    r"|eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{8,}"  # JSON Web Tokens
    r")",
    re.ASCII,
)
_ARGUMENT = r"""(?P<value>"[^"\n]{1,200}"|'[^'\n]{1,200}'|[^\s"'`-][^\s"'`]{0,200})"""
_STRING = r"""(?P<value>"[^"\n]{1,200}"|'[^'\n]{1,200}')"""
_OPTIONS = r"\b(?:[^\n|;&]|\\\n){0,200}?\s"
# Places that only a credential can fill, each under the words without which it need not be looked for.
_SLOTS = [
    (_words(cues), re.compile(pattern))
    for cues, pattern in {
        "://": r"://[^\s:/@]{0,100}:(?P<value>[^\s/\"]{1,200})@(?=[\w\[$<{])",
        "@": r"@[\w-]{1,60}(?:\.[a-z]{2,20}){1,3} / "  # An e-mail address and its password
        r"(?P<value>(?=\S{0,40}[A-Za-z])(?=\S{0,40}\d)[^\s/]{6,40})(?<![.,])(?!\S*\.[a-z])",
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
        ":5432:": r"(?m:^[\w.*-]{1,100}:5432:[\w*-]{1,100}:[\w.-]{1,100}:(?P<value>\S{1,200}))",  # .pgpass
    }.items()
]
_SLOT_CUE = re.compile(_any_of(cue for cues, _ in _SLOTS for cue in cues))
_CARD = re.compile(
    r"(?<![A-Za-z\d_.+/-])(?P<number>(?:4\d|5[1-5]|2[2-7]|3[04-8]|6[0245])"
    r"(?:\d{11,17}|\d\d(?P<gap>[ .-])\d{4,6}(?P=gap)\d{4,5}(?:(?P=gap)\d{4})?))(?![A-Za-z\d_-]|\.\d|(?P=gap)\d{4}\b)"
    r"(?:[ ,|]{1,3}(?:\w{3,7}:? )?\d\d/\d\d(?:\d\d)?[ ,|]{1,3}(?P<cvv>\d{3,4})\b)?"
)
_INSIDE_IBAN = re.compile(r"\b[a-z]{2}\d\d(?: [a-z\d]{4})* $")
# Every vendor's key has the first and every card number the second, and most messages have neither.
_LONG_RUN = re.compile(r"[\w.:/-]{15}", re.ASCII)
_FOUR_DIGITS = re.compile(r"[0-9][0-9]{3}")

_LABEL_KINDS = {
    word: kind for labels in (_LONG_LABELS, _SHORT_LABELS) for kind, words in labels.items() for word in words
} | dict.fromkeys(_CODE_WORDS, _Kind.CODE)
_NAMES_OF_SECRETS = {*_LABEL_KINDS, *_SECRET_QUALIFIERS, *_SAMPLE_WORDS} - {"admin", "root", "master"}
_INSIDE_WORDS = frozenset().union(*_LONG_LABELS.values())
_LABEL = re.compile(_any_of(_LABEL_KINDS))
_REST_OF_NAME = re.compile(r"(?:[A-Za-z\d_]|-(?=[a-z]{2,20}\b)){0,40}")
_NAME_PART = re.compile(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*(?![a-z])|\d+[a-z]*")
_ASSIGNMENT = re.compile(
    r"""\\?["']?(?:\s{1,40}value: | value=|, ?"value": ?)"""  # Name and value as two fields
    r"""|\\?["'], ?(?=["'][^"'\n]{1,200}["'] ?\))"""  # define("PASSWORD", "X")
    r"""|\((?=["'])|>(?=[^\s<]{1,200}</)"""  # setPassword("X"), <password>X</password>
    r"""|[\\"'\]*`]{0,4}(?: \([^()\n]{1,40}\)|\[\d{0,3}\]|: ?&?[\w\[\]]{1,20}(?= = ))?[ \t]{0,40}"""
    r"(?:=>|:=|=(?!=)|:(?!:)|：|->|→)(?:\*\*(?=\s)|[>|]-?(?=\n))?[ \t]{0,40}"
)
_NEXT_LINE = re.compile(r"\**[ \t]{0,40}(?:\r?\n[ \t]{0,40}){1,2}(?:```\w{0,20}\n)?(?:[-*>] )?")
_ALONE_ON_LINE = re.compile(r"[.*]{0,2}[ \t\r]{0,40}(?:\n|\Z)")
# Before a label that takes its value after a space: `--password X`, `ENV PASSWORD X`.
_FLAG = re.compile(r"(?:(?<!\S)--?|\b(?:env|define) )[\w.-]*$")
_ENDS_CLAUSE = re.compile(r"[,.;\n]|\Z")
_NEW_SPEAKER = re.compile(r"\n *$|\?\s+\w{1,12}: $")
_FIELD = re.compile(r"[A-Za-z_.]+=(?!=|$)|[A-Z_]+=$|.*,.*,")
_LINE_OF_CODE = re.compile(r"\([^)]*$|[{;]\s|\b(?:self|this)\.|\b(?:const|let|var) ")
_ACCOUNT_AND_SEPARATOR = re.compile(r"[ :*](?:[^\n/.]|\.\w|(?<=:)\n){0,50}?\w\w[`'\"]?(?: ?/ ?|:)(?=[^\s/\\])")
_PASSWORD_SYMBOL = re.compile(r"[!@#$%&*]")
# Both cases, a digit and a symbol, with nothing around it that would make it a part of an address or of code.
_UNMISTAKABLE = re.compile(
    r"(?<![^\s\"'`])(?=[\w!@#$%^&*-]{8,40}(?:[\s\"'`]|[.,?](?!\S)|$))"
    r"(?=\S*[a-z])(?=\S*[A-Z])(?=\S*\d)(?=\S*(?:[!@#$%&]|\w\*\w))[A-Za-z\d][\w!@#$%^&*-]+",
    re.ASCII,
)
_QUOTED = re.compile(
    r"""\\"[^"\n]+?\\"|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'|`[^`\n]++`|[“„«「‘][^“„«「‘”»」’\n]++[”“»」’]"""
)
# Unquoted, a value ends at a space, a script that uses no spaces, a tag, or the next field of a URL or a DSN.
_BARE = re.compile(r"(?:(?!</|\)[.\]][a-z(]|\\n|[&;,][A-Za-z][\w ]{0,30}=)[!#-_a-~¡-ԯ€]){1,200}")
_REST_OF_VALUE = re.compile(r"[^\s\"'`”»」&;]*")
_WORD = re.compile(r"[!-~¡-ԯ€’“”]{1,200}|[^\s!-~¡-ԯ€’“”]{1,200}")
_DIGITS = re.compile(r"[#*]?\d(?:(?:[ -]|, (?=\d\d?\b))?\d){2,60}[#*]?(?![A-Za-z\d]|[.,:/]\d)")
_LIST_GAP = re.compile(r"[\s,;]{1,20}(?:[-*] |\d\d?[.)] |[a-z]{1,3} )?")
_SEED_WORDS = re.compile(
    rf"(?<![\w'])(?:(?:\d\d?[.)] ?)?(?!(?:{_any_of(_NOT_SEED_WORDS)})\b)[a-z]{{3,8}}\b[\s,]{{0,3}}){{12,24}}(?<![\s,])"
)
_PLAIN = re.compile(r"(?:[A-Za-zÀ-ɏ]|(?<=\w)['’/_.-](?=\w))+[!?]*")
_PLACEHOLDER = re.compile(
    r"^[\W_]*$|^<.*>$|^\[.*\]$|^\{.*\}$|^%.*%$|^__.*__$|\*{3}|[xX]{4}|_xxx$|^x+$|•|\.{3}|…|\[secret\]"
    r"|\$[{(]|\{\{|^[{<]|#\{|^%[s(]|^\$(?:[A-Z_][A-Z\d_]*|[a-z_][A-Za-z_]*|\d|env:\w+)$|^[:@!][A-Za-z_]+$"
    r"|^\*\w+\*$"
)
_ADDRESS = re.compile(
    r"^[a-z][a-z\d+]*://|^arn:|^(?:~|\.\.?)?/[\w.-]{1,20}(?:/[\w.-]*)*$|^[A-Z]:\\|^#!|^pbkdf2:|^[\w.+-]+@[\w-]+(?:\.[a-z]+)+$"
    r"|^[\w./-]+\.(?:com|org|net|io|dev|local|example|internal|py|[jt]sx?|json|ya?ml|txt|md|pem|key|env|conf|pdf|kdbx)$"
    r"|^(?:pk_(?:live|test)_|ssh-|AAAA[BC]3Nza|(?i:sha\d+|md5)[:-]|0x[\da-fA-F]{40}$|\$(?:2[aby]|argon2\w*|[156y])\$)"
)
_SOURCE_CODE = re.compile(
    r"^[(\[*&!$@]{0,2}[A-Za-z_](?:[\w.]|::|->|\?\.)*(?:[(\[<](?:$|['\"\\)\]$]|[A-Za-z_.*]+\d{0,2}(?:$|\W)|[\d:-]+[)\],]?$))"
    r"|^[a-z_]\w*(?:\.\w+)+\(|^[A-Za-z_.]+\(\)"
    r"|^[$@+]?[A-Za-z_]+(?:(?:\.|->|\?\.|::)[A-Za-z_]+)+!?$|^(?:self|this|process|os|var|config|settings|args)\.|^[(\[]\D*$|^ENC[(\[]"
)
_VARIABLE = re.compile(r"_*[A-Za-z]+(?:_[A-Za-z]+)+|[A-Za-z][a-z]+(?:[A-Z][a-z]+)+|_\w+")
# Letters with digits that are still ordinary text: an algorithm, a version, a ticket, "12-character", "3rd".
_TERM = re.compile(
    r"(?i:(?:argon|sha|md|aes|rsa|pbkdf|base|utf|oauth|wpa|ed|ecdsa|[hre]s|x|tls|ipv|fido|pkcs|chacha|hmac-sha|scram-sha"
    r"|windows|win|office|iso|rfc|gpt|auth|log|cve|ec|esp|gpio|int|uint)[#-]?\d+[a-z]{0,2}(?:[-_/.:][a-z\d]+){0,3})"
    r"|v?\d+(?:[.:/,-]\d+)+(?:T[\d:.]+Z?)?|[A-Z]{2,6}-\d+|\d{1,3}(?:[a-z]{1,2}|\+?(?:-[a-z]+)+|[+%])|[$€£#][\d.,$-]+(?:/[a-z]+)?"
    r"|0x[\dA-Fa-f]{1,8}|1[Pp]assword.*|[23]FA|(?:[a-z_-]+|[A-Z_]+)[>=]?=.*|i(?:Phone|Pad|OS)\d.*"
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")

# How far from a label its value is looked for, in characters: about one long sentence.
_REACH = 120
# Searching a whole sentence is the costly step, so a text gets this many searches, and one more for each sentence's
# length. Only a text that is stuffed with labels runs out, and what directly follows a label is masked even then.
_FREE_SEARCHES = 1000
# How far back the words that qualify a label or a number are looked for.
_CONTEXT = 60

# How much of a value is read to judge it.
_LONGEST = 200

_Span = tuple[int, int]


class _Label(NamedTuple):
    kind: _Kind
    word: str
    start: int
    end: int  # Of the whole name, if the label is part of one.
    in_name: bool  # `DB_PASSWORD` or `apiKey`, rather than a word of a sentence.


class _Value(NamedTuple):
    text: str
    start: int
    end: int
    quote: int = 0  # The width of the quotation marks, which lie outside `start` and `end`.

    @property
    def span(self) -> _Span:
        return self.start, self.end


def masked(text: str) -> str:
    """The text with each secret replaced by `MASK`. Masking the result again changes nothing."""
    # Shortening a text can bring another value within a label's reach. The limit keeps the time linear.
    for _ in range(5):
        before = text
        for find in (_known_formats, _card_numbers, _labelled_values):
            text = _replace(text, find(text))
        if text == before:
            break
    return text


def masked_data(value: Any) -> Any:
    """JSON data with every string in it masked, and the whole of a value whose key names a secret."""
    if isinstance(value, Mapping):
        return {key: _masked_field(str(key), inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [masked_data(inner) for inner in value]
    return masked(value) if isinstance(value, str) else value


def _masked_field(key: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_masked_field(key, inner) for inner in value]
    if isinstance(value, str | int) and not isinstance(value, bool):
        # The field is judged as the line `key="value"` would be.
        line = f'{key}="{value}"'
        lower = _lower(line)
        whole = _Value(str(value), len(key) + 2, len(line) - 1, quote=1)
        labels = (label for label in _labels(key, lower[: len(key)]) if label.end == len(key))
        if any(_fits_assignment(line, lower, label, whole) for label in labels):
            return MASK
    return masked_data(value)


def _replace(text: str, spans: Iterable[_Span]) -> str:
    parts, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            parts += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*parts, text[done:]])


def _lower(text: str) -> str:
    """Lower case with every character in its place. "İ" is the only one that would become two."""
    return text.replace("İ", "i").lower()


def _before(text: str, position: int) -> str:
    """What leads up to the position on its line."""
    return text[max(0, position - _CONTEXT) : position].rpartition("\n")[2]


# Secrets that their format gives away


def _known_formats(text: str) -> Iterator[_Span]:
    if "PRIVATE KEY" in text:
        yield from (key.span() for key in _PRIVATE_KEY.finditer(text))
    if _LONG_RUN.search(text):
        for key in _VENDOR_KEY.finditer(text):
            # Documentation writes "sk-your-key-goes-here" and "ghp_xxxx...".
            if _alternations(key[0][:_LONGEST]) >= 3 and not re.search(r"([xX0])\1{7}|EXAMPLE$", key[0][-30:]):
                yield key.span()
    if _SLOT_CUE.search(lower := text.lower()):
        for cues, slot in _SLOTS:
            for found in slot.finditer(text) if any(cue in lower for cue in cues) else ():
                start, end = found.span("value")
                if text[start] in "\"'":
                    start, end = start + 1, end - 1
                if not _is_placeholder(text[start:end]):
                    yield start, end


def _card_numbers(text: str) -> Iterator[_Span]:
    for card in _CARD.finditer(text) if _FOUR_DIGITS.search(text) else ():
        before = text[max(0, card.start() - _CONTEXT) : card.start()].lower()
        after = text[card.end("number") : card.end("number") + _CONTEXT].lower()
        if _INSIDE_IBAN.search(before) or _CALLED_BEFORE.search(before) or _CALLED_AFTER.match(after):
            continue
        digits = re.sub(r"\D", "", card["number"])
        # Only American Express and Diners have fewer than 16 digits. An IMEI has 15, and passes the same check.
        lengths = {"34": (15,), "37": (15,), "30": (14,), "36": (14,), "38": (14,)}.get(digits[:2], (16, 19))
        # A number that is called a card is one even with a typing error, since the rest of it is right.
        if len(digits) in lengths and (_passes_luhn(digits) or _CALLED_CARD.search(before)):
            yield card.span("number")
            if card["cvv"]:
                yield card.span("cvv")


def _passes_luhn(number: str) -> bool:
    """The check digit of a card number, which nine in ten other numbers fail."""
    digits = [int(digit) for digit in reversed(number)]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


# Finding labels


def _labels(text: str, lower: str) -> Iterator[_Label]:
    position = 0
    while found := _LABEL.search(lower, position):
        word, (start, end) = found[0], found.span()
        # German and Dutch join "code" to what it opens.
        starts_word = word in _CODE_WORDS or _is_boundary(text, start)
        if not (word in _INSIDE_WORDS or (starts_word and _is_boundary(text, end))):
            position = start + 1  # A false match may overlap a true one, as "otp" does in "rootPassword".
            continue
        position = end
        if text[start - 1 : end + 1] == MASK or lower[start - 1 : end] in _PRODUCTS:
            continue
        rest = _REST_OF_NAME.match(text, end) if word.isascii() else None
        suffix = rest[0] if rest else ""
        if len(suffix) > 15 and _is_random(suffix):
            continue  # Any long run of base 64 spells a short label somewhere.
        if kind := _kind(text, lower, found, suffix):
            previous = text[start - 1 : start]
            joined = previous == "_" or (previous.isalpha() and text[start].isupper())
            yield _Label(kind, word, start, end + len(suffix), in_name=joined or "_" in suffix)


def _is_boundary(text: str, position: int) -> bool:
    """Whether a word, or a part of a name in camel case, begins or ends here."""
    left, right = text[position - 1 : position], text[position : position + 1]
    both_letters = left.lower() != left.upper() and right.lower() != right.upper()
    return not both_letters or (right.isupper() and (left.islower() or text[position + 1 : position + 2].islower()))


def _kind(text: str, lower: str, found: re.Match[str], suffix: str) -> _Kind | None:
    """What a label announces, given the words on either side of it. None if it is about something else."""
    word, (start, end) = found[0], found.span()
    kind, qualifier = _LABEL_KINDS[word], _word_before(text, start)
    parts = [part.lower() for part in _NAME_PART.findall(suffix)]
    if kind is _Kind.LOGIN:
        return None if suffix else kind
    if word != "session" and not _OTHER_THINGS.isdisjoint(parts):  # A session's id is itself the secret.
        return None
    if qualifier in _OPENS_A_SETTING and text[start - 1] != " ":
        return None
    if kind is _Kind.PASSWORD:
        # A further part may be a variant (`PASSWORD_PROD`) or a setting (`PASSWORD_STYLE`): the value has to decide.
        return kind if re.fullmatch(r"[a-z]*|_?\d+", suffix) else _Kind.TOKEN
    if qualifier in _HARMLESS_QUALIFIERS:
        return None
    if word in _CODE_WORDS:
        return kind if _LOCKS.search(lower[max(0, start - 25) : end + 30].replace("_", " ")) else None
    if kind not in (_Kind.TOKEN, _Kind.VAGUE):
        return kind
    if suffix:
        return _Kind.TOKEN if qualifier in _SECRET_QUALIFIERS else kind if word != "key" else None
    if word in _PASSWORD_QUALIFIERS and qualifier in _PASSWORD_QUALIFIERS[word]:
        return _Kind.PASSWORD
    ends_variable = kind is _Kind.TOKEN and text[start - 1 : start] == "_" and text[start:end].isupper()
    return _Kind.KEY if ends_variable or qualifier in _SECRET_QUALIFIERS else kind


def _word_before(text: str, position: int) -> str:
    """The word, or the part of a name, that comes just before the position, in lower case."""
    found = re.search(r"([A-Za-z\d]+)[ _.-]?$", text[max(0, position - 20) : position], re.ASCII)
    return _NAME_PART.findall(found[1])[-1].lower() if found else ""


# Finding a label's value


def _labelled_values(text: str) -> Iterator[_Span]:
    lower, last, searches = _lower(text), (0, 0), 0
    for label in _labels(text, lower):
        # A label in a secret is part of the secret ("password=my-token-123"), and one in an ARN part of a name.
        if last[0] <= label.start < last[1] or "arn:" in _before(lower, label.start).rpartition(" ")[2]:
            continue
        assigned = _assigned_value(text, lower, label)
        spans = list(_tied_values(text, lower, label, assigned))
        if searches < _FREE_SEARCHES + label.start // _REACH:
            searches += 1
            spans += _nearby_values(text, lower, label, assigned, found=bool(spans))
        for start, end in spans:
            if end - start > _LONGEST - 10 and (rest := _REST_OF_VALUE.match(text, end)):
                end = rest.end()  # Only its beginning was read.
            yield start, end
            last = max(last, (start, end), key=lambda span: span[1])
    yield from _table_columns(text)


def _tied_values(text: str, lower: str, label: _Label, assigned: _Value | None) -> Iterator[_Span]:
    """What follows the label directly: `password=X`, "the password is X"."""
    if label.kind is _Kind.LOGIN:
        yield from _after_account(text, label)
    elif label.kind is _Kind.SEED:
        yield from _seed_words(text, label)
    elif not assigned:
        yield from _stated_value(text, lower, label)
    elif _fits_assignment(text, lower, label, assigned):
        yield from _with_following(text, lower, label, assigned)


def _nearby_values(text: str, lower: str, label: _Label, assigned: _Value | None, found: bool) -> Iterator[_Span]:
    """What is elsewhere in the label's sentence."""
    if label.kind in (_Kind.PASSWORD, _Kind.LOGIN) and not label.in_name:
        yield from _unmistakable_near(text, label)
    if label.kind in (_Kind.LOGIN, _Kind.SEED):
        return
    if not assigned and _is_in_prose(lower, label):
        yield from _later_in_sentence(text, lower, label)
        yield from _value_before(text, lower, label)
    elif assigned and not (found or label.in_name or assigned.quote) and _shape(assigned.text) is _Shape.WORD:
        yield from _later_in_sentence(text, lower, label)  # "Password: it is X"


def _is_in_prose(lower: str, label: _Label) -> bool:
    """Whether a sentence speaks of the secret itself, and not of a "password reset ticket" or a name in code."""
    is_listed = lower.startswith((",\n", '",', "',"), label.end)
    if is_listed or (label.in_name and not lower.startswith((" ", ":"), label.end)):
        return False
    following = re.match(r"(?: [a-z]{1,20}){1,2}", lower[label.end : label.end + 42])
    nouns = takewhile(lambda word: word not in _SMALL_WORDS, following[0].split() if following else ())
    return _OTHER_THINGS.isdisjoint(nouns)


def _value_at(text: str, position: int) -> _Value | None:
    """The quoted string or the unbroken run of characters that starts here, less the sentence's punctuation."""
    position += text.startswith(("b'", 'b"', "r'", 'r"', "f'", 'f"'), position)
    if quoted := _QUOTED.match(text, position):
        width = 2 if text[position] == "\\" else 1
        return _Value(quoted[0][width:-width], position + width, quoted.end() - width, width)
    # A quotation mark that is never closed, or Markdown's bold type.
    position += 2 if text.startswith("**", position) and text[position + 2 : position + 3].isalnum() else 0
    position += text.startswith(('"', "'"), position)
    if not (bare := _BARE.match(text, position)):
        return None
    value = bare[0].rstrip(".,;:?'") if "..." not in bare[0] else bare[0]
    for opening, closing in ("()", "[]", "{}", ("**", "**")):
        if opening not in value.removesuffix(closing) and value.strip("*"):
            value = value.removesuffix(closing).rstrip(".,;'")
    return _Value(value, position, position + len(value)) if value else None


def _assigned_value(text: str, lower: str, label: _Label) -> _Value | None:
    """The value that syntax ties to the label: `label=X`, `--label X`, or X alone on the next line."""
    before = _before(lower, label.start)
    assignment = _ASSIGNMENT.match(lower, label.end)
    position = assignment.end() if assignment else label.end
    if line := _NEXT_LINE.match(text, position):
        value = _whole_line(text, line.end())
        # A plain word may be the next caption of a form, unless a short label with a colon asks for it.
        is_prompt = assignment and ":" in assignment[0] and len(before) < 20
        return value if value and (is_prompt or _shape(value.text) > _Shape.WORD) else None
    if assignment:
        # `setPassword("X")` takes the secret, but `get_secret("X")` takes its name.
        is_lookup = assignment[0] == "(" and not _SETTER.search(before)
        return None if is_lookup else _value_at(text, position)
    if text.startswith(" ", position) and (_FLAG.search(before) or _AFTER_USER.search(before)):
        value = _value_at(text, position + 1)
        if value and len(value.text) > 2 and not value.text.startswith("-") and value.text not in _OTHER_THINGS:
            return None if _is_remark([value.text]) else value
    return None


def _whole_line(text: str, position: int) -> _Value | None:
    """The value that starts here, if it is all that is left of the line and is no field or row of its own."""
    value, digits = _value_at(text, position), _DIGITS.match(text, position)
    if value and digits and digits.end() > value.end:
        value = _Value(digits[0], *digits.span())
    if not value or _FIELD.match(value.text) or not _ALONE_ON_LINE.match(text, value.end + value.quote):
        return None
    return value


def _fits_assignment(text: str, lower: str, label: _Label, value: _Value) -> bool:
    """Whether a value that is assigned to the label is a literal of the kind that the label announces."""
    shape = _shape(value.text)
    if shape is _Shape.NONE or (not value.quote and _is_reference(text[label.end : value.start], value.text)):
        return False
    match label.kind:
        case _Kind.CODE:
            return _code_at(text, lower, label, value.start) is not None
        case _Kind.TOKEN if not (value.quote and label.word == _SECRET):
            return _is_made_up(value.text, 6 if label.word in _SHORT_TOKENS else 8)
        case _Kind.VAGUE:
            return _is_key(value.text)
        case _Kind.SEED | _Kind.LOGIN:
            return label.kind is _Kind.SEED and bool(_SEED_WORDS.match(value.text))
    if shape is _Shape.NUMBER:
        return len(value.text) >= 3 and not _UNITS.match(lower, value.end) and not _DATE.match(value.text)
    if value.quote:
        # An interface's text is filed under the same names: `"password": "Enter a password"`.
        is_caption = " " in value.text and shape is _Shape.WORD and _mentions_label(value.text)
        return not is_caption and value.text.lower() not in _DESCRIPTIONS
    if shape > _Shape.WORD:
        return len(value.text) >= 3 and not (_TERM.fullmatch(value.text) and text[label.end] != "=")
    return _is_unquoted_literal(text, lower, label, value)


def _is_reference(tie: str, value: str) -> bool:
    """Whether an unquoted value is source code. Spaces around the sign suggest it, as a shell allows none."""
    is_name = re.fullmatch(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*", value) and not _is_random(value)
    is_variable = is_name and tie != "=" and _mentions_label(value) and not value[-1].isdigit()
    return bool(_SOURCE_CODE.match(value) or is_variable or (is_name and " = " in tie and "." in value))


def _is_unquoted_literal(text: str, lower: str, label: _Label, value: _Value) -> bool:
    """Whether a bare word after a label is the secret itself, rather than a variable or the start of a remark."""
    tie, word = text[label.end : value.start], value.text.lower()
    if len(word) < 3 or not _PLAIN.fullmatch(word):
        return False
    if tie == "=" and text[label.start : label.end].isupper() and not value.text.isupper():
        return word not in _DESCRIPTIONS  # An environment variable holds nothing but literals.
    is_variable = _VARIABLE.fullmatch(value.text.rstrip("!")) and (" = " in tie or _mentions_label(value.text))
    ends_statement = label.in_name and text.startswith((",", ";"), value.end)
    starts_expression = " = " in tie and re.match(r" [^\s#]", text[value.end : value.end + 2])
    if is_variable or ends_statement or starts_expression or _LINE_OF_CODE.search(_before(text, label.start)):
        return False
    if "=" in tie or tie == " ":
        return not _is_remark([value.text])
    # A password may have several words, but a key has one.
    fits_kind = label.kind is _Kind.PASSWORD or _whole_line(text, value.start)
    return bool(fits_kind and _phrase(text, label, value.start))


def _with_following(text: str, lower: str, label: _Label, value: _Value) -> Iterator[_Span]:
    """An assigned value, and what continues it: the other words of a passphrase, or the other codes of a list."""
    may_have_spaces = ":" in text[label.end : value.start] or label.word in _PASSPHRASES
    if label.kind is _Kind.CODE:
        yield from _codes_from(text, lower, label, value.start)
    elif label.kind is _Kind.PASSWORD and may_have_spaces and not value.quote:
        yield _phrase(text, label, value.start) or value.span
    else:
        yield value.span


def _stated_value(text: str, lower: str, label: _Label) -> Iterator[_Span]:
    """The value in "the password for the bank is X"."""
    if not (link := _IS.match(lower, label.end)) or not (value := _value_at(text, link.end())):
        return
    if label.kind is not _Kind.PASSWORD:
        if not link["to"]:
            yield from _loose_value(text, lower, label, value, _Tie.INTRODUCED)
        return
    if "\n" in link[0] and not _whole_line(text, link.end()):
        return
    before, shape = _before(lower, label.start), _shape(value.text)
    # "I changed my password to X" gives one, and "I need a password to log in" does not.
    if shape is _Shape.NONE or (link["to"] and not _CHANGE.search(before)):
        return
    if value.quote:
        if _fits_assignment(text, lower, label, value):
            yield value.start - value.quote, value.end + value.quote
    elif shape is _Shape.NUMBER:
        yield from _codes_from(text, lower, label, value.start)
    elif shape > _Shape.WORD:
        if not _TERM.fullmatch(value.text) and not _SOURCE_CODE.match(value.text):
            yield value.span if link["foreign"] else _phrase(text, label, value.start) or value.span
    elif not _IN_GENERAL.search(before) and not label.in_name and (span := _phrase(text, label, value.start)):
        # The lists of other languages are too short to tell a phrase from a remark, so only a lone word counts.
        is_english = not link["foreign"] and label.word in _ENGLISH_LABELS
        if is_english or (span == value.span and not text.startswith(" ", value.end)):
            yield span


def _phrase(text: str, label: _Label, start: int) -> _Span | None:
    """A password that may have several words, up to where the sentence goes on. None if the words are a remark."""
    values = _clause(text, start)
    words = [value.text.rstrip("!") for value in values]
    if not words or len(words[0]) < 3 or _SOURCE_CODE.match(words[0]):
        return None
    shape, lead = _shape(values[0].text), text[label.start : start].lower()
    opening = list(takewhile(lambda word: word.lower() not in _SMALL_WORDS, words))
    if shape > _Shape.WORD:
        # This is a password by itself, so only the words of a passphrase are more of it: "Blue42 horse staple".
        is_complete = shape is _Shape.RANDOM or not words[0].isalnum() or _is_remark(words[1:2], len(words) > 2)
        count = 1 if is_complete else len(opening)
    elif label.word in _PASSPHRASES and ":" in lead and len(words) > 3 and words[0].lower() in _DETERMINERS:
        count = 0 if _is_remark(words[1:2]) else len(words)  # A passphrase is often a whole sentence.
    elif shape is _Shape.NONE or _is_remark(opening, len(words) > 1) or _opens_sentence(lead, words, len(opening)):
        count = 0
    else:
        count = _words_before_aside(words)
    return (start, values[count - 1].end) if count else None


def _clause(text: str, position: int) -> list[_Value]:
    """The words from here to the next punctuation mark, field or label."""
    values: list[_Value] = []
    while len(values) < 24 and (value := _value_at(text, position)) and not value.quote:
        is_word = _PLAIN.fullmatch(value.text) or value.text.isalnum()
        if values and (not is_word or text.startswith(":", value.end)):
            break
        values.append(value)
        is_next_label = len(values) > 2 and values[-2].text.lower() in _LABEL_KINDS and value.text in _LINKING_VERBS
        if is_next_label or not text.startswith(" ", value.end) or value.text.endswith("!"):
            break
        position = value.end + 1
    return values


def _words_before_aside(words: list[str]) -> int:
    """Nothing shows where plain words stop being the password, so all of them go, up to "and I ..." or "for now"."""
    if len(words) == 3 and words[1] in _CONJUNCTIONS and not _is_remark(words[2:]):
        return 3  # "salt and pepper"
    count = next((n for n, word in enumerate(words) if n and word.lower() in _ENDS_PASSWORD), len(words))
    while count > 1 and words[count - 1].lower() in _SMALL_WORDS:
        count -= 1
    return count


def _opens_sentence(lead: str, words: list[str], count: int) -> bool:
    """Whether the first `count` words go on as prose: "Check your password: Make sure that ..."."""
    if _PLURAL.match(lead) or _mentions_label(" ".join(words[1:count])):
        return True
    link = lead.rstrip(" *")
    # A verb can follow a colon or "to", but not "is".
    if len(words) == 1 or not (link.endswith(":") or link.rpartition(" ")[2] in _FROM_AND_TO):
        return False
    goes_on = count < len(words) and words[count].lower() not in _ENDS_PASSWORD
    return goes_on or (words[0].istitle() and words[1].islower() and words[1] not in _ENDS_PASSWORD)


def _is_remark(words: list[str], more_follows: bool = False) -> bool:
    """Whether the words describe a password ("validated server-side") rather than spell one ("correct horse ...")."""
    remarks = [
        word.lower() in _DESCRIPTIONS
        or word.lower() in _SMALL_WORDS
        or _INFLECTED.fullmatch(word)
        or (more_follows and _MAYBE_INFLECTED.fullmatch(word))
        for word in words
    ]
    return not words or bool(remarks[0] and (len(words) < 4 or any(remarks[1:])))


def _later_in_sentence(text: str, lower: str, label: _Label) -> Iterator[_Span]:
    """Values after the label that little ties to it but their look, which works in any language."""
    previous, same_clause, done = "", True, label.end
    for word in islice(_WORD.finditer(text, label.end, label.end + _REACH), 16):
        start, token = word.start(), lower[word.start() : word.end()]
        if start < done:
            continue
        if "\n" in text[done:start] and not (previous.endswith(":") and _whole_line(text, start)):
            same_clause = False
        done = word.end()
        # What clings to the label, as in `<password>@host`, is syntax, unless the script has no spaces.
        clings = start == label.end and label.word.isascii()
        if not token.isalpha() and not clings and (value := _value_at(text, start + token.startswith(("(", ":")))):
            tie = _tie(text, lower, label, value, previous, same_clause)
            for span in _loose_value(text, lower, label, value, tie) if tie > _Tie.NONE else ():
                yield span
                done, same_clause = max(done, span[1]), False
        if MASK in token or token in _CONJUNCTIONS or re.search(r"[.,;?!]$|[。，]", token):
            same_clause = False
        previous = token


def _tie(text: str, lower: str, label: _Label, value: _Value, previous: str, same_clause: bool) -> _Tie:
    """How the words between a label and a later value connect them. `previous` is the last of those words."""
    between = lower[label.end : value.start - value.quote]
    if (previous if same_clause else previous.rstrip(":")) in _OTHER_THINGS:
        return _Tie.NONE
    if previous in _FROM_AND_TO:
        # Outside English, and straight after the label, "to" can be a verb: "hasło to X".
        is_verb = same_clause and (
            not label.word.isascii() or (between.strip() == previous and previous in _ALSO_A_VERB)
        )
        return _Tie.INTRODUCED if is_verb or _CHANGE.search(_before(lower, label.start) + between) else _Tie.NONE
    # A name is often followed by the thing itself: "an API key, X, with ...", "the PIN that they sent (X)".
    in_brackets = same_clause and between.endswith("(") and text.startswith(")", value.end + value.quote)
    if in_brackets or (between == ", " and _ENDS_CLAUSE.match(text, value.end + value.quote)):
        return _Tie.POINTED_AT
    if not same_clause:
        is_reply = _NEW_SPEAKER.search(between) and between.count("\n") < 3 and _whole_line(text, value.start)
        expected = _Shape.NUMBER if label.kind is _Kind.CODE and "?" in between else _Shape.STRONG
        is_pointed_at = _POINTERS.search(between[-20:]) or (is_reply and _shape(value.text) >= expected)
        return _Tie.POINTED_AT if is_pointed_at else _Tie.NONE
    if previous in _LINKING_VERBS:
        return _Tie.INTRODUCED
    if previous in _PREPOSITIONS or previous in _DETERMINERS:
        return _Tie.NONE
    # Nothing between them, a colon or a dash introduces it too, and so may a word of a language that is not listed.
    return _Tie.NEAR if previous[-1:].isalpha() and previous.isascii() else _Tie.INTRODUCED


def _loose_value(text: str, lower: str, label: _Label, value: _Value, tie: _Tie) -> Iterator[_Span]:
    """The value, if it looks enough like a secret for its tie to the label."""
    shape = _shape(value.text)
    is_caption = not value.quote and text.startswith(":", value.end)
    if shape is _Shape.NONE or is_caption or _is_reference("", value.text) or "://" in value.text:
        return
    if label.kind is _Kind.CODE or (label.kind is _Kind.PASSWORD and shape is _Shape.NUMBER):
        if tie > _Tie.NEAR:
            yield from _codes_from(text, lower, label, value.start)
        return
    if label.kind is _Kind.PASSWORD and value.quote and value.start == label.end + 2:
        fits = _fits_assignment(text, lower, label, value)  # SQL needs no more than quotes: `PASSWORD 'sunshine'`.
    elif label.kind is _Kind.PASSWORD:
        fits = _is_made_up(value.text, 6) if tie > _Tie.NEAR else _is_made_up(value.text, 8) and shape > _Shape.MIXED
    elif label.kind is _Kind.KEY and shape is _Shape.NUMBER:
        fits = tie > _Tie.NEAR and len(value.text) >= 16
    elif label.kind is _Kind.KEY and tie is _Tie.POINTED_AT:
        fits = _is_made_up(value.text, 12) and shape > _Shape.MIXED
    elif label.kind is not _Kind.VAGUE and tie is _Tie.INTRODUCED:
        is_certain = label.kind is _Kind.KEY or label.word in _SHORT_TOKENS
        fits = _is_made_up(value.text, 8) and (is_certain or shape > _Shape.MIXED)
    else:
        fits = _is_key(value.text) and (tie > _Tie.NEAR or label.kind is not _Kind.VAGUE)
    if fits:
        yield value.span


def _value_before(text: str, lower: str, label: _Label) -> Iterator[_Span]:
    """The value in "X is my password"."""
    offset = max(0, label.start - _REACH)
    link = _IS_THE.search(lower[offset : label.start])
    if not link or _PLURAL.match(lower, label.start) or not (value := _value_at(text, offset + link.start("value"))):
        return
    shape = _shape(value.text)
    if shape is _Shape.NONE or _SOURCE_CODE.match(value.text):
        return
    if shape is _Shape.NUMBER:
        if label.kind in (_Kind.CODE, _Kind.PASSWORD) and not link["for"] and link["asked"] is None:
            yield from _codes_from(text, lower, label, value.start)
        return
    if label.kind is not _Kind.PASSWORD:
        fits = _is_key(value.text)
    elif shape > _Shape.WORD:
        fits = _is_made_up(value.text, 6) and (link["asked"] is None or shape > _Shape.MIXED)
    else:
        # A plain word counts only as the whole subject of a statement: "Swordfish is my password."
        is_subject = link["is"] and _before(text, value.start).rstrip(" ")[-1:] in ("", ".", ",", "!", ":")
        following = re.match(r" (\w+)|\?", lower[label.end : label.end + 20])
        is_statement = not link["any"] and (not following or following[1] in _SMALL_WORDS)
        fits = bool(is_subject or value.quote) and is_statement and not _is_remark(value.text.split())
    if fits:
        yield value.span


def _unmistakable_near(text: str, label: _Label) -> Iterator[_Span]:
    """Words like "Tr0ub4dor&3" on either side of the label. Where passwords are the subject, little else looks so."""
    start, end = max(0, label.start - _REACH), label.end + _REACH
    if not _PASSWORD_SYMBOL.search(text, start, end):
        return
    for word in _UNMISTAKABLE.finditer(text, start, end + 1):
        if word.end() <= end and _is_made_up(word[0], 8):
            yield word.span()


def _after_account(text: str, label: _Label) -> Iterator[_Span]:
    """The secret in "the login is admin / X" or `tool login X`, which has no label of its own."""
    if text.startswith(" ", label.end) and (key := _value_at(text, label.end + 1)) and _is_key(key.text):
        yield key.span
    pair = _ACCOUNT_AND_SEPARATOR.match(text, label.end) or _AS_USER_WITH.match(text, label.end)
    if not pair or not (value := _value_at(text, pair.end())):
        return
    is_password = _is_made_up(value.text, 6) and not value.text.isupper() and not re.search(r"[/:=(]", value.text)
    if is_password and (" / " in pair[0] or _shape(value.text) > _Shape.MIXED):
        yield value.span


def _seed_words(text: str, label: _Label) -> Iterator[_Span]:
    words = _SEED_WORDS.search(text, label.end, label.end + 400)
    if words and words.start() - label.end < _CONTEXT and len(_SMALL_WORDS.intersection(words[0].split())) < 3:
        yield words.span()


def _codes_from(text: str, lower: str, label: _Label, position: int) -> Iterator[_Span]:
    """A code, and any of the same length that are listed after it, as backup codes are."""
    first = code = _code_at(text, lower, label, position)
    while first and code and code[1] - code[0] == first[1] - first[0]:
        yield code
        gap = _LIST_GAP.match(text, code[1]) if _PLURAL.match(label.word) else None
        code = _code_at(text, lower, label, gap.end()) if gap else None


def _code_at(text: str, lower: str, label: _Label, position: int) -> _Span | None:
    """The code that starts here. A PIN is all digits, while a "code" may also have letters."""
    digits, value = _DIGITS.match(text, position), _value_at(text, position)
    if value and label.word in _CODE_WORDS and not (digits and digits.end() >= value.end):
        return value.span if _is_made_up(value.text, 5) and not _SOURCE_CODE.match(value.text) else None
    if not digits or _DATE.match(digits[0]):
        return None
    if _UNITS.match(lower, digits.end()) or _NUMBERS_SOMETHING.match(lower, digits.end()):
        return None
    if not _PIN.search(lower[max(0, label.start - 4) : label.end].replace("_", " ")):
        return digits.span()
    count = sum(map(str.isdigit, digits[0]))
    # A chip's pins have numbers too, but low ones.
    is_other = count < 4 or (count == 6 and _is_in_address(text, lower, label))
    return None if is_other else digits.span()


def _is_in_address(text: str, lower: str, label: _Label) -> bool:
    if _TAKES_A_PIN.search(_before(lower, label.start)[-20:]):
        return False
    after_place = re.search(r"[A-Z][a-z]+, $", _before(text, label.start))
    return bool(after_place or _POSTAL.search(lower[max(0, label.start - _REACH) : label.end + _CONTEXT]))


def _table_columns(text: str) -> Iterator[_Span]:
    """The cells under a heading that is a label, in a Markdown, CSV or tab-separated table."""
    if "\n" not in text and "|" not in text:
        return
    headings: dict[int, _Kind] = {}
    layout = None
    for line in re.finditer(r"[^\n]+", text):
        separator = next((mark for mark in "|\t," if mark in line[0]), None)
        cells = list(re.finditer(rf"(?:^|(?<=[{separator}]))[^{separator}]*", line[0])) if separator else []
        if (separator, len(cells)) != layout:
            layout = separator, len(cells)
            headings = {n: kind for n, cell in enumerate(cells) if (kind := _heading_kind(cell[0]))}
            continue
        for n, kind in headings.items():
            cell = cells[n][0].strip(" \r`\"'")
            is_digits = kind in (_Kind.PASSWORD, _Kind.CODE) and len(cell) > 3 and cell.isdigit()
            if is_digits or (_is_made_up(cell, 6) and not _SOURCE_CODE.match(cell)):
                start = line.start() + cells[n].start() + cells[n][0].index(cell)
                yield start, start + len(cell)


def _heading_kind(cell: str) -> _Kind | None:
    name = cell.strip(" \r*`\"'")
    labels = _labels(name, _lower(name)) if re.fullmatch(r"[\w -]{2,30}", name) else ()
    certain = (_Kind.PASSWORD, _Kind.CODE, _Kind.KEY)
    return next((label.kind for label in labels if label.end == len(name) and label.kind in certain), None)


# Judging a value


def _shape(value: str) -> _Shape:
    value = value[:_LONGEST]
    if _is_placeholder(value) or _ADDRESS.search(value):
        return _Shape.NONE
    if _DIGITS.fullmatch(value) or value.isdigit():
        return _Shape.NUMBER
    if _is_random(value):
        return _Shape.RANDOM
    digits = len(re.findall(r"\d", value))
    symbol = bool(re.search(r"[@#$%^&*+=~]|[!?].|\d!", value))
    if not digits and (not symbol or " " in value):
        return _Shape.WORD
    cases = value != value.lower() and value != value.upper()
    return _Shape.STRONG if digits and (symbol or cases or digits > 3 or _alternations(value) > 2) else _Shape.MIXED


def _is_random(value: str) -> bool:
    """Whether a machine drew the value. Random hex or base 62 alternates at two characters in five, a name hardly."""
    runs = re.findall(r"[A-Za-z\d]{4,}", value)
    length = sum(map(len, runs))
    in_words = sum(map(len, re.findall(r"[A-Z]?[a-z]{3,}", value)))
    return " " not in value and length >= 16 and sum(map(_alternations, runs)) >= max(4, in_words / 3, length / 10)


def _alternations(value: str) -> int:
    """How often the characters switch in a way that words and names in camel case do not: "a7", "7a", "aBC", "aBcD"."""
    return len(re.findall(r"[A-Za-z](?=\d)|\d(?=[A-Za-z])|[a-z](?=[A-Z][a-z]?[A-Z])|[A-Z]{2}(?=[a-z])", value))


def _is_made_up(value: str, least: int) -> bool:
    """Whether a value is one that somebody made up as a secret, and at least this long."""
    return len(value) >= least and " " not in value and _shape(value) >= _Shape.MIXED and not _TERM.fullmatch(value)


def _is_placeholder(value: str) -> bool:
    """Whether a value only stands for a secret: `<key>`, `$TOKEN`, `****`, `your_key_here`, `DB_PASSWORD`."""
    lower = value.lower()
    is_variable = re.fullmatch(r"[A-Z]+(?:_[A-Z]+)+", value) and _mentions_label(value)
    parts = {part.lower() for part in _NAME_PART.findall(value)} if _PLAIN.fullmatch(value) else {lower}
    if is_variable or (parts <= _NAMES_OF_SECRETS and not parts.isdisjoint(_LABEL_KINDS) and value != _SECRET):
        return True
    # A generated key can hold any few characters by chance.
    by_chance = len(value) >= 20 and _alternations(value) >= 8 and MASK not in value and "..." not in value
    return not by_chance and bool(_PLACEHOLDER.search(value) or _PLACEHOLDER_WORDS.search(lower))


def _mentions_label(value: str) -> bool:
    return any(part.lower() in _LABEL_KINDS for part in _NAME_PART.findall(value[:_LONGEST]))


def _is_key(value: str) -> bool:
    """Whether a value is random enough for a weak label to count. A UUID is not, since most are only ids."""
    return _shape(value) is _Shape.RANDOM and not re.fullmatch(r"(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", value)
