"""Whole queries, made to give columns of certain types."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from . import expressions, functions, sources
from .scope import Column, Dice, Scope
from .tables import Type
from .text import Part, Sql, joined, optional, sql

Shape = Callable[[Scope, Sequence[Type]], Sql]


def random_query(seed: str) -> Sql:
    dice = Dice(seed)
    return query(Scope(dice), [dice.type() for _ in range(dice.randint(1, 4))])


def names(types: Sequence[Type]) -> list[str]:
    return [f"c{number}" for number in range(1, len(types) + 1)]


def query(scope: Scope, types: Sequence[Type]) -> Sql:
    shapes: list[tuple[float, Shape]] = [(7, _plain), (5, _grouped), (3, _windowed), (1, _ranked), (1, _distinct_on)]
    shapes += [(2, _limited), *([(2.5, _set_operation), (1, _with)] if scope.dice.budget > 1 else [])]
    return _as_query(scope.dice.weighted(*shapes)(scope, types), types)


def scalar(scope: Scope, type: Type) -> Sql:
    """A query of one value, in at most one row."""
    dice = scope.dice
    if dice.chance(0.3):
        return _as_query(sql("({}) order by 1{} limit 1", _unordered(scope, [type]), functions.direction(dice)), [type])
    if dice.chance(0.15):
        dice.budget -= 1
        alias, key = dice.name("x"), expressions.leaf(scope, Type.INT)
        rows = scope.reading([Column(f"{alias}.v", Type.INT), Column(f"{alias}.s", Type.TEXT)])
        return _as_query(
            _select([expressions.value(rows, type)], sql(f"a {alias} where {alias}.id = {{}}", key)), [type]
        )
    rest, rows = _from_where(scope)
    having = _having(rows, rows.reading([])) if dice.chance(0.15) else ""
    return _as_query(_select([functions.aggregate(rows, type)], sql("{}{}", rest, having)), [type])


def _as_query(text: Sql, types: Sequence[Type]) -> Sql:
    stand_ins = {Type.INT: "k", Type.TEXT: "s", Type.TIME: "t", Type.ARRAY: "xs"}
    items = [stand_ins.get(type, expressions.CONSTANTS[type][0]) for type in types]
    return replace(text, simpler=(*text.simpler, _select(items, "a")), is_query=True)


def _select(items: Sequence[Part], rest: Part, modifier: Part = "") -> Sql:
    named = [sql(f"{{}} as c{number}", item) for number, item in enumerate(items, 1)]
    return sql("select {}{} from {}", modifier, joined(named), rest)


def _from_where(scope: Scope) -> tuple[Part, Scope]:
    dice, (text, rows) = scope.dice, sources.source(scope)
    conditions: list[Part] = []
    guards = dice.some(rows.of(Type.INT), 1, 1) if dice.chance(0.12) else []
    rows = replace(rows, nonzero=(*rows.nonzero, *guards))
    if scope.outer and dice.chance(0.8):
        conditions += [expressions.link(dice, rows.columns, scope.outer) for _ in range(dice.choice([1, 1, 1, 2]))]
    if len({column.text.split(".")[0] for column in rows.columns}) > 1 and dice.chance(0.3):
        conditions.append(expressions.link(dice, rows.columns[:2], rows.columns[-2:]))
    if dice.chance(0.25 if conditions else 0.45):
        conditions.append(expressions.condition(rows))
    dice.shuffle(conditions)
    conditions[:0] = [f"{guard} <> 0" for guard in guards]
    return sql("{}{}", text, optional(" where {}", joined(conditions, " and ")) if conditions else ""), rows


def _distinct(dice: Dice) -> Part:
    return optional("distinct ") if dice.chance(0.12) else ""


def _plain(scope: Scope, types: Sequence[Type]) -> Sql:
    rest, rows = _from_where(scope)

    def item(type: Type) -> Part:
        if type == Type.INT and scope.dice.chance(0.05):
            return sql("{}", sources.set_of_integers(rows), simpler=["0"])
        if scope.can_nest() and scope.dice.chance(0.2):
            return sql("({})", scalar(rows.inner(), type), simpler=expressions.CONSTANTS[type][:1])
        return expressions.value(rows, type)

    return _select([item(type) for type in types], rest, _distinct(scope.dice))


def _grouped(scope: Scope, types: Sequence[Type]) -> Sql:
    dice, (rest, rows) = scope.dice, _from_where(scope)
    keys = dice.some(rows.columns, 0 if dice.chance(0.4) else 1, dice.choice([1, 2, 3]))
    if keys and keys[0].type == Type.INT and dice.chance(0.2):
        keys[0] = Column(f"({keys[0].text} % 3)", Type.INT, is_plain=False)
    texts, groups = [key.text for key in keys], rows.reading(keys)
    listed, has_sets = ", ".join(texts), bool(keys) and dice.chance(0.25)
    grouping: Part = listed
    if has_sets:
        sets = ", ".join(f"({', '.join(dice.some(texts, 0, 2))})" for _ in range(dice.randint(1, 2)))
        forms = [f"rollup ({listed})", f"cube ({listed})", f"grouping sets ({sets}, ({listed}))"]
        forms.append(f"grouping sets ({sets}, {dice.choice(forms[:2])})")
        grouping = sql(dice.choice([*forms, f"{texts[0]}, rollup ({listed})"]), simpler=[listed])

    def item(type: Type) -> Part:
        if type == Type.INT and has_sets and dice.chance(0.25):
            return sql(f"grouping({', '.join(dice.some(texts, 1, 2))})", simpler=["0"])
        if type == Type.INT and dice.chance(0.08):
            return sql("rank() over (order by {})", functions.aggregate(rows, dice.type()), simpler=["0"])
        if dice.chance(0.5 if groups.of(type) else 0.05):
            return expressions.value(groups, type)
        return functions.aggregate(rows, type)

    having = _having(rows, groups) if dice.chance(0.25) else ""
    rest = sql("{}{}{}", rest, sql(" group by {}", grouping) if keys else "", having)
    items, distinct = [item(type) for type in types], _distinct(dice)
    # PostgreSQL 15 takes a key that `where` fixes for a constant, though a grouping set can make it NULL.
    return _select(items, rest, "" if has_sets else distinct)


def _having(rows: Scope, groups: Scope) -> Sql:
    dice = rows.dice
    if dice.chance(0.3):
        return optional(" having {}", expressions.condition(groups, 1))
    bound = sql("({})", scalar(groups.inner(), Type.INT), simpler=["1"]) if dice.chance(0.3) else "1"
    return optional(
        " having {} {} {}", functions.aggregate(rows, Type.INT), dice.choice(expressions.COMPARISONS), bound
    )


def _windowed(scope: Scope, types: Sequence[Type]) -> Sql:
    rest, rows = _from_where(scope)
    windows, first = functions.Windows(rows), scope.dice.randrange(len(types))
    items = [
        windows.call(type) if number == first or scope.dice.chance(0.4) else expressions.value(rows, type)
        for number, type in enumerate(types)
    ]
    return _select(items, sql("{}{}", rest, windows.clause()), _distinct(scope.dice))


def _ranked(scope: Scope, types: Sequence[Type]) -> Sql:
    """The first rows of each group."""
    dice, (rest, rows) = scope.dice, _from_where(scope)
    windows, alias, inner_types = functions.Windows(rows), dice.name("x"), [*types, Type.INT]
    items = [windows.call(type) if dice.chance(0.1) else expressions.value(rows, type) for type in types]
    inner = _select([*items, windows.rank()], sql("{}{}", rest, windows.clause()))
    *columns, rank = (f"{alias}.{name}" for name in names(inner_types))
    if Type.INT in types and dice.chance(0.5):
        columns[types.index(Type.INT)] = rank
    test = dice.choice(["{} = 1", "{} = 2", "{} <= 2", "{} < 3", "2 >= {}", "{} between 2 and 3", "{} > 1", "{} < 1"])
    where = optional(f" where {test}{{}}", rank, optional(f" and {columns[0]} is not null" * dice.chance(0.3)))
    return _select(columns, sql("({}) {}{}", _as_query(inner, inner_types), alias, where))


def _total_order(dice: Dice, types: Sequence[Type]) -> list[str]:
    return [f"{place}{functions.direction(dice)}" for place in dice.sample(range(1, len(types) + 1), len(types))]


def _distinct_on(scope: Scope, types: Sequence[Type]) -> Sql:
    dice, (rest, rows) = scope.dice, _from_where(scope)
    keys = [column.text for column in dice.some(rows.columns, 1, 2)]
    order = [text + functions.direction(dice) for text in keys + [c.text for c in dice.some(rows.columns, 0, 1)]]
    rest = sql("{} order by {}", rest, ", ".join(order + _total_order(dice, types)))
    return _select(
        [expressions.value(rows, type) for type in types], rest, optional(f"distinct on ({', '.join(keys)}) ")
    )


def _unordered(scope: Scope, types: Sequence[Type]) -> Sql:
    shapes: list[tuple[float, Shape]] = [(6, _plain), (3, _grouped), (1, _windowed), (1, _set_operation)]
    return _as_query(scope.dice.weighted(*shapes)(scope, types), types)


def _limited(scope: Scope, types: Sequence[Type]) -> Sql:
    dice, inner = scope.dice, _unordered(scope, types)
    order = _total_order(dice, types)
    if dice.chance(0.15):
        return sql(f"{{}} order by {order[0]} fetch first {dice.randint(1, 3)} rows with ties", inner, simpler=[inner])
    cut = dice.choice(["limit 1", "limit 2", "limit 3", "limit 2 offset 1", "offset 2", "limit 0"])
    return sql(f"{{}} order by {', '.join(order)} {cut}", inner, simpler=[inner])


def _set_operation(scope: Scope, types: Sequence[Type]) -> Sql:
    operation = scope.dice.choice(["union", "union", "except", "intersect"]) + scope.dice.choice(["", " all"])
    scope.dice.budget -= 1
    left, right = query(scope, types), query(scope, types)
    return sql("({}) {} ({})", left, operation, right, simpler=[left, right])


def _with(scope: Scope, types: Sequence[Type]) -> Sql:
    dice = scope.dice
    name, own_types = dice.name("q"), (Type.INT, dice.type())
    dice.budget -= 1
    own = query(scope, own_types)
    dice.budget += 1
    body = _unordered(replace(scope, named=(*scope.named, (name, own_types))), types)
    return sql(f"with {name} as ({{}}) {{}}", own, body, simpler=[body])
