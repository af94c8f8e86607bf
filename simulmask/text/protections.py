"""The ways in which text would be lost or invented around a model, and is not."""

from enum import StrEnum


class Protection(StrEnum):
    """One of them, by the name under which its acts are counted."""

    SENTENCES = "sentences"  # a line went on after a sentence, and the next was begun afresh
    CLAUSES = "clauses"  # text without punctuation was cut
    CAPITALS = "capitals"  # a sentence in capitals was shown to the model in ordinary case
    CHARACTERS = "characters"  # what the tokenizer lacks or folds was copied from the source
    SPELLING = "spelling"  # a word that the model cannot spell was completed, or chosen again
    LOOPS = "loops"  # a chunk that would have made a loop was not written
    WHOLE_WORDS = "whole_words"  # the model would have added to a word that an end token closed
