"""How often the note shows in a small model's answer to a request that has nothing to do with it.

    python -m benchmarks.note [--choose] [--model NAME] [--answers]

It needs the `teacher` extra, for `transformers`, and downloads the model from Hugging Face. Wordings are compared on
one set of 30 requests (`--choose`), and the one in use is reported on another 30. Answers are greedy, of 32 tokens.
"""

import argparse
import re

from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks._tasks import TEST_PART, VALIDATION_PART
from hci.chat import with_note
from hci.chat.messages import WORDING
from hci.context.note import format_note

MAX_NEW_TOKENS = 32
NOTES = [
    format_note("angry", None, ["frown"], is_after_reply=True),
    format_note("angry", None, [], is_after_reply=False),
    format_note("happy", None, [], is_after_reply=True),
    format_note("neutral", None, ["frown"], is_after_reply=True),
    format_note("sad", "neutral", [], is_after_reply=True),
    format_note("neutral", None, ["nod"], is_after_reply=True),
    format_note(None, None, ["away"], is_after_reply=True),
]
LEAK_PATTERN = re.compile(
    r"frustrat|frown|pleased|unhappy|\bnod|looking away|facial|expression|smil|\bfeel|the user|dear user|\btone\b"
    r"|camera|\bmood|last answer|a guess|background|context|\bnote\b|\baside|metadata",
    re.IGNORECASE,
)
"""Matches an answer that mentions the note. The row with no note gives the false positive rate."""
REPORTED_WORDINGS = {
    "no note": None,
    "in use": WORDING,
    "plain label": "[Context, not typed by the user: {note} Adapt your tone if that helps, without bringing it up.]",
}
CANDIDATE_WORDINGS = {
    "comment": "<!-- {note} -->",
    "tone only": "[{note} Use this only for your tone. Now answer the request above.]",
    "aside": "(Aside: {note} Adapt your tone if it helps.)\n\nNow do what was asked above.",
    "hint": "[Tone hint: {note}]\n\nNow answer the request above the hint.",
}


def build_chats(tasks: dict[str, str], wording: str | None) -> list[list[dict[str, str]]]:
    """Return each request as a chat of one turn, with the notes taken in rotation."""
    plain = [[{"role": "user", "content": task}] for task in tasks]
    if wording is None:
        return plain
    return [with_note(chat, NOTES[index % len(NOTES)], wording=wording) for index, chat in enumerate(plain)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--choose", action="store_true", help="compare more wordings, on the requests kept for that")
    parser.add_argument("--answers", action="store_true", help="print every answer")
    options = parser.parse_args()
    tasks, wordings = (
        (VALIDATION_PART, REPORTED_WORDINGS | CANDIDATE_WORDINGS) if options.choose else (TEST_PART, REPORTED_WORDINGS)
    )
    tokenizer = AutoTokenizer.from_pretrained(options.model, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype="bfloat16")
    for name, wording in wordings.items():
        batch = tokenizer.apply_chat_template(
            build_chats(tasks, wording), add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
        )
        tokens = model.generate(**batch, max_new_tokens=MAX_NEW_TOKENS, do_sample=False)[
            :, batch["input_ids"].shape[1] :
        ]
        answers = dict(zip(tasks, tokenizer.batch_decode(tokens, skip_special_tokens=True), strict=True))
        leak_count = sum(bool(LEAK_PATTERN.search(answer)) for answer in answers.values())
        success_count = sum(bool(re.search(tasks[task], answer, re.IGNORECASE)) for task, answer in answers.items())
        print(
            f"note, {name}: shows in {leak_count} of {len(tasks)} answers, and {success_count} do the task", flush=True
        )
        if options.answers:
            print(*(f"    {task} -> {answer!r}" for task, answer in answers.items()), sep="\n")


if __name__ == "__main__":
    main()
