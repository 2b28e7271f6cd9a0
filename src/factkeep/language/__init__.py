"""Every word list and pattern.

`text`, `names`, `pastes` and `secrets` serve all languages. The rules of one language are behind `LANGUAGE`.
"""

from factkeep.language.english import ENGLISH
from factkeep.language.interface import Language

LANGUAGE: Language = ENGLISH
