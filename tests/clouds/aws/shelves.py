"""Room for the things that moto does not keep, and the calls that it keeps them without."""

from collections import defaultdict

from .backend import moto_backend
from .call import Call, Refusal, handles
from .models import Json

shelves: dict[tuple[str, str, str], dict[str, Json]] = defaultdict(dict)


def shelf(call: Call, kind: str) -> dict[str, Json]:
    """The items of one kind in the call's account and region."""
    return shelves[call.account, call.region, kind]


def deletes(name: str, collection: str, parameter: str, missing: str) -> None:
    """Adds a delete that takes the item named by `parameter` out of one of moto's dictionaries."""

    @handles(name)
    def delete(call: Call) -> Json:
        if getattr(moto_backend(call), collection).pop(call.params[parameter], None) is None:
            raise Refusal(missing, f"{call.params[parameter]} was not found")
        return {}
