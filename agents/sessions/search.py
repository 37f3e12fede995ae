"""Finds sessions by their title, their key and what was said in them."""

import json
import re

from django.db.models import Exists, OuterRef, Q, QuerySet, TextField
from django.db.models.expressions import RawSQL

from agents.errors import Invalid
from agents.models import Message, Session
from memory.storable import storable_text

MOST_TERMS = 20
LONGEST_QUERY = 1000
# What `Message.text` gives. The rest of a task is what Krebs added, such as recalled notes.
SPOKEN = """
    SELECT string_agg(part ->> 'text', ' ')
    FROM json_array_elements(content::json) WITH ORDINALITY AS parts (part, place)
    WHERE part ->> 'type' = 'text' AND (kind <> 'task' OR place = 1)
"""


def terms_of(query: str) -> list[str]:
    """Words, and phrases in double quotes."""
    terms = [phrase or word for phrase, word in re.findall(r'"([^"]+)"|(\S+)', storable_text(query[:LONGEST_QUERY]))]
    if len(terms) > MOST_TERMS or len(query) > LONGEST_QUERY:
        raise Invalid(f"Search for at most {MOST_TERMS} words and {LONGEST_QUERY:,} characters.", field="q")
    return terms


def search_sessions(sessions: QuerySet[Session], query: str) -> QuerySet[Session]:
    """Those in which every term occurs, in any letter case."""
    for term in terms_of(query):
        said = messages_with(term).filter(session=OuterRef("id"))
        sessions = sessions.filter(Q(title__icontains=term) | Q(key__icontains=term) | Exists(said))
    return sessions


def messages_with(term: str) -> QuerySet[Message]:
    # The stored JSON is searched as it is first, so that only likely messages are parsed.
    likely = Message.objects.filter(content__icontains=json.dumps(term, ensure_ascii=False)[1:-1])
    return likely.alias(spoken=RawSQL(SPOKEN, [], output_field=TextField())).filter(spoken__icontains=term)


def first_match(session: Session, query: str, around: int = 80) -> tuple[str, str, str] | None:
    """What stands before a term, the term as it was written, and what follows it."""
    for term in terms_of(query):
        message = messages_with(term).filter(session=session).order_by("id").first()
        if message and (found := re.search(re.escape(term), text := message.text, re.IGNORECASE)):
            return text[: found.start()][-around:], found[0], text[found.end() :][:around]
    return None
