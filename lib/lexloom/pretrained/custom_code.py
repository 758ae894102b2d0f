"""Detects models that require custom code, which transformers would silently replace with a stock class."""

from typing import Any


def reject_custom_code(config: Any, tokenizer: Any) -> None:
    """Raise ValueError if an `auto_map` names a class that transformers does not have natively."""
    auto_map = getattr(config, "auto_map", None) or {}
    # The task heads identify the architecture only if the base model has no entry.
    names = auto_map.keys() & {"AutoConfig", "AutoModel"} if "AutoModel" in auto_map else auto_map.keys()
    tokenizer_map = tokenizer.init_kwargs.get("auto_map") or {}
    entries = [auto_map[name] for name in sorted(names, reverse=True)]
    entries.append(tokenizer_map.get("AutoTokenizer") if isinstance(tokenizer_map, dict) else tokenizer_map)
    for entry in entries:
        for reference in entry if isinstance(entry, list | tuple) else [entry]:
            if reference and not _is_native(reference, config):
                raise ValueError(
                    f"its auto_map names the custom code {reference!r}, which is not part of transformers. "
                    "Lexloom never runs a model's code."
                )


def _is_native(reference: str, config: Any) -> bool:
    """Compare the module's name too, because modified copies often retain the name of the stock class."""
    import transformers

    module_name, _, class_name = reference.rpartition("--")[2].rpartition(".")
    native_class = getattr(transformers, class_name.removesuffix("Fast"), None)
    return (
        isinstance(native_class, type)
        and native_class.__module__.rpartition(".")[2] == module_name.removesuffix("_fast")
        and isinstance(config, getattr(native_class, "config_class", object))
    )
