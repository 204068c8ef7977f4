"""The methods that judge models."""

from typing import TYPE_CHECKING, Any

from cfdb.database.handle import Handle, Table

if TYPE_CHECKING:
    from pandas import DataFrame

    from cfdb.evaluation.tuning import Tuned


def _listed(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class Judging(Handle[Table]):
    def evaluate(self, *models: Any, **options: Any) -> "DataFrame":
        """Compare models, and `popular`, on held-out ratings. The file is left as it was."""
        from cfdb.evaluation import evaluate

        given = [*models, *(options.pop(name) for name in ("model", "models") if name in options)]
        names = [name for some in given if some is not None for name in _listed(some)]
        return evaluate(self._file, names, **options)

    def tune(self, model: str = "tuned", **options: Any) -> "Tuned":
        """Search for the best settings within a time budget, and build them under a name."""
        from cfdb.evaluation import tune
        from cfdb.jobs.refresh import check_name, refresh

        check_name(model)
        result = tune(self._file, model, **options)
        refresh(self._file, model, result.settings, options.get("threads"), afresh=True)
        return result
