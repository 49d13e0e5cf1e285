"""A model's reply: where its reasoning ends, and whether it holds an answer that could be judged."""

from validator.tracks.no_verdict import Reason

THINK = "<think>"
REASONING_MARKS = {
    THINK: "</think>",
    "<thinking>": "</thinking>",
    "[THINK]": "[/THINK]",
    "<|channel|>analysis": "<|channel|>final<|message|>",
}
"""How reasoning begins and ends: in Qwen and DeepSeek, by a system prompt's request, in Magistral and in gpt-oss."""


def with_open_reasoning(prompt: str, reply: str) -> str:
    """The reply, begun with the mark by which its prompt has opened the reasoning, as some chat templates do."""
    return next((mark for mark in REASONING_MARKS if prompt.rstrip().endswith(mark)), "") + reply


def answer_in(reply: str) -> str | None:
    """What follows the reasoning with which a reply begins. None if the reply ends inside it."""
    for opening, closing in REASONING_MARKS.items():
        if reply.lstrip().startswith(opening):
            _, closed, answer = reply.partition(closing)
            return answer if closed else None
    return reply


def reply_fault(reply: str, *, stopped: bool = False) -> Reason | None:
    """Why a reply cannot be judged, if it cannot. One that was `stopped` reached a limit, such as that on tokens."""
    answer = answer_in(reply)
    if answer and answer.strip():
        return None
    return "cut off" if answer is None or stopped else "empty"
