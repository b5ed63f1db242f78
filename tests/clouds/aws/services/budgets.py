"""AWS Budgets."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from botocore import xform_name

from ..call import Call, Refusal, handles
from ..directory import organizations
from ..models import Json
from .costs import Charge, charges, check_expression, selects
from .paging import page

MAX_NOTIFICATIONS, MAX_EMAILS = 5, 10
LONGEST = timedelta(days=3 * 365 + 1)


@dataclass
class Budget:
    fields: Json
    stale_at: int  # AWS shows no spend until billing moves on from this many charges
    notifications: list[Json] = field(default_factory=list)


budgets: dict[str, dict[str, Budget]] = defaultdict(dict)  # by account and name


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def invalid(message: str) -> Refusal:
    return Refusal("InvalidParameterException", message)


def checked(budget: Json) -> Json:
    newer, older = budget.keys() & {"FilterExpression", "Metrics"}, budget.keys() & {"CostFilters", "CostTypes"}
    if newer and (older or len(newer) < 2 or len(budget["Metrics"]) != 1):
        raise invalid("Use either FilterExpression with one of Metrics, or CostFilters and CostTypes.")
    if newer:
        check_expression(budget["FilterExpression"])
    if re.search(r"\S+@\S+\.\S+|https?//", budget["BudgetName"]):
        raise invalid("A budget's name cannot hold an email address or a URL.")
    limit = budget.get("BudgetLimit", {})
    if limit.get("Unit") != "USD" or Decimal(limit["Amount"]) <= 0:
        raise invalid("A cost budget needs a positive BudgetLimit in USD.")
    period = {"Start": now().replace(day=1), "End": datetime(2087, 6, 15)} | budget.get("TimePeriod", {})
    if period["End"] <= max(period["Start"], now()):
        raise invalid("The end of the time period must come after its start, and lie in the future.")
    if budget["TimeUnit"] == "CUSTOM" and period["End"] - period["Start"] > LONGEST:
        raise invalid("A custom budget needs a time period of at most three years.")
    return budget | {"TimePeriod": period, "LastUpdatedTime": now()}


def counts(budget: Json, charge: Charge) -> bool:
    accounts = budget.get("CostFilters", {}).get("LinkedAccount", [charge.dimensions["LINKED_ACCOUNT"]])
    return (
        charge.day >= budget["TimePeriod"]["Start"].date()
        and charge.dimensions["LINKED_ACCOUNT"] in accounts
        and budget.get("CostTypes", {}).get(f"Include{charge.dimensions['RECORD_TYPE']}", True)
        and selects(budget.get("FilterExpression", {}), charge)
    )


class Budgets:
    """Each operation is a method named after it."""

    def __init__(self, call: Call) -> None:
        self.call, self.params, self.own = call, call.params, budgets[call.account]
        self.charges = charges[organizations[call.account].id]
        for name in [name for name, budget in self.own.items() if budget.fields["TimePeriod"]["End"] < now()]:
            del self.own[name]

    def budget(self, name: str = "") -> Budget:
        name = name or self.params["BudgetName"]
        if name not in self.own:
            raise Refusal("NotFoundException", f"Unable to get budget: {name} - the budget doesn't exist.")
        return self.own[name]

    def view(self, budget: Budget) -> Json:
        known = self.charges if len(self.charges) > budget.stale_at else []
        spend = sum((charge.amount for charge in known if counts(budget.fields, charge)), Decimal("0.0"))
        return budget.fields | {"CalculatedSpend": {"ActualSpend": {"Amount": f"{spend:f}", "Unit": "USD"}}}

    def notify(self, budget: Budget, given: Json) -> None:
        kinds = [subscriber["SubscriptionType"] for subscriber in given["Subscribers"]]
        if (
            len(budget.notifications) == MAX_NOTIFICATIONS
            or kinds.count("SNS") > 1
            or kinds.count("EMAIL") > MAX_EMAILS
        ):
            raise Refusal("CreationLimitExceededException", "Too many notifications or subscribers.")
        if any(other["Notification"] == given["Notification"] for other in budget.notifications):
            raise Refusal("DuplicateRecordException", "The notification already exists.")
        budget.notifications.append(given)

    def notification(self) -> Json:
        for found in self.budget().notifications:
            if found["Notification"] == self.params["Notification"]:
                return found
        raise Refusal("NotFoundException", "The notification doesn't exist.")

    def create_budget(self) -> None:
        budget = Budget(checked(self.params["Budget"]), len(self.charges))
        if budget.fields["BudgetName"] in self.own:
            raise Refusal("DuplicateRecordException", "Error creating budget: the budget already exists.")
        for given in self.params.get("NotificationsWithSubscribers", []):
            self.notify(budget, given)
        self.own[budget.fields["BudgetName"]] = budget

    def update_budget(self) -> None:
        budget = self.budget(self.params["NewBudget"]["BudgetName"])
        budget.fields, budget.stale_at = checked(self.params["NewBudget"]), len(self.charges)

    def delete_budget(self) -> None:
        del self.own[self.budget().fields["BudgetName"]]

    def describe_budget(self) -> Json:
        return {"Budget": self.view(self.budget())}

    def describe_budgets(self) -> Json:
        return page(self.call, "Budgets", list(map(self.view, self.own.values())), 100)

    def create_notification(self) -> None:
        self.notify(self.budget(), self.params)

    def delete_notification(self) -> None:
        self.budget().notifications.remove(self.notification())

    def describe_notifications_for_budget(self) -> Json:
        return {"Notifications": [found["Notification"] for found in self.budget().notifications]}

    def describe_subscribers_for_notification(self) -> Json:
        return {"Subscribers": self.notification()["Subscribers"]}


@handles("budgets:*")
def answer(call: Call) -> Json | None:
    if call.params.get("AccountId", call.account) != call.account:
        raise call.denial("AccountId is not the caller's account.")
    operation = getattr(Budgets(call), xform_name(call.operation), None)
    return (operation() or {}) if operation else None
