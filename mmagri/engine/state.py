"""How far a training has come. `last.pth` stores it."""

from dataclasses import dataclass, field


@dataclass
class TrainingState:
    """All that a run needs to continue, beside the weights and the optimiser."""

    step: int = 0
    progress: float = 0.0
    """The share of the schedule that is done, 0 to 1."""
    seconds: float = 0.0
    budget_minutes: float | None = None
    history: list[dict[str, float]] = field(default_factory=list)
    pass_losses: list[float] = field(default_factory=list)
    """The mean loss of each whole pass over the photos. A time budget shortens epochs, and not these."""
    open_pass: tuple[int, float] = (0, 0.0)
    """The steps of the pass under way, and the sum of their losses."""
    monitored: list[dict[str, float]] = field(default_factory=list)
    """Each validation's `progress`, with the values that schedulers watch."""
    val_photos: int | None = None
    """How many of `val` the time allows, or None for all. A resumed run keeps it, so that scores compare."""

    @property
    def recent_loss(self) -> float:
        steps, total = self.open_pass
        return self.pass_losses[-1] if self.pass_losses else total / max(steps, 1)

    def position(self, length: int) -> int:
        """Return how many of the schedule's `length` steps or epochs are done."""
        return int(self.progress * length + 1e-6)

    def count_step(self, loss: float, steps_per_pass: int) -> None:
        self.step += 1
        steps, total = self.open_pass = (self.open_pass[0] + 1, self.open_pass[1] + loss)
        if steps >= steps_per_pass:
            self.pass_losses.append(total / steps)
            self.open_pass = (0, 0.0)
