import pickle

import pytest

from treadle import Agent, File, Image, Said, UsageError
from treadle.core.entries import Finished
from treadle.store.codec import from_json, to_json
from treadle.testing import ScriptedModel

PDF = b"%PDF-1.4\n"
WAV = b"RIFF\x24\0\0\0WAVEfmt "


@pytest.mark.parametrize(
    ("name", "data", "media_type", "kind"),
    [
        ("scan.txt", PDF, "application/pdf", "pdf"),
        ("memo", WAV, "audio/wav", "audio"),
        ("photo.jpg", b"\x89PNG..", "image/png", "image"),
        ("SALES.CSV", b"ID3,b\n1,2", "text/csv", "other"),
        ("error-page.pdf", b"<html>", "application/octet-stream", "other"),
        ("wide.txt", "hello".encode("utf-16"), "text/plain", "other"),
    ],
)
def test_the_contents_count_for_more_than_the_name(tmp_path, name, data, media_type, kind):
    (tmp_path / name).write_bytes(data)
    file = File(tmp_path / name)
    assert (file.name, file.data, file.media_type, file.kind) == (name, data, media_type, kind)


def test_bytes_and_urls_get_a_name_that_fits():
    assert File(PDF).name == "file.pdf"
    assert File("data:text/csv;charset=utf-8,a%2Cb") == File(b"a,b", "text/csv", name="file.csv")


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: File("nowhere.pdf"), "Cannot read nowhere.pdf: No such file"),
        (lambda: File("https://example.com/a.pdf"), "Download it"),
        (lambda: File(3), "a path or bytes"),
        (lambda: File(PDF, "pdf"), "such as 'application/pdf'"),
        (lambda: File(bytes(File.MAX_BYTES + 1), name="big.bin"), "big.bin is over 50 MB"),
        (lambda: Image(WAV), r"use File\(\)"),
    ],
)
def test_a_bad_attachment_says_what_to_do(make, said):
    with pytest.raises(UsageError, match=said):
        make()


def test_a_file_is_saved_whole():
    file = File(b"\0\xff", name="größe.xlsx")
    for entry in Said((file, Image(b"\x89PNG"), "Look")), Finished("1", "ok", attachments=(file,)):
        assert from_json(to_json(entry)) == entry == pickle.loads(pickle.dumps(entry))


def test_a_format_1_result_keeps_its_images():
    image = {"type": "image", "media_type": "image/png", "data": "iVBORw=="}
    saved = {"type": "finished", "call_id": "1", "content": "ok", "images": [image]}
    assert from_json(saved).attachments == (Image(b"\x89PNG"),)


def test_a_prompt_keeps_its_file():
    file = File(b"a,b\n1,2\n", name="sales.csv")
    chat = Agent(ScriptedModel(["Seen."])).chat()
    chat.run([file, "Look"])
    assert chat.transcript[0].attachments == (file,)
