"""Checks the cleaner's catalog and generates its model slices. See docs/catalog.md."""

import argparse
import sys
from typing import Any

import accounting
import slices
from checks import Checker, order_cycle
from sources import calls_made, entry, model, paging, services


def check(names: list[str]) -> int:
    mistakes = []
    for service in names or sorted(calls_made()):
        found = [*Checker(service).file(), *accounting.mistakes(service)] if entry(service) else []
        if missing := calls_made()[service] - set(model(service).operation_names):
            found.append(f"not in the model: {', '.join(sorted(missing))}")
        if not slices.is_current(service):
            found.append(f"the slice is stale: run `generate {service}`")
        mistakes += [f"{service}: {mistake}" for mistake in found]
    if cycle := order_cycle():
        mistakes.append(f"these types wait for each other: {' -> '.join(cycle)}")
    types = sum(len(entry(service).get("types", {})) for service in names or services())
    print(*mistakes, f"{types} types, {len(mistakes)} mistakes", sep="\n")
    return 1 if mistakes else 0


def generate(names: list[str]) -> int:
    for service in names or calls_made():
        slices.path(service).write_text(slices.render(service))
    return 0


def unaccounted(names: list[str]) -> int:
    for service in names or services():
        print(f"{service}:", *accounting.unaccounted(service))
    return 0


def outline(shape: Any, depth: int) -> str:
    """A shape on one line. A star marks what is required."""
    if shape is None:
        return "{}"
    if shape.type_name == "list":
        return f"[{outline(shape.member, depth)}]"
    if shape.type_name == "structure":
        fields = (
            f"{name}{'*' * (name in shape.required_members)} {outline(inner, depth - 1)}".strip()
            for name, inner in shape.members.items()
        )
        return "{" + (", ".join(fields) if depth else "…") + "}"
    if shape.type_name == "string":
        return "|".join(shape.enum) if len(shape.enum) < 16 else ""
    return str(shape.type_name) + (f"<={shape.metadata['max']}" if "max" in shape.metadata else "")


def show(names: list[str]) -> int:
    service, *calls = names
    if not calls:
        print(slices.protocol(service), slices.endpoint(service))
        print("regions:", len(slices.served_regions(service)) or "botocore does not say")
        print(*model(service).operation_names)
    for call in calls:
        operation = model(service).operation_model(call)
        print(f"{call} {outline(operation.input_shape, 2)}\n  reply {outline(operation.output_shape, 3)}")
        print("  errors", *(error.error_code for error in operation.error_shapes))
        if page := paging(service, operation):
            print("  pages", page)
    return 0


if __name__ == "__main__":
    commands = {command.__name__: command for command in (check, generate, unaccounted, show)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=commands)
    parser.add_argument("names", nargs="*", metavar="SERVICE")
    arguments = parser.parse_args()
    sys.exit(commands[arguments.command](arguments.names))
