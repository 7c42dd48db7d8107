"""Reading the headers of format versions 1 and 2, by turning them into version 3."""

from typing import Any

from .attributes import Entry

_PARAMETERS, _PARTS = ("weight", "bias", "w", "b"), ("layers", "dropout")


def upgraded(header: dict[str, Any]) -> dict[str, Any]:
    """They kept the library's parts in a `blueprint`, where parts and parameters referred to each other by number."""
    if header["version"] >= 3:
        for module in header["modules"].values():
            if module["part"] in ("MaxPool2d", "AvgPool2d"):  # which had no padding before 0.4.0
                module["attributes"].setdefault("padding", {"literal": "(0, 0)"})
        return header
    plan, modules = header["blueprint"], header["modules"]
    for module in modules.values():
        module["part"] = None
        if module["rng"]:  # a dropout's
            module["attributes"]["rng"] = {"generator": "Generator", "state": {"literal": repr(module["rng"])}}
        module["attributes"].setdefault("_columns", {"literal": "()"})
    if plan:
        _unfold(header, len(plan) - 1, "", {})
    outlines = {"": _outline(plan)} if plan else header.get("outlines", {})
    return header | {"whole": bool(plan), "outlines": outlines, "progress": None}


def _unfold(header: dict[str, Any], index: int, path: str, paths: dict[int, str]) -> None:
    """Give the part with this number, and those inside it, their fields as attributes."""
    fields, module = dict(header["blueprint"][index]), header["modules"][path]
    module["part"], paths[index] = fields.pop("kind"), path

    def entry(name: str, x: Any, inner: str) -> Entry:
        if name not in (*_PARAMETERS, *_PARTS) or not isinstance(x, int | list):
            return {"literal": repr(x)}
        if isinstance(x, list):
            return {"container": "list", "parts": [entry(name, part, f"{inner}.{i}") for i, part in enumerate(x)]}
        if name in _PARAMETERS:
            return {"parameter": header["parameters"][x]["path"]}
        if x not in paths:
            _unfold(header, x, inner, paths)
        return {"module": paths[x]}

    described = {name: entry(name, x, f"{path}.{name}".lstrip(".")) for name, x in fields.items()}
    if module["part"] == "Dropout":
        described["rng"] = {"literal": "None"}
    module["attributes"] = described | module["attributes"]


def _outline(plan: list[dict[str, Any]]) -> str:
    words = []
    for part in plan:
        if part["kind"] in ("Layer", "Neuron"):
            words.append(f"{part['kind']}({part['activation'] or 'linear'})")
        words += [name for name in part.get("layers", []) if isinstance(name, str)]
    return ", ".join(words) or plan[-1]["kind"]
