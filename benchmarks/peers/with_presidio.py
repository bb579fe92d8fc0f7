"""Prints the CPU seconds that Presidio takes, once loaded, to remove the kinds that redact does."""

import json
import sys
import time

import spacy
import tldextract
from presidio_analyzer import AnalyzerEngine, BatchAnalyzerEngine
from presidio_analyzer.nlp_engine import SpacyNlpEngine
from presidio_anonymizer import AnonymizerEngine

KINDS = ["EMAIL_ADDRESS", "PHONE_NUMBER", "CREDIT_CARD", "IBAN_CODE", "US_SSN", "IP_ADDRESS", "URL"]
# Presidio would otherwise fetch the list of public suffixes.
tldextract.extract = tldextract.TLDExtract(suffix_list_urls=())
with open(sys.argv[1], encoding="utf-8") as file:
    texts = [json.loads(line)["text"] for line in file]


def cpu_seconds(language: spacy.Language) -> float:
    engine = SpacyNlpEngine()
    engine.nlp = {"en": language}
    analyzer, anonymizer = (
        BatchAnalyzerEngine(AnalyzerEngine(nlp_engine=engine)),
        AnonymizerEngine(),
    )
    for _ in ("to warm up", "to measure"):
        started = time.process_time()
        finds = analyzer.analyze_iterator(texts, "en", batch_size=256, entities=KINDS)
        for text, found in zip(texts, finds, strict=True):
            anonymizer.anonymize(text, found)
    return time.process_time() - started


pipelines = {
    "Presidio, with its default `en_core_web_lg`": spacy.load("en_core_web_lg"),
    "Presidio, with only a tokenizer": spacy.blank("en"),
}
print(json.dumps({name: cpu_seconds(language) for name, language in pipelines.items()}))
