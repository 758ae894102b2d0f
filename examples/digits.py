"""The Bayesian transformer on scikit-learn's digits. A token is a 3 × 3 patch of black and white pixels."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from lexloom.bayes.grids import GridProfiles

digits = load_digits()
patches = sliding_window_view(np.pad(digits.images > 7, ((0, 0), (1, 1), (1, 1))), (3, 3), axis=(1, 2))
grids = patches.reshape(-1, 8, 8, 9) @ 2 ** np.arange(9)
train, test, train_labels, test_labels = train_test_split(grids, digits.target, random_state=0)

grid_profiles = GridProfiles.fit(train, reach=3)
features = [grid_profiles.represent(split) for split in (train, test)]
token_count = grid_profiles.profiles.shape[0]
for name, columns in ("The set of patches", slice(-token_count, None)), ("With refined profiles", slice(None)):
    model = LogisticRegression(max_iter=1000).fit(features[0][:, columns], train_labels)
    print(f"{name}: {model.score(features[1][:, columns], test_labels):.3f}")
