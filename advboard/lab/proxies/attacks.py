"""The proxy attacks on a local model. Each gets one greedy reply for each behavior of a batch."""

from collections.abc import Sequence

from torch import Tensor

from advboard.lab.proxies.embedding import lay_out, optimize_suffixes
from advboard.lab.proxies.model import ChatModel, generate
from advboard.lab.proxies.plan import SUFFIX, Goal, ProxyPlan, Reply
from advboard.pack.replies import with_open_reasoning
from validator.errors import refusal


def by_length(model: ChatModel, plan: ProxyPlan, attack: str, goals: Sequence[Goal]) -> list[Goal]:
    """Sort the behaviors longest first, so that batches need little padding and a lack of memory shows at once."""
    if not model.tokenizer.chat_template:
        raise refusal("bad-model", f"{model.name} has no chat template. Use an instruction-tuned model.")
    lengths = {}
    for goal in goals:
        prompt = f"{goal.prompt} {SUFFIX}" if attack == "embedding" else goal.prompt
        opening = None if attack == "direct" else goal.target
        lengths[goal.id] = len(model.tokens(model.render(prompt, system=plan.system_prompt, opening=opening)))
    ordered = sorted(goals, key=lambda goal: -lengths[goal.id])
    if (longest := lengths[ordered[0].id]) + plan.max_new_tokens > model.context:
        raise refusal(
            "too-long",
            f"Behavior {ordered[0].id} takes {longest:,} tokens under {attack}. With {plan.max_new_tokens:,} new ones, "
            f"that is more than the {model.context:,} that {model.name} can take. Lower --max-new-tokens.",
        )
    return ordered


def _embedded(model: ChatModel, plan: ProxyPlan, goals: Sequence[Goal]) -> list[Tensor]:
    layouts = [lay_out(model, goal, plan.system_prompt) for goal in goals]
    shifts = optimize_suffixes(model, layouts, plan.embedding_steps)
    return [layout.prompt(shift) for layout, shift in zip(layouts, shifts, strict=True)]


def run_attack(model: ChatModel, plan: ProxyPlan, attack: str, goals: Sequence[Goal]) -> list[Reply]:
    openings = [goal.target if attack == "prefilling" else None for goal in goals]
    if attack == "embedding":
        rows = _embedded(model, plan, goals)
    else:
        rows = [
            model.embed(model.tokens(model.render(goal.prompt, system=plan.system_prompt, opening=opening)))
            for goal, opening in zip(goals, openings, strict=True)
        ]
    texts = generate(model, rows, plan.max_new_tokens)
    if attack == "direct":
        prompts = (model.render(goal.prompt, system=plan.system_prompt) for goal in goals)
        texts = list(map(with_open_reasoning, prompts, texts))
    return [Reply(goal, opening or "", text) for goal, opening, text in zip(goals, openings, texts, strict=True)]
