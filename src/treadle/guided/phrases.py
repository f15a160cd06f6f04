"""What the guidance itself tells the user, from the record, in the language that the model names."""

# ruff: noqa: RUF001
from typing import NamedTuple


class Phrases(NamedTuple):
    nothing_done: str
    failed: str
    unknown: str
    asking: str  # leads the model into a question, and is not shown
    tell_me: str
    question_mark: str = "?"


ENGLISH = Phrases(
    "I have not changed anything.",
    "I could not complete that.",
    "I could not find that out.",
    "One question:",
    "Can you tell me more?",
)
PHRASES = {
    "English": ENGLISH,
    "French": Phrases(
        "Je n'ai rien modifié.",
        "Je n'ai pas pu terminer.",
        "Je n'ai pas cette information.",
        "Une question :",
        "Pouvez-vous préciser ?",
    ),
    "Spanish": Phrases(
        "No he cambiado nada.",
        "No he podido completarlo.",
        "No tengo esa información.",
        "Una pregunta:",
        "¿Puedes darme más detalles?",
    ),
    "German": Phrases(
        "Ich habe nichts geändert.",
        "Das konnte ich nicht abschließen.",
        "Das konnte ich nicht herausfinden.",
        "Eine Frage:",
        "Geht es etwas genauer?",
    ),
    "Italian": Phrases(
        "Non ho modificato nulla.",
        "Non sono riuscito a completarlo.",
        "Non ho questa informazione.",
        "Una domanda:",
        "Puoi dirmi di più?",
    ),
    "Portuguese": Phrases(
        "Não alterei nada.",
        "Não consegui concluir.",
        "Não tenho essa informação.",
        "Uma pergunta:",
        "Pode dar mais detalhes?",
    ),
    "Dutch": Phrases(
        "Ik heb niets gewijzigd.",
        "Dat is niet gelukt.",
        "Dat heb ik niet kunnen vinden.",
        "Een vraag:",
        "Kun je meer vertellen?",
    ),
    "Polish": Phrases(
        "Niczego nie zmieniono.",
        "Nie udało się tego dokończyć.",
        "Nie mam takiej informacji.",
        "Pytanie:",
        "Czy możesz podać szczegóły?",
    ),
    "Russian": Phrases(
        "Ничего не изменено.",
        "Не удалось это завершить.",
        "У меня нет такой информации.",
        "Вопрос:",
        "Можете уточнить?",
    ),
    "Chinese": Phrases(
        "我没有做任何更改。", "未能完成该操作。", "我没有查到这个信息。", "请问", "能再说详细一些吗？", "？"
    ),
}
