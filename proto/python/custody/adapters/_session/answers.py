"""Learns how each of an assistant's messages was made."""

from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from agents import Agent, ModelResponse, RunContextWrapper, RunHooks

from custody.adapters._session.draft import Draft
from custody.adapters._session.shape import kind_of
from custody.journal.v1.entry_pb2 import Answer


@dataclass
class _Run:
    input_tokens: int = 0
    output_tokens: int = 0
    """These two count the run's tokens that no later message is to be charged with."""
    makers: dict[str, Answer] = field(default_factory=dict)
    """What the hooks have learnt of each message, by its id."""


class Answers(RunHooks[Any]):
    """The SDK gives a session its run's token counts, and gives only hooks the agent."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._runs: WeakKeyDictionary[RunContextWrapper[Any], _Run] = WeakKeyDictionary()

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        model = getattr(agent.model, "model", agent.model)
        reasoning = agent.model_settings.reasoning
        effort = (reasoning and reasoning.effort) or ""
        maker = Answer(agent=agent.name, model=model if isinstance(model, str) else "", effort=effort)
        makers = self._runs.setdefault(context, _Run()).makers
        makers |= {item.id: maker for item in response.output if item.type == "message"}

    def begin(self, context: RunContextWrapper[Any]) -> None:
        """A context can be used for one run after another, and its counts then go on."""
        self._runs[context] = _Run(context.usage.input_tokens, context.usage.output_tokens)

    def describe(self, drafts: list[Draft], context: RunContextWrapper[Any] | None) -> None:
        """Charges the last answer with all the tokens used since the one before, so that they add up to the run's."""
        run = _Run() if context is None else self._runs.setdefault(context, _Run())
        last = None
        for draft in drafts:
            if draft.item is None or kind_of(draft.item) != "message" or not draft.is_models:
                continue
            last = draft.answer = Answer()
            last.MergeFrom(run.makers.get(str(draft.item.get("id")), Answer()))
            match draft.item:
                case {"provider_data": {"model": str(model)}}:
                    last.model = model
                case _:
                    last.model = self._model or last.model
        if last is not None and context is not None:
            last.input_tokens = max(context.usage.input_tokens - run.input_tokens, 0)
            last.output_tokens = max(context.usage.output_tokens - run.output_tokens, 0)
            run.input_tokens, run.output_tokens = context.usage.input_tokens, context.usage.output_tokens
