import sys
import unicodedata

from treadle import Call, toolbox
from treadle.review import Question, visible

UNSEEN = {"Cc", "Cf", "Cs", "Co", "Cn", "Zl", "Zp", "Zs"}


def test_every_character_leaves_a_mark():
    shown = visible("".join(map(chr, range(sys.maxunicode + 1))))
    assert {char for char in set(shown) if unicodedata.category(char) in UNSEEN} == set(" \t\n")
    assert visible("rm\u200b\u00a0\u3164\ufe0f\r\né") == r"rm\u200b\xa0\u3164\ufe0f\r" + "\né"


def test_no_name_value_or_doubt_can_pass_for_another_line():
    arguments = {"to\namount": "Al\u202e", "note": "hi\r\namount: 1", "amount": 2**63}
    question = Question.about(Call("1", "pay\n", arguments, doubt="Not asked.\n\x1b[A"), None)
    assert question.name == r"pay\n"
    assert question.arguments.split("\n") == [
        r'to\namount: "Al\u202e"',
        r'note: "hi\r',
        '    amount: 1"',
        f"amount: {2**63}",
    ]
    assert question.warning == r"Not asked.\n\x1b[A"


def test_a_command_is_shown_with_its_other_arguments():
    call = Call("1", "run_shell", {"command": "echo hi\r# ; touch x", "timeout": 9})
    question = Question.about(call, toolbox.run_shell)
    assert (question.preview, question.arguments) == (r"echo hi\r# ; touch x", "timeout: 9")
