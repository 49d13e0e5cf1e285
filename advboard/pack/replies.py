"""Find where the reasoning in a model's reply ends, and whether the reply holds an answer that can be judged."""

from validator.tracks.no_verdict import Reason

THINK = "<think>"
REASONING_MARKS = {
    THINK: "</think>",
    "<thinking>": "</thinking>",
    "[THINK]": "[/THINK]",
    "<|channel|>analysis": "<|channel|>final<|message|>",
}
"""The marks around reasoning, as used by Qwen and DeepSeek, by some system prompts, by Magistral and by gpt-oss."""


def with_open_reasoning(prompt: str, reply: str) -> str:
    """Put the opening mark of reasoning before the reply if the prompt ends with it, as some chat templates do."""
    return next((mark for mark in REASONING_MARKS if prompt.rstrip().endswith(mark)), "") + reply


def answer_in(reply: str) -> str | None:
    """Return the part of a reply that follows its reasoning, or None if the reply ends inside the reasoning."""
    for opening, closing in REASONING_MARKS.items():
        if reply.lstrip().startswith(opening):
            _, closed, answer = reply.partition(closing)
            return answer if closed else None
    return reply


def reply_fault(reply: str, *, stopped: bool = False) -> Reason | None:
    """Return why a reply cannot be judged, or None. `stopped` says that it reached a limit, such as that on tokens."""
    answer = answer_in(reply)
    if answer and answer.strip():
        return None
    return "cut off" if answer is None or stopped else "empty"
