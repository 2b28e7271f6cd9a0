"""Every word list and pattern for finding secrets that depends on a human language, in lower case.

English is covered in depth. Other languages have only their labels and their commonest function words.
"""

import re
from collections.abc import Iterable
from enum import Enum, auto
from itertools import groupby


class LabelKind(Enum):
    """The kind of secret that a label refers to."""

    PASSWORD = auto()
    SEED = auto()  # A wallet's recovery words.
    CODE = auto()  # A PIN, a door code, a backup code.
    KEY = auto()  # Certainly a credential: "API key", `CLIENT_SECRET`.
    TOKEN = auto()  # Often one: "token", "secret".
    VAGUE = auto()  # Seldom one: "key", "session".
    LOGIN = auto()  # No secret, but something done with a password: "sign in", "sudo".
    LOCK = auto()  # Something done with a password or a code: "unlock", "disarm".


def word_set(text: str) -> frozenset[str]:
    """Splits a list of words at whitespace. An "_" stands for a space inside a phrase."""
    return frozenset(word.replace("_", " ") for word in text.split())


def any_of(words: Iterable[str]) -> str:
    """A regex that matches the longest of the words. Grouping them by first letter makes it fail fast."""
    ordered = sorted(words, key=lambda word: (word[0], -len(word), word))
    groups = groupby(ordered, key=lambda word: word[0])
    return "|".join(f"{first}(?:{'|'.join(re.escape(word[1:]) for word in group)})" for first, group in groups)


def typos(word: str) -> set[str]:
    """The word with any letter but the first left out, doubled, or swapped with the next."""
    cuts = [(word[:n], word[n], word[n + 1 :]) for n in range(1, len(word))]
    return {a + typo for a, b, c in cuts for typo in (c, b + b + c, c[:1] + b + c[1:])}


