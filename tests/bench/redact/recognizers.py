"""Presidio's pattern recognizers for six kinds, with no language model.

Reads a JSON list of texts from a file. `find FILE` prints each text's findings as [kind, start, end] in bytes, and
`time FILE` prints the seconds that one pass over the texts takes.
"""

import json
import sys
import time

import tldextract
from presidio_analyzer import EntityRecognizer, RecognizerResult, predefined_recognizers

# By default the email recognizer downloads the public suffix list. This uses the copy in the package.
tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)  # type: ignore[assignment]

RECOGNIZERS = {
    "email": predefined_recognizers.EmailRecognizer(),
    "phone": predefined_recognizers.PhoneRecognizer(),
    "ip": predefined_recognizers.IpRecognizer(),
    "card": predefined_recognizers.CreditCardRecognizer(),
    "iban": predefined_recognizers.IbanRecognizer(),
    "ssn": predefined_recognizers.UsSsnRecognizer(),
}
KINDS = {recognizer.supported_entities[0]: kind for kind, recognizer in RECOGNIZERS.items()}


def find(text: str) -> list[tuple[str, int, int]]:
    results: list[RecognizerResult] = []
    for recognizer in RECOGNIZERS.values():
        results += recognizer.analyze(text, recognizer.supported_entities, None)  # type: ignore[arg-type]
    return [
        (KINDS[result.entity_type], len(text[: result.start].encode()), len(text[: result.end].encode()))
        for result in EntityRecognizer.remove_duplicates(results)
    ]


def seconds(texts: list[str]) -> float:
    # Patterns and tables load on first use.
    find("kim@example.com, +44 20 7946 0958, GB82WEST12345698765432 " + texts[0])
    started = time.perf_counter()
    for text in texts:
        find(text)
    return time.perf_counter() - started


if __name__ == "__main__":
    task, path = sys.argv[1:]
    with open(path, encoding="utf-8") as file:
        texts = json.load(file)
    json.dump(seconds(texts) if task == "time" else [find(text) for text in texts], sys.stdout)
