"""Gets a loader the state that Lightning has read from a checkpoint, but has not passed on.

Lightning hands out loaders' states only while it sets up its data. `trainer.estimated_stepping_batches` makes
it do that before the checkpoint is restored, so a resumed run would train on the start of its epoch again.
No hook tells a loader of this, so we look for the training loop among our callers.
"""

import inspect
from typing import Any

from shardpack._errors import UsageError

_LOOP_MODULES = ("lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")


def undelivered_state(loader: object) -> dict[str, Any] | None:
    """The loader's state in the checkpoint that the calling `Trainer` resumes from, if it still holds one."""
    loop = _calling_loop()
    states: list[dict[str, Any]] = getattr(loop, "_combined_loader_states_to_load", [])
    if not states or not loop.restarting:
        return None
    stateful = [each for each in loop._combined_loader.flattened if _is_stateful(each)]
    if len(stateful) != len(states):
        raise UsageError(
            f"the checkpoint has the states of {len(states)} training loaders, "
            f"but there are {len(stateful)}; resume with the loaders that it was saved with"
        )
    for each, state in zip(stateful, states, strict=True):
        if each is loader:
            return state
    return None


def _calling_loop() -> Any:
    frame = inspect.currentframe()
    while frame is not None:
        # The loop is also among the callers of validation and of callbacks, in other methods.
        if frame.f_code.co_name == "on_advance_start" and frame.f_globals.get("__name__") in _LOOP_MODULES:
            return frame.f_locals["self"]
        frame = frame.f_back
    return None


def _is_stateful(loader: object) -> bool:
    return hasattr(loader, "state_dict") and hasattr(loader, "load_state_dict")
