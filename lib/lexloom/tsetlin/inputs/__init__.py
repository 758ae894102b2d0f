"""The input encoders, which convert texts to sets of features. Each is fitted to labeled texts."""

from collections.abc import Mapping

from lexloom.tsetlin.inputs.base import InputEncoder
from lexloom.tsetlin.inputs.bayes import BayesEncoder
from lexloom.tsetlin.inputs.codes import HypervectorEncoder
from lexloom.tsetlin.inputs.ngrams import NgramEncoder
from lexloom.tsetlin.inputs.token_contexts import TokenContextEncoder

INPUT_ENCODERS: Mapping[str, type[InputEncoder]] = {
    "words": NgramEncoder,
    "joint": NgramEncoder,
    "hypervectors": HypervectorEncoder,
    "windows": HypervectorEncoder,
    "bayes": BayesEncoder,
    "tokens": TokenContextEncoder,
}
