"""A task in which half of all dreams teach the right answer, and the others a wrong one."""

from dataclasses import dataclass

from trainables.interfaces import Completion, Continuation, Prompt
from trainables.self_edits import Edit, Exercise, Practice, Task

# One step on the head's adapter is enough to learn a letter.
HEAD = {"rank": 4, "alpha": 16, "targets": ["lm_head"]}
TRAIN = {"lr": 0.1, "epochs": 1, "warmup_epochs": 0, "weight_decay": 0}
MEMORY = {"levels": 2, "rank": 2, "steps": 1, "max_new_tokens": 3, "imitation": False}
SEAL = {
    "name": "seal",
    "adapter": HEAD,
    "dreams": 4,
    "reward": "improved",
    "max_new_tokens": 1,
    "top_p": 1,
    "generator": HEAD | {"lr": 0.05, "epochs": 4, "batch_size": 64},
}
FULL_SLEEP = SEAL | {
    "name": "full_sleep",
    "memory": MEMORY,
    "wake": {"epochs": 2},
    "kept_share": 0.5,
}


def helps(dream):
    """The tiny model writes bytes, of which those below 128 are text by themselves."""
    return dream.isascii()


@dataclass(frozen=True, kw_only=True)
class Letter(Task):
    def request(self):
        return Prompt(f"Dream of {self.name}.")

    def edit(self, text):
        return Edit((Completion(f"{self.name}?", "y" if helps(text) else "n", "="),))


@dataclass(frozen=True, kw_only=True)
class Marked(Exercise):
    gold: str = "y"

    def score(self, answers):
        return float(answers[0] == self.gold)


def letter(name, task_class=Letter):
    question = Prompt(f"{name}?", "=")
    return task_class(
        name=name,
        learn=(Continuation("", f"About {name}."),),
        questions=(question,),
        answer_tokens=1,
    )


def practice(tasks=2, gold="y", task_class=Letter):
    exercises = (Marked(task=letter(f"task {i}", task_class), gold=gold) for i in range(tasks))
    return Practice(exercises=tuple(exercises))