PASSPHRASES = word_set("passphrase pass_phrase")
# "Answer" is a label only after a security question.
ANSWER = "answer"
SECURITY_QUESTION = re.compile(r"(?:security|secret|recovery) question")
ENGLISH_PASSWORDS = (
    PASSPHRASES | typos("password") | word_set("passwd passcode security_question security_answer secret_answer")
)
# A password of several plain words is recognised only after these, since that needs the English word lists.
ENGLISH_LABELS = ENGLISH_PASSWORDS | word_set("pw pwd pword pswd p/w psk pass key answer")
# Labels that also count inside a longer word: "PGPASSWORD", "Routerpasswort", "şifrem".
SUBSTRING_LABELS = {
    LabelKind.PASSWORD: ENGLISH_PASSWORDS
    | word_set(
        """passwort kennwort mot_de_passe contraseña contrasena palavra-passe wachtwoord hasło lösenord adgangskode
        passord salasana jelszó şifre sifre kata_sandi mật_khẩu пароль парола κωδικός סיסמה סיסמא كلمة_المرور كلمة_السر
        رمز_عبور पासवर्ड รหัสผ่าน 密码 密碼 口令 パスワード 비밀번호 비번 암호"""
    ),
    LabelKind.CODE: word_set("geheimzahl geheimnummer pincode pinkod 暗証番号 验证码 安全码 인증번호"),
    LabelKind.TOKEN: word_set("токен 密钥 令牌 トークン apiキー 토큰"),
}
# Labels that must be a whole word, or a whole part of an identifier: "pin", but not "spin".
WHOLE_WORD_LABELS = {
    LabelKind.PASSWORD: word_set(
        """pw pwd pword pswd p/w psk mdp senha haslo heslo parola parolam dbpass storepass keypass requirepass sshpass
        answer"""
    ),
    LabelKind.SEED: word_set("seed mnemonic recovery_phrase recovery_words secret_phrase backup_phrase"),
    LabelKind.CODE: word_set(
        """pin mpin пин puk cvv cvv2 cvc cvc2 otp keypad lockbox padlock keycode cryptogramme bike_lock
        digits_on_the_back"""
    ),
    LabelKind.KEY: word_set("apikey authtoken accesstoken secretkey accesskey privatekey apitoken masterauth"),
    LabelKind.TOKEN: word_set("token secret pass clave bearer jeton"),
    LabelKind.VAGUE: word_set(
        "key tokens session sessionid phpsessid jsessionid sid sig appid auth pat cookie clé ключ"
    ),
}
# The beginnings of words for what is done with a password, and with a code.
LOGGING_IN = re.compile(
    r"\b(?:(?:log|sign)(?:s|g?ed|g?ing)?(?: me)?[ -]?(?:in|on)(?:to|s)?\b|cred(?:s|en[tcz]ia)|username|account\b"
    r"|authenticat|sudo\b|ssh\b|admin\b|wi-?fi\b|wlan\b|locked\b|(?:en|de)crypt|protected\b"
    r"|an(?:ge)?meld|ein(?:ge)?logg|zugangsdaten|inlog|logg[ae]|connect(?:e|er)\b|identifiants|sesión|acce(?:do|der)"
    r"|entrar\b|zalog|giriş|войти|вход|логин)|@[\w.-]{1,60} /|ログイン|登录|登入|로그인"
)
# These come up in too many other senses to count without a value that is plainly a password.
WEAK_TOPICS = word_set("account admin")
UNLOCKING = re.compile(
    r"\b(?:unlock|disarm|entsperr|d[ée]verrouill|desbloque|sblocc|ontgrendel|odblok|разблок"
    r"|(?:door|gate|garage|safe|lock)s?(?= opens? with)|opens (?:it|the|my|our)\b|punch(?:ed)? in)"
    r"|解锁|ロック解除|잠금 ?해제"
)
# Tokens that may be as short as a password.
SHORT_TOKENS = word_set("pass clave")
# Unlike other labels, this one can be a real value (`PASSWORD=secret`), and any quoted string can be its value.
SECRET = "secret"
PRODUCTS = word_set("1password")
# "Code" is a label only near something that it opens. A "locker code" is left out: it guards little, and people ask
# to have it remembered.
CODE_WORDS = word_set("code codes combination combo código codigo codice kod kode koden koodi код")
LOCKED_THINGS = re.compile(
    r"\b(?:door|gate|alarm|garage|(?:pad|un)?lock(?:box)?|locker(?= comb)|safe|keypad|key ?box|entry|entrance|building"
    r"|access|security|backup|recovery|verification|2fa|mfa|one.time|authenticat|sms|voicemail|disarm|secret"
    r"|suitcase|carte|porte|portail|immeuble|digi|coffre|puerta|portal|alarma|seguridad|caja|segurança|porta|cofre"
    r"|sicurezza|allarme|cancello|tür|haustür|tresor|zugangs|sicherheits|deur|kluis|port)"
    r"(?:s|or|ion)?(?:\b|(?=[ck]od))|домофон|двер|сейф"
)
# The word before a label can make it certain ("API key") or harmless ("cache key").
SECRET_QUALIFIERS = word_set(
    """api secret access private auth client app master admin root signing encryption license licence product account
    subscription refresh bearer bot webhook jwt session consumer service shared recovery personal deploy totp 2fa"""
)
NETWORKS = word_set("wifi fi wlan wpa wpa2 wep network wireless")
PASSWORD_QUALIFIERS = {"key": NETWORKS, "pass": NETWORKS | word_set("db smtp mail ftp ssh sudo become router")}
HARMLESS_QUALIFIERS = word_set(
    """public pub publishable site host idempotency cache primary foreign sort partition row object s3 routing dedup
    issue project gpg pgp kms page next continuation sync pagination cursor unexpected pad eos bos design boarding
    gym bus season day rail travel parking ski random error exit status zip postal post area country dialing promo
    discount coupon voucher referral tracking booking confirmation reservation source color colour swift tax fault
    qr"""
)
# A name that starts with one of these is a setting: `showPassword`, `existingSecret`.
SETTING_PREFIXES = word_set("existing use has is show hide require min max no forgot")
# The word after a label can show that something else is meant: "password policy", `TOKEN_URL`.
NON_SECRET_NOUNS = word_set(
    """file path dir url uri endpoint link id ids name names label field input placeholder prompt hint text message
    type format length len min max size count limit usage policy rule rules regex pattern strength manager
    managers hash hashes hashing digest salt algorithm encoder expiry expiration expires timeout ttl lifetime age
    header prefix ref arn version fingerprint thumbprint address contract error ticket case order reference page
    form screen authentication required enabled env var user username email ssid network host server port commit
    branch model serial build date time provider mode method flag option argument parameter command cmd store
    vault generator"""
)
LINKING_VERBS = word_set(
    """is was are be it's it’s its ist lautet war est c'est es era é è e' jest je är er on là adalah είναι это هي هو"""
)
PREPOSITIONS = word_set(
    """for to on of at in from by since until before after about into via per than under over like ending für von vom
    zum de del du des pour para do da di della per van voor dla от для"""
)
DETERMINERS = word_set("a an the my your our his her their this that every each any no mein meinem mon ma mi el la le")
CONJUNCTIONS = word_set("and but so because if when while although then und aber et mais y e och pero maar но")
CLAUSE_BREAK = re.compile(rf"[.,;?!]\s|[。，\n]|\[secret\]| (?:{any_of(CONJUNCTIONS)}) ")
# These present a value, even in another clause than its label: "I reset my password and now it is X", "log in with X".
PRESENTS = re.compile(
    r"\b(?:(?:it|one|new|old|mine|which|that|now|should|das) (?:is|was|to|be|ist)(?: now| still)?|it['’]?s|c['’]est"
    r"|us(?:e|ed|ing)|tr(?:y|ied)|typ(?:e|ed|ing)|enter(?:ed|ing)?|punch(?:ed)? in|says|reads|now"
    r"|with|mit|avec|con|com|met|med)\W*$|\w[`'\"]? /$"
)
# After a number that is an amount: "2500 coins".
COUNTED = re.compile(r" (?!opens|unlocks|disarms|works|gets|does|this|thanks|dans|pas|was)[a-z]{2,}s\b|/")
FILLER = re.compile(r"(?:(?<= is)|(?<= was)) (?:now|still|just|actually|literally)$")
# After a value: "X is my PIN", "X opens the gate".
OPENS = re.compile(r",? (?:is|was|ist|est|es|é|è|as|for|that['’]?s?|opens|unlocks|disarms|[-–—←]|<-+) ")
CHANGE_VERB = re.compile(r"\b(?:chang|set|reset|updat|switch|rotat)")
FROM_AND_TO = word_set("from to")
SETTER = re.compile(r"(?:set|with)\w*$")
AFTER_USER = re.compile(r"(?:\b(?:user|username|login|connect|ssid) (?:\S+|\"[^\"]+\"|'[^']+')|@\S+) $")
# Between a label and its value: "(password) for the bank is (X)".
LINK_AFTER_LABEL = re.compile(
    r"(?:['’]s|(?: (?:for|to|on|of|at|in|i|we|you|she|he|they|du|de|del|für|vom|van|voor|do|da|di|della|от|для)"
    r"(?: [\w.@'’-]{1,40}){1,6}?)?"
    r"(?: (?:(?:is|was|has been) (?:set|changed|reset) to|is|was|are|will be|(?P<to>to)"
    r"|(?P<non_english>ist|lautet|est|c'est|es|é|è|är))(?: now| still| just| actually| literally)?:?|:))\s+"
)
# Between a value and its label: "(X) is my wifi (password)".
LINK_BEFORE_LABEL = re.compile(
    r"(?<!\S)(?P<value>\"[^\"]+\"|'[^']+'|\S+) (?:is|was|ist|est|es|é|è) "
    r"(?:(?:the|my|our|your|his|her|their|das|mein|le|mon|la|mi|minha) (?:[\w'’-]+ ){0,3})?$"
)
# A sentence about passwords in general contains none: "a good password is ...", "if the password is ...".
IN_GENERAL = re.compile(r"\b(?:an?|every|each|any|no|if|when|whether|unless|once|what|which|whose) (?:\w+ ){0,2}$")
FUNCTION_WORDS = (
    PREPOSITIONS
    | DETERMINERS
    | CONJUNCTIONS
    | word_set(
        """not too very quite pretty just only also still already always never now again enough with without as or
        what where which how why who it there here something nothing anything whatever must should can can't will
        more less most best today yesterday last next soon somewhere nowhere everywhere one i we you they he she
        is are was has have do does don't please btw lol thanks ok okay though anyway all both either way much
        kind sort up out off down n/a yes niet te nog nicht zu sehr pas trop muy demasiado não muito non troppo"""
    )
)
# After a password, these start an aside. Any other small word continues a sentence that the "password" began.
ENDS_PASSWORD = CONJUNCTIONS | word_set("today yesterday last now please btw lol thanks ok i for case by")
PLURAL = re.compile(r"passwords|codes")
# What is said about a password rather than as one. Participles, adverbs and contractions are told by their endings.
DESCRIPTIONS = word_set(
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
INFLECTED = re.compile(r"(?:[a-z]+-)?[a-z]{2,}(?:(?<!e)ed|[ai]ble|less|sitive)|(?i:[a-z]+['’](?:t|s|re|ll|ve|m|d))")
# Many nouns and names end like this too ("lightning", "emily"), so these count only if more words follow.
MAYBE_INFLECTED = re.compile(r"(?i:[a-z-]{2,}(?:ed|ing|ous|ful|[st]ive|ly))")
UNITS = re.compile(
    r" ?(?:%|(?:char(?:acter)?|digit|letter|bit|byte|token|time|attempt|second|minute|hour|day|week|month|year|dollar"
    r"|euro|line|word|user)s?\b|位|文字|자리)"
)
# After digits that identify something rather than open it: "pin 1024 of the chip", "code 403 means".
FOLLOWS_AN_IDENTIFIER = re.compile(r" (?:of|means)\b")
# A value made of nothing but these and labels only names a secret: "my-api-key".
SAMPLE_WORDS = word_set("my some the test fake dummy sample value db")
PLACEHOLDER_WORDS = re.compile(
    r"(?<![a-z])(?:(?:your|insert|paste|enter)(?:[ _-]|pass|api|key|token|secret)"
    r"|(?:change|replace)[ _-]?(?:me|this|with)(?![a-z\d])"
    r"|(?:placeholder|redacted|todo)(?![a-z\d]))|[ _-]here$|example(?:key)?$"
)
# In India a PIN is also a postal code.
PIN = re.compile(r"\bpin")
POSTAL = re.compile(
    r"\b(?:road|rd|street|st|lane|nagar|marg|colony|sector|layout|flat|floor|district|village|city|address|area|postal"
    r"|deliver\w*|ship\w*|courier|parcel|live|india|delhi|mumbai|bengaluru|bangalore|chennai|kolkata|hyderabad|pune"
    r"|pradesh|karnataka|maharashtra|kerala|nadu|gujarat|pin ?code)\b"
)
TAKES_A_PIN = re.compile(r"\b(?:atm|upi|card|debit|bank\w*|sim|phone|iphone|ipad|tablet|laptop|login|app|wallet)\b")
# What else a long number can be called. A gift card or a SIM card is no payment card.
OTHER_NUMBERS = (
    r"(?:order|invoice|tracking|parcel|package|shipment|ticket|booking|confirmation|reference|ref|transaction|receipt"
    r"|serial|imei|iccid|iban|account|policy|claim|case|customer|member|membership|loyalty|rewards|library|gift|sim"
    r"|flyer|barcode|sku|meter|patient|employee|student|permit|contract|record|voucher|timestamp|seed|id|fedex|dhl|usps|bestellung|bestell|rechnungs|sendungs|commande|pedido"
    r"|ordine|заказа?|订单|注文)"
)
NUMBER_WORDS = r"(?:card|number|no|nr|num|id|code|is|was|nummer|ist|est|es|é|号|番号|是|は)"
CALLED_BEFORE = re.compile(rf"(?<![a-z]){OTHER_NUMBERS}(?:[\W_]*{NUMBER_WORDS})*[\W_]*$")
NAMES_A_THING = re.compile(
    rf"(?<![a-z])(?:{OTHER_NUMBERS}|{any_of(NON_SECRET_NOUNS)}|called|named|as|handle|\w*tag|login|wi-?fi|room"
    r"|benutzer(?:name)?|usu[aá]rio|utilisateur|identifiant|utente|gebruikersnaam|логин)"
    rf"(?: {NUMBER_WORDS})*[ :#]*$|\b(?:my|our|his|her|the) \w+ (?:is|was)$"
)
CALLED_AFTER = re.compile(rf" (?:is|was) (?:my|the|our) {OTHER_NUMBERS}\b")
CALLED_CARD = re.compile(
    r"(?:card|visa|amex|discover|debit|credit|\bcc\b|\bexp|cv[vc]|karte|carte|carta|cartão|tarjeta|kaart|карт|卡|カード|카드)"
    rf"(?:[\W_]*{NUMBER_WORDS})*[\W_]*$"
)
CALLED_WEBHOOK = re.compile(r"hook(?:[\W_]*(?:url|address|is|to|at))*\W*$")
# No wallet's word list has these, and twelve words of prose seldom go without them.
NOT_SEED_WORDS = word_set("the and but for was are with have has not from your should would could")

LABEL_KINDS = {
    word: kind for labels in (SUBSTRING_LABELS, WHOLE_WORD_LABELS) for kind, words in labels.items() for word in words
} | dict.fromkeys(CODE_WORDS, LabelKind.CODE)
NAMES_OF_SECRETS = {*LABEL_KINDS, *SECRET_QUALIFIERS, *SAMPLE_WORDS} - {"admin", "root", "master"}
SUBSTRING_LABEL_WORDS = frozenset().union(*SUBSTRING_LABELS.values())
