"""Predicted ratings from a model in memory."""

import numpy as np
from scipy.sparse import csr_array

from cfdb.interactions.history import History
from cfdb.kernels.lists import best_first_order
from cfdb.kernels.predicting import sum_item_neighbors, sum_user_neighbors
from cfdb.kernels.rows import Rows
from cfdb.kernels.threads import per_thread
from cfdb.kernels.weight_lists import kernel_arrays
from cfdb.models.model import Model


def arrays_of(matrix: csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A CSR matrix for kernels, with an empty last row for the id that it does not know."""
    starts, indices, values = kernel_arrays(matrix)
    return np.append(starts, starts[-1]), indices, values


class Predictor:
    """Ids are codes of the model; the code after the last stands for any unknown id."""

    def __init__(self, model: Model, history: History) -> None:
        self.settings, self._constants = model.settings, model.constants
        self._user_bias = np.append(model.biases.users, 0) + model.constants.offset
        self._item_bias = np.append(model.biases.items, 0)
        starts, ids, similarities = arrays_of(model.neighbors.arranged(turned=False).similarities)
        if self.settings.predict_k:
            order = best_first_order(starts, ids, similarities)
            ids, similarities = ids[order], similarities[order]
        self._lists = (starts, ids, similarities)
        rows = Rows.of(history.valued)
        expected = rows.per_row(self._user_bias[:-1]) + rows.per_column(self._item_bias)
        self._residuals = (*arrays_of(history.valued)[:2], rows.values - expected)
        size = len(self._item_bias)
        self._by_item = per_thread(lambda: np.full(size, np.nan))

    def predict(self, users: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The prediction for each pair, and the number of neighbours that it rests on."""
        predictions, supports = np.empty(len(users)), np.empty(len(users), np.int64)
        order = np.argsort(users, kind="stable")
        for pairs in np.split(order, np.flatnonzero(np.diff(users[order])) + 1):
            if len(pairs):
                wanted, repeats = np.unique(items[pairs], return_inverse=True)
                unclipped, support = self.unclipped(int(users[pairs[0]]), wanted)
                predictions[pairs], supports[pairs] = unclipped[repeats], support[repeats]
        return self.clip(predictions), supports

    def clip(self, predictions: np.ndarray) -> np.ndarray:
        return np.clip(predictions, self._constants.lowest, self._constants.highest)

    def unclipped(
        self, user: int, items: np.ndarray, ratings: tuple[np.ndarray, np.ndarray] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Predictions and supports for distinct items. `ratings` replace the user's own."""
        totals = np.zeros((len(items), 3))
        most = self.settings.predict_k or len(self._lists[1]) + 1
        items = items.astype(np.int64, copy=False)
        marked, marks = self._marks(user, items, ratings)
        by_item = self._by_item()
        try:
            by_item[marked] = marks
            if self.settings.by == "user":
                sum_user_neighbors(user, by_item, self._residuals, self._lists, most, totals)
            else:
                sum_item_neighbors(items, by_item, self._lists, most, totals)
        finally:
            by_item[marked] = np.nan
        weighted, similarity, support = totals.T
        supported = support > 0
        predictions = self._user_bias[user] + self._item_bias[items]
        predictions += weighted / np.where(supported, similarity + self.settings.damping, 1)
        if self.settings.baseline == "none":
            predictions[~supported] = self._constants.global_mean
        return predictions, support

    def _marks(
        self, user: int, items: np.ndarray, ratings: tuple[np.ndarray, np.ndarray] | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """What the kernel looks up by item: where to add, or the user's residual."""
        if self.settings.by == "user":
            return items, np.arange(len(items))
        if ratings is not None:
            return ratings[0], ratings[1] - (self._user_bias[user] + self._item_bias[ratings[0]])
        starts, rated, residuals = self._residuals
        return rated[starts[user] : starts[user + 1]], residuals[starts[user] : starts[user + 1]]
